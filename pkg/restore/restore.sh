# The steps of a restore on a host. Each can be run again, from wherever it was cut short.
work=$own/restore
components='kube-apiserver kube-controller-manager kube-scheduler etcd'

mark_restore() { put 644 $own/restore.json "$1"; }

# fetch_images CONFIG sets $etcd_image. It pulls only if an image is missing, since a host in an air gap cannot.
fetch_images() {
	use_config "$1"
	images=$(kubeadm config images list --config $config_file 2>/dev/null)
	etcd_image=$(printf '%s\n' "$images" | grep /etcd:)
	for image in $images; do
		[ "$(ctr -n k8s.io images list --quiet "name==$image")" ] || kubeadm config images pull --config $config_file
	done
}

# Hosts have no etcdutl, so it runs from etcd's image.
etcdutl() {
	ctr -n k8s.io run --rm --mount "type=bind,src=$work,dst=/work,options=rbind:rw" --mount "type=bind,src=${dir:-$work},dst=/source,options=rbind:rw" \
		"$etcd_image" "kubectl-machines-etcdutl-$$" /usr/local/bin/etcdutl "$@"
}

# find_etcdutl falls back to a later image of the same etcd minor, since some lack the program.
find_etcdutl() {
	fetch_images "$config"
	etcdutl version >/dev/null 2>&1 && return
	case $etcd_image in
	*:3.5.*) fetch_images "$config_with_etcd_35" ;;
	*) fetch_images "$config_with_etcd_36" ;;
	esac
	etcdutl version
}

clear_work() {
	rm -rf $work
	install -d -m 700 $work
}

