# Renews a control plane's certificates. Nothing here needs a working API server.
renew() {
	was_ready=
	! ready || was_ready=yes
	use_config "$config"
	kubeadm certs renew all --config $config_file
	replace_serving_certificate

	if [ "$renew_kubelet" ]; then
		use_config "$config"
		rm -f $kube/kubelet.conf /var/lib/kubelet/pki/kubelet-client-*
		kubeadm init phase kubeconfig kubelet --config $config_file
		systemctl restart kubelet
		within 60 'the kubelet has stored its certificate' test -e /var/lib/kubelet/pki/kubelet-client-current.pem
		kubeadm init phase kubelet-finalize all --config $config_file
	fi
	# With all members expired there is no quorum until the next one is renewed, so nothing can be waited for.
	if [ ! "$was_ready" ]; then
		stop_components kube-apiserver etcd kube-controller-manager kube-scheduler
		return
	fi
	# The API server needs etcd while it shuts down, and the controllers need the API server when they start.
	restart_components kube-apiserver etcd
	restart_components kube-controller-manager kube-scheduler
}

# A renewal keeps the old names, so this one is made anew, beside the one in use.
replace_serving_certificate() {
	rm -rf "$staging"
	install -d -m 700 "$staging"
	ln -s $kube/pki/ca.crt $kube/pki/ca.key "$staging"
	use_config "$staging_config"
	kubeadm init phase certs apiserver --config $config_file
	mv "$staging/apiserver.key" "$staging/apiserver.crt" $kube/pki
	rm -r "$staging"
}
