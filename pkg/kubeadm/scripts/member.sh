# Makes a host a member of a cluster, and ends that. The mark says how far we got.
encryption_file=$kube/encryption/config.yaml

# A key is never deleted or overwritten: a backup may still need it.
set_aside() {
	keep_old "$1"
	rm -f "$1"
}

wipe() {
	# That phase would empty /var/lib/etcd, whoever it belongs to.
	! has kubeadm || kubeadm reset --force --kubeconfig /nonexistent --cri-socket "$cri_socket" --skip-phases remove-etcd-member
	[ ! "$own_etcd" ] || rm -rf /var/lib/etcd/member
	rm -rf $kube/pki $kube/manifests/kube-*.yaml $kube/manifests/etcd.yaml $kube/*.conf $own/restore $own/restore.json
}

init_cluster() {
	resume=
	if [ -e /var/lib/etcd/member ]; then
		# The CAs and the data stay. What names the endpoint is made again, in case that was the fault.
		resume=--skip-phases=preflight
		rm -f $kube/pki/apiserver.crt $kube/pki/apiserver.key $kube/admin.conf $kube/super-admin.conf $kube/kubelet.conf
	elif [ -e $own/host.json ]; then
		wipe
	fi
	mark "$begun"
	install -d -m 700 $kube/encryption
	[ -e $encryption_file ] || put 600 $encryption_file "$encryption"
	use_config "$config"
	kubeadm init --config $config_file --skip-token-print $resume
	kubeadm token delete "$token_id" --kubeconfig $kube/admin.conf
	mark "$ended"
}

# share PATH TEXT stores a file that all control planes have alike.
share() {
	[ "$(cat "$1" 2>/dev/null)" != "$(printf %s "$2")" ] || return 0
	keep_old "$1"
	put 600 "$1" "$2"
}

join_cluster() {
	use_config "$config"
	kubeadm join --config $config_file
	mark "$ended"
}

# Makes the kubelet do without a cloud controller.
drop_cloud_provider() {
	sed -i 's/ *--cloud-provider=external//' /var/lib/kubelet/kubeadm-flags.env
	systemctl restart kubelet
}

reset_host() {
	mark "$begun"
	unschedule
	wipe
	set_aside $encryption_file
	rm -rf $kube/settings $kube/kubelet.conf.d/$kubelet_settings $own/undo
	# A CNI's leftovers would hand out addresses of the old range.
	rm -rf /etc/cni/net.d/10-flannel.conflist /etc/cni/net.d/10-calico.conflist /etc/cni/net.d/calico-kubeconfig /var/lib/cni/networks/cbr0 /var/lib/calico /run/flannel/subnet.env
	for link in cni0 flannel.1 flannel-v6.1 vxlan.calico; do ip link delete $link 2>/dev/null || :; done
	rm $own/host.json
}
