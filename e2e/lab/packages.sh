# shellcheck shell=bash
# Sourced by lab.sh: makes the apt repositories that the gateway serves.

KUBERNETES_SITE=$LAB_DIR/sites/pkgs.k8s.io/core:/stable:
LAB_SITE=$LAB_DIR/sites/packages.lab

# package DIR NAME VERSION DEPENDS [SOURCE TARGET]...
package() {
	local dir=$1 name=$2 root=$LAB_DIR/stage
	rm -rf "$root" && mkdir -p "$root/DEBIAN" "$dir/amd64"
	printf 'Package: %s\nVersion: %s-1.1\nArchitecture: amd64\nMaintainer: lab\nDepends: %s\nDescription: %s\n' "$name" "$3" "$4" "$name" >"$root/DEBIAN/control"
	shift 4
	while (($#)); do
		mkdir -p "$root${2%/*}" && cp -r "$1" "$root$2"
		shift 2
	done
	dpkg-deb -Znone --build "$root" "$dir/amd64" >/dev/null
}

# index DIR makes a flat repository, as upstream's are.
index() {
	(
		cd "$1"
		find . -name '*.deb' -printf '%P\n' | while read -r deb; do
			dpkg-deb --field "$deb"
			printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -c-64)"
		done >Packages
		printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum Packages | cut -c-64)" "$(stat -c %s Packages)" >Release
		gpg --batch --yes --clearsign --output InRelease Release
		gpg --armor --export >Release.key
	)
}

# kubernetes_repository VERSION lays the packages of a minor out as upstream does.
kubernetes_repository() {
	local dir=$KUBERNETES_SITE/v${1%.*}/deb bin=$LAB_DIR/kube-$1/bin root=$LAB_DIR/rootfs
	# Upstream's package has the licence among the programs.
	package "$dir" kubernetes-cni 1.1.1 libc6 "$root/usr/lib/cni" /opt/cni/bin \
		"$root/usr/share/common-licenses/Apache-2.0" /opt/cni/bin/LICENSE
	package "$dir" kubelet "$1" 'iptables, kubernetes-cni' "$bin/kubelet" /usr/bin/kubelet \
		"$HERE/node/etc/systemd/system/kubelet.service" /usr/lib/systemd/system/kubelet.service
	package "$dir" kubeadm "$1" libc6 "$bin/kubeadm" /usr/bin/kubeadm
	package "$dir" kubectl "$1" libc6 "$bin/kubectl" /usr/bin/kubectl
	index "$dir"
}

# debian_repository NAME offers the downloaded packages of that name.
debian_repository() {
	cp -r "$LAB_DIR/debs/$1" "$LAB_SITE/$1"
	index "$LAB_SITE/$1"
}

build_packages() {
	local -x GNUPGHOME=$LAB_DIR/gnupg
	if [[ ! -d $GNUPGHOME ]]; then
		mkdir -m 700 "$GNUPGHOME"
		gpg --batch --quiet --passphrase '' --quick-generate-key lab ed25519 sign never
	fi
	rm -rf "$LAB_DIR/sites" && mkdir -p "$LAB_SITE"
	kubernetes_repository "$OLD_VERSION"
	kubernetes_repository "$KUBE_VERSION"
	ln -s "$KUBERNETES_SITE" "$LAB_SITE/kubernetes"
	debian_repository debian
	debian_repository containerd-1.7
	debian_repository containerd-2
	gpgconf --kill gpg-agent
}

# apt_source NAME prints the line that gives a host one of the repositories of packages.lab.
apt_source() { echo "deb [signed-by=/etc/apt/lab.asc] https://packages.lab/$1/ /"; }
