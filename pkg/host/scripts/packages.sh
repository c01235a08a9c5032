# Installs packages with apt or dnf.
use_proxy

# patiently COMMAND... waits for the background upgrades that hold apt's locks. It leaves the output in $said.
patiently() {
	tries=200
	until said=$(DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 "$@" 2>&1 </dev/null); do
		case $said in
		*'Could not get lock'* | *'locked by another process'*) [ $((tries -= 1)) -gt 0 ] && sleep 3 && continue ;;
		esac
		printf '%s\n' "$said" >&2
		return 1
	done
}

# An update may fail for a repository that we do not need. If we do, the install says so.
apt_update() {
	patiently dpkg --configure -a
	patiently apt-get update || :
}

apt_install() { patiently apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-confold "$@"; }

install_packages() {
	if has apt-get; then
		apt_update
		apt_install "$@"
	else
		dnf install --assumeyes "$@"
	fi
}

# Of the RHEL family only Fedora has containerd. The others take Docker's build, unless they use a mirror.
install_containerd() {
	offered=apt
	has apt-get || offered=$(dnf repoquery --assumeyes --quiet --whatprovides containerd)
	if [ "$docker_repository" ] && [ ! "$offered" ] && [ ! -e /etc/yum.repos.d/docker-ce.repo ]; then
		definition=$(curl -fsSL --retry 3 "$docker_repository")
		put 644 /etc/yum.repos.d/docker-ce.repo "$definition
"
	fi
	install_packages containerd
}

# containerd_package prints the package that containerd came from, unless there is none or the user holds it.
containerd_package() {
	program=$(readlink -f "$(command -v containerd)")
	if has apt-get; then
		package=$(dpkg-query --search "$program" 2>/dev/null | cut -d: -f1)
		[ ! "$package" ] || [ "$(apt-mark showhold "$package")" ] || echo "$package"
	elif rpm --query --quiet --file "$program"; then
		rpm --query --queryformat '%{NAME}' --file "$program"
	fi
}

# offered_version PACKAGE prints the latest version that the host can get, without its epoch.
offered_version() {
	if has apt-get; then
		apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]*:\)\{0,1\}//p'
	else
		{ rpm --query --queryformat '%{VERSION}\n' "$1"; dnf repoquery --assumeyes --quiet --queryformat '%{version}\n' "$1"; } | sort -V | tail -n 1
	fi
}

# upgrade_package [--download-only] NAME
upgrade_package() {
	if has apt-get; then
		apt_install --only-upgrade "$@"
	elif [ "$1" = --download-only ]; then
		dnf upgrade --assumeyes --downloadonly "$2"
	else
		dnf upgrade --assumeyes "$1"
	fi
}

# Cloud images leave the rarer kernel modules to a package of their own.
install_extra_modules() {
	modules=kernel-modules-extra-$(uname -r)
	! has apt-get || modules=linux-modules-extra-$(uname -r)
	[ "$repository" ] || fail "the kernel has no module br_netfilter: install $modules"
	install_packages "$modules" || fail "the kernel has no module br_netfilter, and $modules cannot be installed: upgrade the kernel, and reboot"
	# A later kernel may be waiting for the next boot.
	has apt-get || dnf install --assumeyes $(rpm --query --queryformat 'kernel-modules-extra-%{VERSION}-%{RELEASE}.%{ARCH}\n' kernel-core | sort -V | tail -n 1) || :
}

# install_kubernetes [--download-only] NAME... installs them at $version, and holds them there.
install_kubernetes() {
	only=
	[ "$1" != --download-only ] || { only=$1 && shift; }
	set -f
	if has apt-get; then
		apt_install $only --allow-downgrades --allow-change-held-packages $(printf "%s=${version#v}-* " "$@")
		[ "$only" ] || patiently apt-mark hold "$@"
	else
		dnf install --assumeyes ${only:+--downloadonly} --setopt=disable_excludes=kubernetes $(printf "%s-${version#v} " "$@") ||
			fail "if dnf says that the key has expired, choose a later Kubernetes minor, or set packages to preinstalled or to a mirror that you sign"
	fi
	set +f
}
