# Installs packages with apt or dnf.
dnf_file=/etc/yum.repos.d/kubernetes.repo

# patiently COMMAND... outwaits the background upgrades that hold apt's locks.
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

# Each minor has a repository of its own. Its key is fetched anew, since old copies expire.
use_repository() {
	if has apt-get; then
		key=$(curl -fsSL --retry 3 "$repository/deb/Release.key")
		put 644 /etc/apt/keyrings/kubernetes.asc "$key
"
		put 644 /etc/apt/sources.list.d/kubernetes.list "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/deb/ /
"
		apt_update
	else
		put 644 $dnf_file "[kubernetes]
name=Kubernetes
baseurl=$repository/rpm/
gpgcheck=1
gpgkey=$repository/rpm/repodata/repomd.xml.key
exclude=kubeadm kubelet kubectl
"
		dnf clean --quiet expire-cache
	fi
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
		dnf install --assumeyes ${only:+--downloadonly} --setopt=disable_excludes=kubernetes $(printf "%s-${version#v} " "$@")
	fi
	set +f
}
