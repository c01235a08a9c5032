# Changes one part of a host, and undoes that if the part does not come back.
# $undo exists from before the first edit until the end. It has the part's name, the paths, and what those held.
undo=$own/undo

# try_out PART CHANGE PATH...
try_out() {
	part=$1 edit=$2
	shift 2
	[ ! -e $undo ] || fail "an earlier change of $(cat $undo/part) has not been rolled back"
	save_old "$@"
	set +e
	why=$(set -e; exec 2>&1; "$edit")
	status=$?
	set -e
	if [ $status = 0 ]; then
		forget_old
		return
	fi
	(roll_back) >/dev/null 2>&1 || fail "$why
$part does not come back with its old settings either"
	fail "$why
$part has its old settings again"
}

save_old() {
	rm -rf $undo.new
	install -d -m 700 $undo.new
	echo "$part" >$undo.new/part
	echo "$(latest_pod "$part")" >$undo.new/pod
	number=0
	for path; do
		readlink -m "$path" >>$undo.new/paths
		number=$((number + 1))
		[ ! -e "$path" ] || cp -a "$(readlink -f "$path")" $undo.new/$number
	done
	sync -f $undo.new
	mv $undo.new $undo
}

forget_old() {
	rm -rf $undo.new
	mv $undo $undo.new
	rm -rf $undo.new
}

# A file comes back by a rename, under a name that the kubelet passes over.
restore_old() {
	number=0
	while read -r path; do
		number=$((number + 1))
		[ -f $undo/$number ] || rm -rf "$path"
		[ -e $undo/$number ] || continue
		rm -rf "${path%/*}/.undo"
		cp -a $undo/$number "${path%/*}/.undo"
		mv -f "${path%/*}/.undo" "$path"
	done <$undo/paths
	sync -f /etc
}

# The note goes even if the part stays down: the files are as they were, and the next change may be the cure.
roll_back() {
	part=$(cat $undo/part)
	restore_old
	trap forget_old EXIT
	case $part in
	containerd) systemctl daemon-reload && restart_containerd ;;
	kubelet) restart_kubelet ;;
	*) roll_back_component "$part" ;;
	esac
}

# The kubelet remembers the failed pod's back-off, which would draw out the next try of that manifest to minutes.
# After an outage of its API server, it may also take a minute to report its Node as ready. A restart ends both.
roll_back_component() {
	await_old_pod "$1"
	restart_kubelet
}

# can_pull REPOSITORY tries the pause image, which is the smallest that every host needs.
can_pull() {
	pause=$(kubeadm config images list --kubernetes-version "$version" --image-repository "$1" 2>/dev/null | grep /pause:)
	pulled=$(pull_image "$pause" 30)
}

change_egress() {
	find_hosts_dir
	could_pull=
	! can_pull "$former_repository" || could_pull=yes
	try_out containerd set_and_try_egress $proxy_file $egress_file $proxy_unit $containerd_file "$hosts_dir"
}

set_and_try_egress() {
	set_egress
	[ ! "$could_pull" ] || can_pull "$new_repository" || fail "containerd can no longer pull $pause: $pulled"
}

