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

# came_too_early OUTPUT tells whether kubeadm has given up before its first change, on a cluster that is still settling.
# It gives its first read and its test Job only seconds, and a restart of containerd or of the controllers takes longer.
came_too_early() {
	case $1 in *'ERROR CreateJob'* | *'failed to get config map'* | *'unable to fetch the kubeadm-config'*) ;; *) return 1 ;; esac
}

# test_job_warnings OUTPUT prints why the pod of kubeadm's test Job has not run, which kubeadm does not say.
test_job_warnings() {
	case $1 in *'ERROR CreateJob'*) ;; *) return 0 ;; esac
	kubectl --kubeconfig $kube/admin.conf --request-timeout 10s get events -n kube-system --field-selector type=Warning \
		--no-headers -o custom-columns=:.involvedObject.name,:.message 2>/dev/null |
		awk '/^upgrade-health-check/ { $1 = ""; last = $0 } END { if (last) printf "\nThe pod of that Job:%s", last }'
}

# upgrade ARGS... passes them to kubeadm upgrade.
upgrade() {
	mark "$begun"
	[ ! "$repository" ] || upgrade_containerd
	[ ! "$repository" ] || install_kubernetes kubeadm
	tries=8
	until said=$(kubeadm upgrade "$@" 2>&1); do
		came_too_early "$said" && [ $((tries -= 1)) -gt 0 ] || fail "$said$(test_job_warnings "$said")"
		sleep 2
	done
	[ ! "$repository" ] || install_kubernetes kubelet kubectl
	[ ! "$drop_pause_flag" ] || sed -i 's/ *--pod-infra-container-image=[^ "]*//' /var/lib/kubelet/kubeadm-flags.env
	systemctl daemon-reload
	if [ -e $kube/manifests/kube-apiserver.yaml ]; then restart_with_control_plane; else systemctl restart kubelet; fi
	mark "$ended"
}

# A kubelet of another version gives static pods other UIDs, and restarts them a while after its own start.
# Doing that now keeps it within the time in which the host is out of rotation, and before the next host's turn.
restart_with_control_plane() {
	systemctl stop kubelet
	(stop_components kube-apiserver kube-controller-manager kube-scheduler etcd) || :
	systemctl restart kubelet
	within 400 'the API server is ready' ready
}
