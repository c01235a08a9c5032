# Makes a host fit for kubeadm. Each step has a test of its effect, and a fix.
steps='packages sysctls boot swap selinux containerd kubelet'
sysctl_file=/etc/sysctl.d/99-kubectl-machines.conf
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

sysctls() {
	echo net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables
	[ ! "$ipv6" ] || echo net.ipv6.conf.all.forwarding net.bridge.bridge-nf-call-ip6tables
}

has_sysctls() {
	for key in $(sysctls | tr . /); do
		grep -qsx 1 "/proc/sys/$key" || return 1
	done
}

fix_sysctls() {
	[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
	for key in $(sysctls | tr . /); do
		grep -qsx 1 "/proc/sys/$key" || echo 1 >"/proc/sys/$key"
	done
}

has_boot() { [ -e $sysctl_file ]; }

fix_boot() {
	put 644 /etc/modules-load.d/kubectl-machines.conf 'overlay
br_netfilter
'
	put 644 $sysctl_file "$(for key in $(sysctls); do echo "$key = 1"; done)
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

# CNI add-ons put their programs into /opt/cni/bin, where Debian's containerd does not look.
containerd_fits() {
	settings=$(containerd config dump 2>/dev/null) || return 1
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
		settings=$(containerd config dump)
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
