# Makes a host fit for kubeadm. Each step has a test of its effect, and a fix.
steps='packages hold sysctls boot swap selinux containerd kubelet'
# It has to come after 99-sysctl.conf.
sysctl_file=/etc/sysctl.d/zz-kubectl-machines.conf
containerd_file=/etc/containerd/config.toml

set_up() {
	for step in $steps; do
		if ! "has_$step"; then
			"fix_$step"
			"has_$step" || fail "the step '$step' ran, and had no effect"
		fi
	done
}

has_packages() {
	has containerd && has curl && [ "$(kubeadm version -o short 2>&1)" = "$version" ] && [ "$(kubelet --version 2>&1)" = "Kubernetes $version" ]
}

fix_packages() {
	[ "$repository" ] || fail "containerd, curl, and kubeadm and kubelet $version have to be installed"
	has curl || install_packages curl ca-certificates
	has containerd || install_containerd
	use_repository
	install_kubernetes kubeadm kubelet kubectl
}

# A package that dpkg had only unpacked when the power went has the right version too.
has_hold() { [ ! "$repository" ] || ! dpkg-query -W -f '${db:Status-Abbrev}\n' kubeadm kubelet 2>/dev/null | grep -q '^[ih][^i]\|^ii'; }

fix_hold() {
	patiently dpkg --configure -a
	patiently apt-mark hold kubeadm kubelet
}

# Each is KEY=VALUE. With forwarding on, the kernel ignores the routers that gave it its IPv6 route, unless it is told not to.
sysctls() {
	echo net/ipv4/ip_forward=1 net/bridge/bridge-nf-call-iptables=1
	[ "$ipv6" ] || return 0
	for device in $(ip -6 route show default proto ra | sed -n 's/.* dev \([^ ]*\).*/\1/p'); do
		grep -qsx 0 "/proc/sys/net/ipv6/conf/$device/accept_ra" || echo "net/ipv6/conf/$device/accept_ra=2"
	done
	echo net/ipv6/conf/all/forwarding=1 net/bridge/bridge-nf-call-ip6tables=1
}

holds() { grep -qsx "${1#*=}" "/proc/sys/${1%=*}"; }

has_sysctls() { for setting in $(sysctls); do holds "$setting" || return 1; done; }

fix_sysctls() {
	[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
	for setting in $(sysctls); do holds "$setting" || echo "${setting#*=}" >"/proc/sys/${setting%=*}"; done
}

has_boot() { for setting in $(sysctls); do grep -qsxF "$setting" $sysctl_file || return 1; done; }

fix_boot() {
	put 644 /etc/modules-load.d/kubectl-machines.conf 'overlay
br_netfilter
'
	put 644 $sysctl_file "$(printf '%s\n' $(sysctls))
"
}

has_swap() { ! grep -qs '^/' /proc/swaps && ! grep -Eqs '^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)' /etc/fstab; }

# Swap also comes from units, partition types and zram.
fix_swap() {
	if [ -e /etc/fstab ]; then
		keep_copy /etc/fstab
		table=$(awk '$1 !~ /^#/ && $3 == "swap" { $0 = "#" $0 } 1' /etc/fstab)
		put 644 /etc/fstab "$table
"
	fi
	for unit in swap.target $(systemctl list-units --type swap --plain --no-legend | cut -d' ' -f1); do
		systemctl mask --quiet "$unit"
	done
	swapoff -a
}

has_selinux() { ! has getenforce || { [ "$(getenforce)" != Enforcing ] && ! grep -qs '^SELINUX=enforcing' /etc/selinux/config; }; }

fix_selinux() {
	[ "$(getenforce)" != Enforcing ] || setenforce 0
	[ ! -e /etc/selinux/config ] || sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config
}

# In early releases of 2.0, a dump ignores what an older file says of the plugins.
containerd_settings() {
	case $(containerd --version) in *[\ v]2.0.*) containerd config migrate ;; *) containerd config dump ;; esac
}

# CNI add-ons put their programs into /opt/cni/bin, where Debian's containerd does not look.
containerd_fits() {
	settings=$(containerd_settings 2>/dev/null) || return 1
	printf '%s\n' "$settings" | grep -q 'SystemdCgroup = true' || return 1
	! printf '%s\n' "$settings" | grep -Eq "^disabled_plugins.*[\"'.]cri[\"']" || return 1
	for dir in $(printf '%s\n' "$settings" | grep -E '^ *bin_dirs? =' | tr "\"',[]" ' '); do
		[ "$(readlink -m "$dir")" != "$(readlink -m /opt/cni/bin)" ] || return 0
	done
	return 1
}

has_containerd() { containerd_fits && systemctl is-active --quiet containerd && systemctl is-enabled --quiet containerd; }

# The new file starts from what is in force, so it keeps the user's settings and suits any version.
fix_containerd() {
	if ! containerd_fits; then
		keep_copy $containerd_file
		[ ! -e $containerd_file ] || sed -Ei "/^ *disabled_plugins/s/[\"'](io.containerd.grpc.v1.)?cri[\"'],? *//" $containerd_file
		pause=$(kubeadm config images list --kubernetes-version "$version" ${image_repository:+--image-repository "$image_repository"} 2>/dev/null | grep /pause:)
		settings=$(containerd_settings)
		put 644 $containerd_file "$(printf '%s\n' "$settings" | awk -v pause="$pause" '
			/^ *\[/ { in_runc = /runtimes\.runc\.options\]/ }
			in_runc && $1 == "SystemdCgroup" { next }
			$1 == "bin_dir" && length($3) > 2 { sub(/=.*/, "= \"/opt/cni/bin\"") }
			$1 == "bin_dirs" && $3 != "[]" { sub(/=.*/, "= [\"/opt/cni/bin\"]") }
			$1 ~ /^sandbox(_image)?$/ && $3 ~ /k8s\.(gcr\.)?io\/pause:/ { sub(/=.*/, "= \"" pause "\"") }
			{ print }
			/runtimes\.runc\.options\]/ { sub(/\[.*/, "  SystemdCgroup = true"); print }')
"
	fi
	systemctl enable --quiet containerd
	systemctl restart containerd
}

has_kubelet() { systemctl is-enabled --quiet kubelet 2>/dev/null; }

fix_kubelet() { systemctl enable --quiet kubelet; }
