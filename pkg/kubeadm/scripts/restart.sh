# Restarts the containers of the control plane. It only ends them, and the kubelet starts them again,
# so a kill or a reboot at any point leaves nothing to repair. Nothing here needs a working API server.
api_curl() { curl -sk --noproxy '*' "$@"; }
ready() { api_curl -f -m 3 -o /dev/null https://127.0.0.1:6443/readyz; }
etcd_is_ready() { curl -sf -m 3 --noproxy '*' -o /dev/null 'http://127.0.0.1:2381/health?exclude=NOSPACE&exclude=CORRUPT'; }
api_is_closed() { ! api_curl -m 3 -o /dev/null https://127.0.0.1:6443/livez; }

# cri METHOD DEPTH TEXT SECONDS calls containerd as the kubelet does, since many hosts have no crictl. It prints the cause of a failure.
# The request is gRPC's frame around a text, which is the first field of DEPTH nested messages.
cri() (
	size=${#3} depth=$2 fields=
	while [ $((depth -= 1)) -ge 0 ]; do
		if [ $size -lt 128 ]; then
			fields=$(printf '\\012\\%03o' $size)$fields size=$((size + 2))
		else
			fields=$(printf '\\012\\%03o\\%03o' $((size % 128 + 128)) $((size / 128)))$fields size=$((size + 3))
		fi
	done
	frame=$(printf '\\000\\000\\000\\%03o\\%03o' $((size / 256)) $((size % 256)))
	answer=$(printf "$frame$fields%s" "$3" | curl -sS -m "$4" --noproxy '*' --http2-prior-knowledge --unix-socket "${cri_socket#unix://}" \
		-H 'content-type: application/grpc' --data-binary @- -D - -o /dev/null "http://localhost/runtime.v1.$1" 2>&1) || :
	case $answer in *'grpc-status: 0'*) exit ;; esac
	printf '%s\n' "${answer##*grpc-message: }" | head -n 1 | tr -d '\r'
	exit 1
)

# pull_image NAME SECONDS
pull_image() { cri ImageService/PullImage 2 "$1" "$2"; }

containers_of() {
	ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system"
}

# running COMPONENT prints the ID of its container, if that runs.
running() {
	containers=$(containers_of "$1")
	[ ! "$containers" ] || ctr -n k8s.io tasks list | awk '$3 == "RUNNING" { print $1 }' | grep -Fx "$containers" || :
}

is_running() { [ "$(running "$1")" ]; }

# until_done SECONDS COMMAND... is false if the time has run out.
until_done() {
	deadline=$(($(date +%s) + $1))
	shift
	until "$@"; do
		[ "$(date +%s)" -lt $deadline ] || return 1
		sleep 0.2
	done
}

# within SECONDS WHAT COMMAND...
within() {
	limit=$1 what=$2
	shift 2
	until_done "$limit" "$@" || fail "gave up waiting until $what"
}

# logs_of COMPONENT prints the paths of the logs of its latest pod, with the newest last.
logs_of() {
	newest=$(ls -t /var/log/pods/kube-system_"$1"-*/"$1"/*.log 2>/dev/null | head -n 1)
	[ ! "$newest" ] || ls -tr "${newest%/*}"/*.log 2>/dev/null
}

# end_of_log prints the end of the first log that stdin names, and that the kubelet has not removed meanwhile.
end_of_log() {
	while read -r log; do
		! tail -n 8 "$log" 2>/dev/null || break
	done | cut -d' ' -f4-
}

# last_words COMPONENT prints the end of its latest log.
last_words() { logs_of "$1" | tail -n 1 | end_of_log; }

# crash_words COMPONENT prefers the log before that one, since the latest container may not have come to its fault yet.
# The kubelet removes that log only once the latest has ended too.
crash_words() { logs_of "$1" | tail -n 2 | end_of_log; }

# ends_within SECONDS PID
ends_within() {
	ticks=$(($1 * 50))
	while [ -e "/proc/$2" ]; do
		[ $((ticks -= 1)) -gt 0 ] || return 1
		sleep 0.02
	done
}

# stop_container COMPONENT ID
stop_container() {
	pid=$(ctr -n k8s.io tasks list | awk -v id="$2" '$1 == id { print $2 }')
	[ "$pid" ] || return 0
	ctr -n k8s.io tasks kill "$2" || :
	grace=10
	# Once its port is closed, an API server finishes its requests, and then waits a minute for watches that never end.
	if [ "$1" = kube-apiserver ]; then
		within 120 'the API server has closed its port' api_is_closed
		grace=2
	fi
	ends_within $grace "$pid" || ctr -n k8s.io tasks kill --signal KILL "$2" || :
	ends_within 30 "$pid" || fail "the container of $1 does not end"
	# The kubelet takes an ended container for a crash, and waits longer after each. It has no back-off for one that is gone.
	cri RuntimeService/RemoveContainer 1 "$2" 30 >/dev/null || :
}

# stop_components COMPONENT... ends them in that order.
stop_components() {
	for component; do
		for container in $(running "$component"); do stop_container "$component" "$container"; done
	done
}

# restart_components COMPONENT... returns once all run again, and the API server is ready.
restart_components() {
	stop_components "$@"
	for component; do
		[ ! -e "$kube/manifests/$component.yaml" ] || within 400 "$component runs again" is_running "$component"
	done
	within 240 'the API server is ready' ready
}