kubelet_is_healthy() { curl -sf -m 3 --noproxy '*' -o /dev/null http://127.0.0.1:10248/healthz; }

kubelet_run() { systemctl show --property InvocationID --value kubelet; }

kubelet_has_ended() { [ "$(kubelet_run)" != "$run" ] || ! systemctl is-active --quiet kubelet; }

kubelet_has_decided() { kubelet_has_ended || kubelet_is_healthy; }

# A kubelet answers its health check before it has set all its parts up, so it has to last a while.
restart_kubelet() {
	systemctl reset-failed kubelet || :
	systemctl restart kubelet
	run=$(kubelet_run)
	if until_done 120 kubelet_has_decided && ! until_done 5 kubelet_has_ended; then return; fi
	# The journal may not have taken in its last lines yet.
	journalctl --sync || :
	journalctl --quiet --output cat --lines 4 "_SYSTEMD_INVOCATION_ID=$run"
	fail 'the kubelet does not stay up'
}

change_kubelet() {
	flags=/var/lib/kubelet/kubeadm-flags.env
	dir=$(kubelet_dir)
	try_out kubelet set_kubelet "${dir:-$usual_dir}/$kubelet_settings" $flags
}

set_kubelet() {
	mkdir -p "${dir:-$usual_dir}"
	put_or_remove 644 "${dir:-$usual_dir}/$kubelet_settings" "$text"
	[ "$dir" ] || rewrite $flags "$(sed "s|^\(KUBELET_KUBEADM_ARGS=\".*\)\"|\1 --config-dir=$usual_dir\"|" $flags)
"
	restart_kubelet
}

is_healthy() {
	case $1 in
	etcd) etcd_is_ready ;;
	kube-apiserver) ready ;;
	kube-controller-manager) api_curl -f -m 3 -o /dev/null https://127.0.0.1:10257/healthz ;;
	kube-scheduler) api_curl -f -m 3 -o /dev/null https://127.0.0.1:10259/healthz ;;
	esac
}

# pod_of CONTAINER prints the UID of its pod, which is a hash of the manifest.
pod_of() { ctr -n k8s.io containers info "$1" 2>/dev/null | sed -n 's/.*"io.kubernetes.pod.uid": *"\([^"]*\)".*/\1/p' | head -n 1; }

# latest_pod COMPONENT prints the UID of the one that runs, or else of any that has run.
latest_pod() {
	latest=$({ running "$1"; containers_of "$1"; } | head -n 1)
	[ ! "$latest" ] || pod_of "$latest"
}

# has_settled COMPONENT is true once a container of the awaited pod has been healthy for three seconds, or its third has begun.
has_settled() {
	for container in $(containers_of "$1"); do
		case " $known " in *" $container "*) continue ;; esac
		known="$known $container"
		! is_awaited "$container" || starts=$((starts + 1))
	done
	current=$(running "$1" | head -n 1)
	if [ "$current" ] && is_awaited "$current" && is_healthy "$1" && sleep 3 && [ "$(running "$1")" = "$current" ]; then came_back=yes; fi
	[ "$came_back" ] || keeps_crashing
}

keeps_crashing() { [ $starts -ge 3 ]; }

cause_of() { if keeps_crashing; then crash_words "$1"; else last_words "$1"; fi; }

# await_pod COMPONENT ends the containers for which is_awaited is false, and waits for a healthy one for which it is true.
await_pod() {
	known=$(containers_of "$1" | tr '\n' ' ') starts=0 came_back=''
	for container in $(running "$1"); do is_awaited "$container" || stop_container "$1" "$container"; done
	if ! until_done 60 has_settled "$1"; then
		# A kubelet that has not reached the API since its own start ends no static pod, and so never begins the one that replaces it.
		[ $starts -gt 0 ] || systemctl restart kubelet
		until_done 240 has_settled "$1" || :
	fi
	[ "$came_back" ] || fail "$(cause_of "$1")
$1 does not come back"
	[ "$1" != etcd ] || within 240 'the API server is ready' ready
}

change_component() {
	manifest=$kube/manifests/$component.yaml
	[ "$(cat "$manifest")" = "$(printf %s "$planned_from")" ] || fail "$manifest has changed since the plan was made"
	# A new image is pulled while the old container still serves.
	[ "$(ctr -n k8s.io images list --quiet "name==$image")" ] || pull_image "$image" 900
	try_out "$component" set_component "$manifest"
}

# The kubelet may start the old pod once more before it has read the new manifest, so a new container alone proves nothing.
set_component() {
	read -r old_pod <$undo/pod
	is_awaited() { [ "$(pod_of "$1")" != "$old_pod" ]; }
	rewrite "$manifest" "$text"
	await_pod "$component"
}

# await_old_pod COMPONENT takes any pod if the old one is not known.
await_old_pod() {
	read -r old_pod <$undo/pod
	is_awaited() { [ ! "$old_pod" ] || [ "$(pod_of "$1")" = "$old_pod" ]; }
	await_pod "$1"
}
