# What the timer runs on every control plane. The store tells whether this period has its archive, so the hosts need no lock in common.

# How long each control plane has before the next one steps in, and how far clocks may differ, in seconds.
turn_length=300
clock_slack=300

# look sets $archives to the cluster's scheduled ones, the newest first, and $due to when the next is.
# One from the future has had a wrong clock. It would stop all further backups, so it does not count.
look() {
	stored=$(store_list "$folder")
	latest=$cluster-$(date -u -d "$clock_slack seconds" +%Y%m%dT%H%M%SZ)
	archives=$(printf '%s\n' "$stored" | grep -x "$cluster-[0-9]\{8\}T[0-9]\{6\}Z\.tar\.gz\.age" | awk -v latest="$latest" '$0 < latest' | sort -r)
	due=0
	[ "$archives" ] || return 0
	newest=$(printf '%s\n' "$archives" | head -n 1)
	made=$(date -u -d "$(echo "${newest#"$cluster"-}" | sed 's/\(........\)T\(..\)\(..\)\(..\).*/\1 \2:\3:\4/')" +%s)
	due=$(next_period "$calendar" "$made")
	put 600 "$here/newest" "$made $to/$folder/$newest"
}

is_due() { [ "$due" -le "$(date +%s)" ] && [ ! -e $own/restore.json ]; }

# own_turn prints 0 on etcd's leader, and elsewhere the member's place in the list.
own_turn() {
	etcd_call maintenance/status '{}'
	self=$(values member_id)
	[ "$self" != "$(values leader)" ] || { echo 0 && return; }
	etcd_call cluster/member/list '{}'
	values ID | sort | grep -nx "$self" | cut -d: -f1 | grep .
}

# await_turn returns early once another control plane has made the archive. It leaves the workspace free between its looks.
await_turn() {
	turn=$(own_turn) || turn=9
	deadline=$(($(date +%s) + turn * turn_length))
	while [ "$(date +%s)" -lt "$deadline" ]; do
		sleep 10
		due=$(open_workspace; look; echo "$due")
		is_due || return 0
	done
}

# A shell tells only how the end of a pipeline has fared, so the others leave a mark.
encrypt() {
	printf '%s\n' "$recipients" >recipients
	{ write_tar || : >failed; } | { gzip || : >failed; } | age -R recipients -o archive
	[ ! -e failed ] || fail 'cannot pack the archive'
}

prune() {
	for old in $(printf '%s\n' "$archives" | tail -n +$((keep + 1))); do
		store_delete "$folder/$old"
	done
}

# back_up WHEN
back_up() {
	check_store
	ca=$(ca_hash)
	folder=$folder_prefix$(printf %.8s "$ca")
	[ "$1" != in-turn ] || await_turn
	open_workspace
	look
	is_due || return 0
	name=$cluster-$(date -u +%Y%m%dT%H%M%SZ).tar.gz.age
	size=$(database_size)
	check_room $own $((2 * size))
	gather
	encrypt
	store_put archive "$folder/$name"
	echo "made $to/$folder/$name"
	look
	prune
}

# run_schedule [in-turn] keeps a failure's words for `cluster status`. Without the word it does not wait for its turn.
run_schedule() {
	[ ! -e $own/restore.json ] || return 0
	export LC_ALL=C
	here=$(dirname "$(realpath "$0")")
	set +e
	said=$(set -eu; exec 2>&1; back_up "${1:-}")
	status=$?
	set -e
	[ ! "$said" ] || printf '%s\n' "$said" >&2
	rm -f "$here/failure"
	[ $status = 0 ] || put 600 "$here/failure" "${said:-exit status $status}"
	return $status
}
