# shellcheck shell=bash
# Sourced by lab.sh: downloads packages from three releases of Debian.

# lab_apt is apt-get for the suite of use_suite. It checks the signatures, and keeps its state apart from the machine's.
lab_apt() {
	local state=$LAB_DIR/apt
	apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" -o APT::Sandbox::User=root "$@"
}

use_suite() {
	local mirror
	mirror=$(debian_mirror)
	mkdir -p "$LAB_DIR/apt/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $1 main" >"$LAB_DIR/apt/sources.list"
	lab_apt update
}

# download_debs NAME SUITE PACKAGE... fills debs/NAME.
download_debs() {
	use_suite "$2"
	mkdir -p "$LAB_DIR/debs/$1"
	(cd "$LAB_DIR/debs/$1" && lab_apt download "${@:3}")
}

# build_debs fetches what hosts can install, the registry and an HTTP proxy. The newer containerd packages run on Debian 12 as they are.
build_debs() {
	rm -rf "$LAB_DIR/debs"
	download_debs debian bookworm age containerd runc haproxy docker-registry
	download_debs proxy bookworm tinyproxy-bin
	download_debs containerd-1.7 trixie containerd
	download_debs containerd-2 forky containerd
	dpkg-deb --fsys-tarfile "$LAB_DIR"/debs/debian/docker-registry_*.deb |
		tar -x -C "$LAB_DIR/bin" --strip-components=3 ./usr/bin/docker-registry
	dpkg-deb --fsys-tarfile "$LAB_DIR"/debs/proxy/tinyproxy-bin_*.deb | tar -x -C "$LAB_DIR/bin" --strip-components=3 ./usr/bin/tinyproxy
	rm -rf "$LAB_DIR/apt"
}
