# Reads what a restore has to know of a control plane. Nothing here changes it.

# say_files DIR NAME... prints the files under those names, by their path in DIR.
say_files() {
	(
		cd "$1" 2>/dev/null || exit 0
		shift
		find -L "$@" -type f ! -name '*.old' 2>/dev/null | while read -r file; do
			say file "$(stat -Lc %a "$file"):$(base64 -w0 "$file"):$file"
		done
	)
}

say_manifests() { say_files "$1" manifests/etcd.yaml manifests/kube-apiserver.yaml manifests/kube-controller-manager.yaml; }

describe_live() {
	say_files $kube pki encryption
	say_manifests $kube
	[ ! -e /var/lib/etcd/member/snap/db ] || say size "$(stat -c %s /var/lib/etcd/member/snap/db)"
}

describe_dir() {
	database=$dir/etcd.db
	[ -e "$database" ] || database=$dir/member/snap/db
	[ -e "$database" ] || return 0
	say size "$(stat -c %s "$database")"
	say_files "$dir" pki encryption
	if [ -d "$dir/manifests" ]; then
		say_manifests "$dir"
		return
	fi
	# An upgrade's snapshot has no manifests. The host's latest stand in for them, and kubeadm's config in the data has the version.
	latest=$(ls -d $own/backups/before-restore-*/manifests/kube-apiserver.yaml $kube/manifests/kube-apiserver.yaml -t 2>/dev/null | head -n 1)
	[ ! "$latest" ] || say_manifests "${latest%/manifests/*}"
	say version "$(grep -a -A 1 -x 'kind: ClusterConfiguration' "$database" | sed -n 's/^kubernetesVersion: \(v[0-9.]*\)$/\1/p' | sort -V | tail -n 1)"
}

# existing PATH prints it, or else the directory that it would be made in.
existing() { if [ -d "$1" ]; then echo "$1"; else echo "${1%/*}"; fi; }

kilobytes_free() { df -Pk "$(existing "$1")" | awk 'NR == 2 { print $4 }'; }

kilobytes_in() { du -sk "$1" 2>/dev/null | cut -f 1; }

describe_disks() {
	say ownFree "$(kilobytes_free $own)"
	say leftOver "$(kilobytes_in $own/restore)"
	say etcdFree "$(kilobytes_free /var/lib/etcd)"
	say oldData "$(kilobytes_in /var/lib/etcd/member)"
	[ "$(stat -Lc %d "$(existing $own)")" = "$(stat -Lc %d "$(existing /var/lib/etcd)")" ] || say separate yes
}

# A member that has restarted without a quorum answers no client. It still serves its metrics, and its peers.
describe_survivor() {
	curl -s -m 5 --noproxy '*' http://127.0.0.1:2381/metrics | awk '
$1 == "etcd_debugging_mvcc_current_revision" { printf "revision=%.0f\n", $2 }
$1 == "etcd_server_is_learner" { print "learner=" $2 }'
	certs=$kube/pki/etcd
	peer=$(sed -n 's/.*--initial-advertise-peer-urls=//p' $kube/manifests/etcd.yaml 2>/dev/null) || :
	say members "$(curl -sfg -m 5 --noproxy '*' --cacert $certs/ca.crt --cert $certs/peer.crt --key $certs/peer.key "$peer/members" 2>/dev/null)"
}