# A survivor that has restarted gives no snapshot. Nothing writes to its database then, so that is copied.
save_survivor() {
	umask 077
	rm -rf "$dir" "$dir.partial"
	(etcd_curl -m 5 -d '{}' https://localhost:2379/v3/maintenance/status >/dev/null && backup=$dir && take_snapshot) || copy_database
	cp -a $kube/manifests "$dir"
}

copy_database() {
	rm -rf "$dir.partial"
	install -D -m 600 /var/lib/etcd/member/snap/db "$dir.partial/member/snap/db"
	cp -a $kube/pki "$dir.partial"
	[ ! -d $kube/encryption ] || cp -a $kube/encryption "$dir.partial"
	mv "$dir.partial" "$dir"
}

# stage_data restores the snapshot as a cluster of one member, beside the data that is in use.
stage_data() {
	mkdir -p $work
	find_etcdutl
	set -- /source/etcd.db
	if [ "$dir" ] && [ ! -e "$dir/etcd.db" ]; then
		set -- /source/member/snap/db --skip-hash-check
	elif [ ! "$dir" ] && [ "$(tail -c 32 $work/etcd.db | od -An -v -tx1 | tr -d ' \n')" != "$database_hash" ]; then
		fail 'the archive has changed since it was verified'
	fi
	[ "$revision" -gt 0 ] || revision=$(etcdutl snapshot status "$1" --write-out fields | sed -n 's/^"Revision" : //p')
	bump=$((wanted_revision - ${revision:?the snapshot is damaged}))
	[ $bump -gt "$least_bump" ] || bump=$least_bump
	rm -rf $work/data
	etcdutl snapshot restore "$@" --data-dir /work/data --name "$name" --initial-cluster "$name=$peer_url" --initial-advertise-peer-urls "$peer_url" \
		--initial-cluster-token "$id" --bump-revision $bump --mark-compacted
	rm -f $work/etcd.db
	sync -f $work
}

has_ended() { ! is_running "$1"; }

# end_component NAME SIGNAL SECONDS
end_component() {
	for task in $(running "$1"); do ctr -n k8s.io tasks kill --signal "$2" "$task" || :; done
	until_done "$3" has_ended "$1"
}

# Stopping the kubelet ends no container. Only etcd has anything to save, so only it is asked first.
stop_control_plane() {
	systemctl stop kubelet
	for component in $components; do
		[ $component != etcd ] || end_component etcd SIGTERM 10 || :
		end_component $component SIGKILL 30 || fail "$component does not end"
	done
}

# move SOURCE TARGET never leaves half a target, even across file systems. A target that exists stays as it is, and gets a neighbour.
move() {
	[ -e "$1" ] || return 0
	target=$2
	[ ! -e "$target" ] || target=$2.$(date +%s%N)
	mkdir -p "${target%/*}"
	if [ "$(stat -c %d "$1")" = "$(stat -Lc %d "${target%/*}")" ]; then
		mv "$1" "$target"
		return
	fi
	rm -rf "$2.partial"
	cp -a "$1" "$2.partial"
	sync -f "$2.partial"
	mv "$2.partial" "$target"
	rm -rf "$1"
}

# keep SOURCE TARGET copies what stays in use.
keep() { [ ! -e "$1" ] || [ -e "$2" ] || { mkdir -p "${2%/*}" && cp -a "$1" "$2"; }; }

# set_aside_cluster ends the host's control plane, and keeps all of it in $aside. Other pods go on running.
# The manifests go first, so that a reboot starts nothing.
set_aside_cluster() {
	install -d -m 700 $own/backups
	mark "$set_aside_marker"
	for component in $components; do move $kube/manifests/$component.yaml "$aside/manifests/$component.yaml"; done
	stop_control_plane
	keep $kube/encryption "$aside/encryption"
	for file in config.yaml kubeadm-flags.env; do keep /var/lib/kubelet/$file "$aside/kubelet/$file"; done
	move /var/lib/etcd/member "$aside/member"
	for file in $kube/*.conf $kube/pki; do move "$file" "$aside/${file##*/}"; done
}

# install_file MODE PATH BASE64 keeps a file that it replaces.
install_file() {
	[ ! -e "$2" ] || [ "$(base64 -w0 "$2")" != "$3" ] || return 0
	keep "$2" "$aside/replaced$2"
	mkdir -p "${2%/*}"
	(umask 077 && printf %s "$3" | base64 -d >"$2.new")
	chmod "$1" "$2.new"
	sync "$2.new"
	mv -f "$2.new" "$2"
}

install_data() {
	install -d -m 700 /var/lib/etcd
	rm -rf /var/lib/etcd/member.partial
	move $work/data/member /var/lib/etcd/member
	mark_restore "$installed"
	rm -rf $work
}

# await NAME TEST ends with the component's own last words, if it does not get ready.
await() {
	until_done 240 "$2" && return
	last_words "$1"
	fail "$1 does not get ready"
}

drop_leaf_certificates() { rm -f $kube/pki/apiserver.crt $kube/pki/apiserver.key $kube/*.conf; }

# start_etcd runs it under a kubelet that cannot reach the API. That kubelet neither starts nor ends any pod of the old data.
start_etcd() {
	for component in $components; do rm -f $kube/manifests/$component.yaml; done
	stop_control_plane
	drop_leaf_certificates
	use_config "$config"
	kubeadm init phase certs all --config $config_file
	kubeadm init phase kubeconfig admin --config $config_file
	kubeadm init phase kubeconfig kubelet --config $config_file
	sed -i 's|server: .*|server: https://127.0.0.1:1|' $kube/kubelet.conf
	kubeadm init phase etcd local --config $config_file
	if [ -e /var/lib/kubelet/config.yaml ]; then
		systemctl start kubelet
	else
		kubeadm init phase kubelet-start --config $config_file
	fi
	await etcd etcd_is_ready
	# The API servers of the old data would stay in the Service "kubernetes" for a while.
	etcd_call kv/deleterange "{\"key\": \"$(printf /registry/masterleases/ | base64)\", \"range_end\": \"$(printf /registry/masterleases0 | base64)\"}"
}

start_bare_api() {
	use_config "$config"
	kubeadm init phase control-plane apiserver --config $config_file
	await kube-apiserver ready
}

# start_cluster gives the host the cluster's own settings, and all its components.
start_cluster() {
	systemctl stop kubelet
	rm -f $kube/manifests/kube-apiserver.yaml
	end_component kube-apiserver SIGKILL 30
	drop_leaf_certificates
	drop_stale_bridge
	use_config "$config"
	kubeadm init --config $config_file --skip-phases preflight,upload-config/kubeadm,bootstrap-token,addon,show-join-command
	mark "$member_marker"
	mark_restore "$started"
}

# Flannel's bridge cannot change its address, and the Node may have another range in the restored data, or none yet.
drop_stale_bridge() {
	grep -qs ^FLANNEL_SUBNET= /run/flannel/subnet.env || return 0
	! grep -qxF "FLANNEL_SUBNET=$bridge_address" /run/flannel/subnet.env || return 0
	for link in cni0 flannel.1 flannel-v6.1; do ip link delete $link 2>/dev/null || :; done
	rm -rf /var/lib/cni/networks/cbr0 /run/flannel/subnet.env
}

# A kubelet keeps what it has seen of the cluster, and registers its Node only when it starts.
restart_kubelet() {
	conf=$(sed "s|server: .*|server: https://$endpoint|" $kube/kubelet.conf)
	rewrite $kube/kubelet.conf "$conf
"
	drop_stale_bridge
	systemctl restart kubelet
}
