# Renews a control plane's certificates. Nothing here needs a working API server.
ready() { curl -skf -m 3 --noproxy '*' -o /dev/null https://127.0.0.1:6443/readyz; }

running() {
	containers=$(ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system")
	[ ! "$containers" ] || ctr -n k8s.io tasks list | awk '$3 == "RUNNING" { print $1 }' | grep -Fx "$containers" || :
}

# within SECONDS WHAT COMMAND...
within() {
	end=$(($(date +%s) + $1)) what=$2
	shift 2
	until "$@"; do
		[ "$(date +%s)" -lt $end ] || fail "gave up waiting until $what"
		sleep 0.5
	done
}

replaced() { new=$(running "$1") && [ "$new" ] && [ "$new" != "$2" ]; }

# The kubelet starts the container again. Moving its manifest away would do too, but a reboot could leave it there.
restart() {
	[ -e "$kube/manifests/$1.yaml" ] || return 0
	old=$(running "$1")
	for task in $old; do ctr -n k8s.io tasks kill "$task"; done
	[ ! "$was_ready" ] || within 400 "$1 runs again" replaced "$1" "$old"
}

renew() {
	was_ready=
	! ready || was_ready=yes
	use_config "$config"
	kubeadm certs renew all --config $config_file

	# A renewal keeps the old names, so this one is made anew, beside the one in use.
	rm -rf "$staging"
	install -d -m 700 "$staging"
	ln -s $kube/pki/ca.crt $kube/pki/ca.key "$staging"
	use_config "$staging_config"
	kubeadm init phase certs apiserver --config $config_file
	mv "$staging/apiserver.key" "$staging/apiserver.crt" $kube/pki
	rm -r "$staging"

	if [ "$renew_kubelet" ]; then
		use_config "$config"
		rm -f $kube/kubelet.conf /var/lib/kubelet/pki/kubelet-client-*
		kubeadm init phase kubeconfig kubelet --config $config_file
		systemctl restart kubelet
		within 60 'the kubelet has stored its certificate' test -e /var/lib/kubelet/pki/kubelet-client-current.pem
		kubeadm init phase kubelet-finalize all --config $config_file
	fi
	# In this order the API server can still reach etcd while it shuts down.
	for component in kube-apiserver etcd kube-controller-manager kube-scheduler; do restart $component; done
	# With all members expired there is no quorum until the next one is renewed.
	[ ! "$was_ready" ] || within 240 'the API server is ready' ready
}
