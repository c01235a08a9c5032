# Talks to the host's own etcd member. curl does, since hosts have no etcdctl and the API server may be down.
etcd_curl() { curl -sS --noproxy '*' --cacert $kube/pki/etcd/ca.crt --cert $kube/pki/etcd/healthcheck-client.crt --key $kube/pki/etcd/healthcheck-client.key "$@"; }

# etcd_call PATH BODY
etcd_call() {
	answer=$(etcd_curl -m 15 -d "$2" "https://localhost:2379/v3/$1")
	case $answer in *'"header"'*) ;; *) fail "etcd answers: $answer" ;; esac
}

list_members() {
	etcd_call cluster/member/list '{}'
	say members "$answer"
	for url in $(printf %s "$answer" | grep -o '"clientURLs": *\["[^"]*' | sed 's/.*"//'); do
		check_member "$url" 2>/dev/null &
		describe_member "$url" 2>/dev/null &
	done
	wait
}

# A member that is out of space still votes.
check_member() { ! etcd_curl -g -m 5 "$1/health?exclude=NOSPACE" | grep -q '"health": *"true"' || say healthy "$1"; }

# Only etcd 3.6 has the quota in its status.
describe_member() {
	described=$(etcd_curl -g -m 5 -d '{}' "$1/v3/maintenance/status") || return 0
	say status "$1 $described"
	say quota "$1 $(etcd_curl -g -m 5 "$1/metrics" | sed -n 's/^etcd_server_quota_backend_bytes //p')"
}

list_alarms() {
	etcd_call maintenance/alarm '{"action": "GET"}'
	say alarms "$answer"
}

clear_alarm() { etcd_call maintenance/alarm "{\"action\": \"DEACTIVATE\", \"memberID\": \"$member\", \"alarm\": \"$alarm\"}"; }

remove_member() { etcd_call cluster/member/remove "{\"ID\": \"$member\"}"; }

# The stream ends with the SHA-256 of what came before. The data is of no use without the keys.
take_snapshot() {
	umask 077
	rm -rf $own/backups/*.partial
	mkdir -p "$backup.partial"
	cd "$backup.partial"
	etcd_curl -d '{}' https://localhost:2379/v3/maintenance/snapshot | sed -n 's/.*"blob": *"\([^"]*\)".*/\1/p' | base64 -d >etcd.db
	[ "$(head -c -32 etcd.db | sha256sum | cut -c-64)" = "$(tail -c 32 etcd.db | od -An -v -tx1 | tr -d ' \n')" ] || fail 'the snapshot is incomplete; is the disk full?'
	cp -a $kube/pki .
	[ ! -d $kube/encryption ] || cp -a $kube/encryption .
	sync etcd.db
	mv "$backup.partial" "$backup"
}

# scan_page prints the first keys from $from, each with its revision and the start of its value.
# A pipe hides curl's status, so a last field tells awk that the answer is whole.
scan_page() {
	{ etcd_curl -f -m 120 -d "{\"key\": \"$from\", \"range_end\": \"$to\", \"limit\": 200}" https://localhost:2379/v3/kv/range && echo ',"whole":'; } |
		tr ',{}' '\n\n\n' | cut -c-2000 | awk -F'"' '
		$2 == "key" { printf "\nentry=%s", $4 }
		$2 == "mod_revision" { printf " %s", $4 }
		$2 == "value" { printf " %s", substr($4, 1, 400) }
		$2 == "more" && /true/ { printf "\nmore=yes" }
		$2 == "header" || $2 == "whole" { seen++ }
		END { print ""; exit seen != 2 }' || fail 'etcd has not answered in full'
}

# defragment drops the history before $revision, and then rewrites the member's file.
# A member that has been told to compact already says so, once it has finished.
defragment() {
	answer=$(etcd_curl -d "{\"revision\": \"$revision\", \"physical\": true}" https://localhost:2379/v3/kv/compaction)
	case $answer in *'"header"'* | *'has been compacted'*) ;; *) fail "etcd answers: $answer" ;; esac
	answer=$(etcd_curl -d '{}' https://localhost:2379/v3/maintenance/defragment)
	case $answer in *'"message"'*) fail "etcd answers: $answer" ;; esac
}

# say_disk KEY PATH prints the file system that holds the path, or would hold it, and its free kilobytes.
say_disk() {
	dir=$2
	until [ -e "$dir/" ]; do dir=${dir%/*}; done
	disk=$(df -Pk "$dir/")
	say "$1" "$(printf '%s\n' "$disk" | awk 'NR == 2 { print $1, $4 }')"
}

read_disks() {
	data=$(sed -n 's/^ *- --data-dir=//p' $kube/manifests/etcd.yaml)
	say_disk data "${data:-/var/lib/etcd}"
	say_disk snapshots $own/backups
}
