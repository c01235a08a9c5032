# Moves a member to $version.
download() {
	use_repository
	install_kubernetes --download-only kubeadm kubelet kubectl
	package=$(containerd_package)
	if [ "$package" ]; then
		check_containerd "$(offered_version "$package")"
		upgrade_package --download-only "$package"
	else
		check_containerd "$(containerd_version)"
	fi
}

# upgrade_containerd takes the latest version that the host's own repositories have.
upgrade_containerd() {
	package=$(containerd_package)
	[ "$package" ] || return 0
	before=$(containerd --version)
	upgrade_package "$package"
	[ "$(containerd --version)" = "$before" ] || restart_containerd
}

# upgrade ARGS... passes them to kubeadm upgrade.
upgrade() {
	mark "$begun"
	[ ! "$repository" ] || upgrade_containerd
	[ ! "$repository" ] || install_kubernetes kubeadm
	# kubeadm first runs a Job, and gives it 15 seconds. Controllers that an earlier attempt has restarted take longer to come back.
	tries=8
	until said=$(kubeadm upgrade "$@" 2>&1); do
		case $said in *'ERROR CreateJob'*) [ $((tries -= 1)) -eq 0 ] || continue ;; esac
		fail "$said"
	done
	[ ! "$repository" ] || install_kubernetes kubelet kubectl
	[ ! "$drop_pause_flag" ] || sed -i 's/ *--pod-infra-container-image=[^ "]*//' /var/lib/kubelet/kubeadm-flags.env
	systemctl daemon-reload
	systemctl restart kubelet
	mark "$ended"
}
