# Makes a plain archive on a control plane, for both manual and scheduled backups. It needs no API server, and writes nothing to etcd.
workspace=$own/backup.tmp

# values KEY prints each text that etcd's last answer has under the key, or first in a list under it.
values() { printf %s "$answer" | grep -o "\"$1\": *\[\{0,1\}\"[^\"]*" | sed 's/.*"//'; }

# Lists the keys under /registry/minions/. A member without quorum gives a snapshot, which may be stale, but does not answer this.
read_nodes() { etcd_call kv/range '{"key": "L3JlZ2lzdHJ5L21pbmlvbnMv", "range_end": "L3JlZ2lzdHJ5L21pbmlvbnMw", "keys_only": true}'; }

# free_bytes DIR
free_bytes() { echo $(($(stat -f -c '%a * %S' "$1"))); }

database_size() {
	etcd_call maintenance/status '{}'
	values dbSize
}

survey() {
	has openssl || fail 'the program openssl is missing'
	say free "$(free_bytes "${own%/*}")"
	if (read_nodes); then say size "$(database_size)"; fi
}

# open_workspace waits for any other backup on this host, and enters a directory that only root can read.
open_workspace() {
	mkdir -p $own
	umask 077
	exec 8>$own/backup.lock
	flock 8
	rm -rf $workspace
	trap 'rm -rf $workspace' EXIT
	trap 'exit 1' HUP INT PIPE TERM
	mkdir $workspace
	cd $workspace
}

# check_room DIR BYTES keeps a backup from filling a disk, which etcd may share.
check_room() {
	free=$(free_bytes "$1")
	[ "$free" -ge $(($2 + spare_room)) ] || fail "$1 has $((free >> 20)) MiB free, and a backup may need $((($2 + spare_room) >> 20))"
}

# copy_files fills files/, lists it in names, and prints its checksums.
copy_files() {
	list_files >listed
	sort -u -o listed listed
	awk -v count="$max_files" -v size="$max_files_size" '{ all += $1 } END { exit (NR > count || all > size) }' listed ||
		fail "the components mount more than an archive holds: $max_files files, and $((max_files_size >> 20)) MiB"
	rm -rf files
	mkdir files
	# The paths are relative, since the cp of coreutils 9.1 cannot keep the modes of an absolute one's parents.
	cut -d/ -f2- listed | (cd / && xargs -d '\n' cp -L --preserve=mode,timestamps --parents -t $workspace/files --)
	find files -type f | sort >names
	xargs -d '\n' sha256sum <names
}

# save_snapshot sets $database_hash. The stream ends with the SHA-256 of what came before.
save_snapshot() {
	database_hash=$(etcd_curl --speed-time 120 -d '{}' https://localhost:2379/v3/maintenance/snapshot |
		awk -F'"' '{ for (i = 2; i < NF; i++) if ($i == "blob") print $(i + 2) }' |
		base64 -d | tee etcd.db | head -c -32 | openssl dgst -sha256 -r | cut -c-64)
	[ "$database_hash" = "$(tail -c 32 etcd.db | od -An -v -tx1 | tr -d ' \n')" ] || fail 'the snapshot is incomplete; is the disk full?'
}

# json_list turns plain words, one on each line, into a list.
json_list() { printf '[%s]' "$(sed '/^$/d; s/.*/"&"/' | paste -sd,)"; }

ca_hash() {
	public_key=$(openssl x509 -in $kube/pki/ca.crt -noout -pubkey)
	printf '%s\n' "$public_key" | sed '/^-/d' | base64 -d | sha256sum | cut -c-64
}

# describe_cluster prints the fields of the index that come before its checksums.
describe_cluster() {
	ca=$(ca_hash)
	printf '"format": %s, "cluster": "%s", "created": "%s",\n' "$format" "$cluster" "$(date -u +%FT%TZ)"
	printf '"host": "%s",\n' "$(sed -n 's/^ *- .\{0,1\}--name=\([a-z0-9.-]*\).*/\1/p' $kube/manifests/etcd.yaml)"
	printf '"kubernetesVersion": "%s",\n' "$(sed -n 's/^[ -]*image: [^@]*:\(v[0-9A-Za-z._-]*\).*/\1/p' $kube/manifests/kube-apiserver.yaml | head -n 1)"
	printf '"caHash": "sha256:%s",\n' "$ca"
	printf '"endpoint": "%s",\n' "$(sed -n 's|^ *server: .*https://\([][0-9A-Za-z.:-]*\).*|\1|p' $kube/admin.conf | head -n 1)"
	etcd_call cluster/member/list '{}'
	printf '"members": %s,\n' "$(values peerURLs | sed 's|.*//||; s/:[0-9]*$//' | tr -d '[]' | json_list)"
	read_nodes
	printf '"nodes": %s,\n' "$(values key | base64 -d | sed 's|/registry/minions/|\n|g' | json_list)"
	printf '"revision": %s,\n' "$(values revision)"
}

# sha256sum escapes a backslash as JSON does, and then starts the line with one.
write_index() {
	printf '{\n%s\n"checksums": {\n' "$described"
	printf '%s\n' "$checksums" | sed 's/^\\//; s/"/\\"/g; s/^\([0-9a-f]*\)  \(.*\)/"\2": "\1",/'
	printf '"etcd.db": "%s"\n}}\n' "$database_hash"
}

# gather fills the workspace. The keys are read before and after the snapshot, since a rotation in between would part the two.
gather() {
	for _ in 1 2 3; do
		before=$(copy_files)
		described=$(describe_cluster)
		save_snapshot
		checksums=$(copy_files)
		if [ "$checksums" = "$before" ]; then
			write_index >index.json
			return
		fi
	done
	fail 'the keys or settings have changed during each of three snapshots'
}

write_tar() { tar -cf - --numeric-owner index.json --verbatim-files-from -T names etcd.db; }

pack() {
	open_workspace
	size=$(database_size)
	check_room $own "$size"
	gather
	write_tar
}
