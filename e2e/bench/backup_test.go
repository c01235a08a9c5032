//go:build e2e

package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// fillEtcd stores 1,000 values of 1 MB, each half random. They are outside /registry, so that no API server caches them.
const fillEtcd = `cd /etc/kubernetes/pki/etcd
for n in $(seq 1000); do
	{
		printf '{"key": "%s", "value": "' "$(printf /bench/$n | base64)"
		{ head -c 500000 /dev/urandom; head -c 500000 /dev/zero; } | base64 -w0
		printf '"}'
	} | curl -sSf -o /dev/null --cacert ca.crt --cert peer.crt --key peer.key -d @- https://127.0.0.1:2379/v3/kv/put
done`

const backupByHand = `
on node1 'cd /etc/kubernetes/pki/etcd; sudo /etcdctl --cacert ca.crt --cert peer.crt --key peer.key snapshot save /var/lib/etcd.db'
on node1 'sudo cat /var/lib/etcd.db && sudo rm /var/lib/etcd.db' | gzip | age -r "$(age-keygen -y key.txt)" -o by-hand.age
age -d -i key.txt by-hand.age | gzip -t`

// restoreByHand follows the same order as a restore: check, unpack, stop, exchange the data, start, and restart what has caches.
const restoreByHand = `
age -d -i key.txt by-hand.age | gzip -t
age -d -i key.txt by-hand.age | on node1 'gzip -d | sudo dd status=none bs=1M of=/var/lib/etcd.db'
on node1 sudo sh -e <<'EOF'
cd /etc/kubernetes
peer=$(sed -n 's/.*--initial-advertise-peer-urls=//p' manifests/etcd.yaml)
ctr -n k8s.io run --rm --mount type=bind,src=/var/lib,dst=/var/lib,options=rbind:rw $(awk '/image:/ { print $2 }' manifests/etcd.yaml) restore \
	/usr/local/bin/etcdutl snapshot restore /var/lib/etcd.db --data-dir /var/lib/etcd.new --name node1 \
	--initial-cluster node1=$peer --initial-advertise-peer-urls $peer --bump-revision 1000000000 --mark-compacted </dev/null
rm /var/lib/etcd.db
mkdir -p stopped
mv manifests/*.yaml stopped
while pgrep -x 'etcd|kube-apiserver' >/dev/null; do sleep 0.2; done
mv /var/lib/etcd/member /var/lib/etcd.old
mv /var/lib/etcd.new/member /var/lib/etcd/member
mv stopped/*.yaml manifests
systemctl restart kubelet
until curl -skf -o /dev/null https://127.0.0.1:6443/readyz; do sleep 0.2; done
EOF
on node2 sudo systemctl restart kubelet
k rollout restart -n kube-system daemonset/kube-proxy deployment/coredns
k rollout status -n kube-system daemonset/kube-proxy`

// BenchmarkBackup has one round, since each moves many gigabytes.
func BenchmarkBackup(b *testing.B) {
	u := lab.Hosts(b, 2)
	u.WriteCluster("", "address: node1, roles: [control-plane]", "address: node2")
	applyCluster(u)
	u.On("node1", fillEtcd)
	assets, err := apiserver.Assets(b.Context())
	testenv.Must(b, err)
	u.Start(u.Program("podman", "cp", filepath.Join(assets, "etcdctl"), "node1:/"))().Exits(0)
	recipient := u.Start(u.Program("sh", "-ec", "age-keygen -o key.txt; age-keygen -y key.txt"))().Exits(0).Stdout

	theirs := typed(u, backupByHand)
	ours := change(u, "backup", "create", "--to", "archives", "--recipient", strings.TrimSpace(recipient))
	ratio("backup of a 1 GB database, to ssh, gzip and age", ours, theirs, 1.3)
	figure("MB for that backup", ours.megabytes, 100)

	archives, err := os.ReadDir(filepath.Join(u.Home, "archives"))
	testenv.Must(b, err)
	theirs = byHand(u, restoreByHand)
	u.On("node1", "rm -r /var/lib/etcd.old /var/lib/etcd.new")
	ours = change(u, "cluster", "restore", filepath.Join("archives", archives[0].Name()), "--identity", "key.txt")
	ratio("restore of it, to the same steps by hand", ours, theirs, 1.25)
}
