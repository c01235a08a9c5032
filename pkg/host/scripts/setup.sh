# Makes a host fit for kubeadm. A step is NAME:TEST. If the function TEST fails, fix_NAME makes it pass.
# The repairs undo faults of an earlier release, and are safe on a host that runs pods.
repairs='sources:sources_agree verifier:verifier_is_intact'
packages_step=packages:packages_are_installed
steps='hold:packages_are_held sysctls:sysctls_are_set boot:sysctls_survive_boot swap:swap_is_off selinux:selinux_is_permissive'
steps="$steps containerd:containerd_is_ready kubelet:kubelet_is_enabled"
# It has to come after 99-sysctl.conf.
sysctl_file=/etc/sysctl.d/zz-kubectl-machines.conf

set_up() {
	take_steps $repairs $packages_step $steps
	check_containerd "$(containerd_version)"
}

take_steps() {
	for step; do
		if ! "${step#*:}"; then
			"fix_${step%:*}"
			"${step#*:}" || fail "the step '${step%:*}' ran, and had no effect"
		fi
	done
}

packages_are_installed() {
	[ ! "$needs_conntrack" ] || has conntrack || return 1
	has containerd && has curl && [ "$(kubeadm version -o short 2>&1)" = "$version" ] && [ "$(kubelet --version 2>&1)" = "Kubernetes $version" ]
}

fix_packages() {
	[ "$repository" ] || fail "containerd, curl, ${needs_conntrack:+conntrack, }and kubeadm and kubelet $version have to be installed"
	has curl || install_packages curl ca-certificates
	has containerd || install_containerd
	if [ "$needs_conntrack" ] && ! has conntrack; then
		if has apt-get; then install_packages conntrack; else install_packages conntrack-tools; fi
	fi
	use_repository
	install_kubernetes kubeadm kubelet kubectl
}

# A package that dpkg had only unpacked when the power went has the right version too.
packages_are_held() { [ ! "$repository" ] || ! dpkg-query -W -f '${db:Status-Abbrev}\n' kubeadm kubelet 2>/dev/null | grep -q '^[ih][^i]\|^ii'; }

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

sysctls_are_set() { for setting in $(sysctls); do holds "$setting" || return 1; done; }

fix_sysctls() {
	if [ ! -d /proc/sys/net/bridge ] && ! modprobe br_netfilter; then
		install_extra_modules
		modprobe br_netfilter
	fi
	for setting in $(sysctls); do holds "$setting" || echo "${setting#*=}" >"/proc/sys/${setting%=*}"; done
}

sysctls_survive_boot() { for setting in $(sysctls); do grep -qsxF "$setting" $sysctl_file || return 1; done; }

fix_boot() {
	put 644 /etc/modules-load.d/kubectl-machines.conf 'overlay
br_netfilter
'
	put 644 $sysctl_file "$(printf '%s\n' $(sysctls))
"
}

swap_is_off() { ! grep -qs '^/' /proc/swaps && ! grep -Eqs '^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)' /etc/fstab; }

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

selinux_is_permissive() { ! has getenforce || { [ "$(getenforce)" != Enforcing ] && ! grep -qs '^SELINUX=enforcing' /etc/selinux/config; }; }

fix_selinux() {
	[ "$(getenforce)" != Enforcing ] || setenforce 0
	[ ! -e /etc/selinux/config ] || sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config
}

kubelet_is_enabled() { systemctl is-enabled --quiet kubelet 2>/dev/null; }

fix_kubelet() { systemctl enable --quiet kubelet; }
