# Moves a member to $version.
download() {
	use_repository
	install_kubernetes --download-only kubeadm kubelet kubectl
}

# upgrade ARGS... passes them to kubeadm upgrade.
upgrade() {
	mark "$begun"
	[ ! "$repository" ] || install_kubernetes kubeadm
	kubeadm upgrade "$@"
	[ ! "$repository" ] || install_kubernetes kubelet kubectl
	[ ! "$drop_pause_flag" ] || sed -i 's/ *--pod-infra-container-image=[^ "]*//' /var/lib/kubelet/kubeadm-flags.env
	systemctl daemon-reload
	systemctl restart kubelet
	mark "$ended"
}
