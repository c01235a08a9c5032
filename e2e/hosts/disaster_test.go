//go:build e2e

package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/s3server"
)

func controlPlane(n int) string { return fmt.Sprintf("address: node%d, roles: [control-plane]", n) }

func (u user) switchOff(hosts ...string) {
	u.Start(u.Program("podman", append([]string{"stop", "--time=0"}, hosts...)...))().Exits(0)
}

func TestDisasters(t *testing.T) {
	slow(t)
	manifests := useManifests(t)
	apply := apply + manifests
	u := user{lab.HostsWithoutCNI(t, 4)}
	const preinstalled = "packages: preinstalled"
	u.WriteDefaultCluster(preinstalled, controlPlane(1), controlPlane(2), controlPlane(3), "address: node4, roles: [worker, load-balancer]")
	u.Change(apply).Exits(0)
	u.useCluster()
	u.writeSecrets()
	u.carryTraffic("node1", "node4")

	u.Step("two of three control planes die, and the third has restarted", func(t *testing.T) {
		recovery := "cluster recover -f cluster.yaml" + manifests
		u.refused(recovery, "node1", "has its quorum")
		u.Kubectl("create secret generic last")
		u.switchOff("node1", "node3")
		u.Until("the last write is in the survivor's database", func() bool {
			return u.TryOn("node2", "grep -qa /registry/secrets/default/last /var/lib/etcd/member/snap/db").Status == 0
		})
		u.On("node2", "pkill -9 -x etcd")
		u.refused(recovery+" --lost node1", "node2", "--lost node3")

		u.Change(recovery + " --lost node1 node3").Exits(0)
		u.hasMembers("node2", "node2")
		u.hasNodes("node2 node4")
		u.readsEverySecret()
		testenv.Equal(t, "the last Secret exists", u.hasSecret("last"), true)
	})

	u.Step("it grows back with a new host, and one that returns with its old data", func(t *testing.T) {
		t.Setenv("LAB_POD_NETWORK", "off")
		u.Lab("rm", "node3")
		u.Lab("up", "4")
		u.Change(apply).Exits(0).Says("node1: HalfJoined", "node3: Fresh")
		u.hasMembers("node1", "node1", "node2", "node3")
		u.readsEverySecret()
		u.carryTraffic("node1", "node4")
	})

	restore := restoreOf(u.backUp()) + manifests

	u.Step("three control planes are rolled back, and keep their Nodes", func(t *testing.T) {
		u.Kubectl("create secret generic later")
		const identities = "get nodes -o jsonpath={.items[*].metadata.uid}"
		nodes := u.Kubectl(identities)
		u.Interrupt(restore, func(string) bool { return u.TryOn("node2", "pgrep -f '^kubeadm join'").Status == 0 })
		u.Change(restore).Exits(0)
		u.hasMembers("node3", "node1", "node2", "node3")
		testenv.Equal(t, "the Nodes", u.Kubectl(identities), nodes)
		testenv.Equal(t, "the later Secret exists", u.hasSecret("later"), false)
		u.hasNoTokens()
		u.becomesHealthy()
	})

	u.Step("all control planes are lost, and new ones have new addresses", func(t *testing.T) {
		t.Setenv("LAB_POD_NETWORK", "off")
		u.Lab("up", "8")
		private := func(n int, role string) string {
			return fmt.Sprintf("address: node%d, nodeIP: %s, roles: [%s]", n, lab.PrivateAddress(n), role)
		}
		u.WriteDefaultCluster(preinstalled, private(5, "control-plane"), private(6, "control-plane"), private(7, "control-plane"), private(8, "load-balancer"), "address: node4")
		u.refused(restore, "node5", "still answers")
		u.Lab("rm", "node1", "node2", "node3")
		worker := u.On("node4", "crictl ps --quiet --name echo")

		u.Change(restore).Exits(0).Has("Node node1 done", "Node node2 done", "Node node3 done")
		u.useCluster()
		u.hasNodes("node4 node5 node6 node7")
		u.readsEverySecret()
		u.carryTraffic("node4", "node5", "node7")
		testenv.Equal(t, "the worker's container", u.On("node4", "crictl ps --quiet --name echo"), worker)
		members := u.etcdMembers("node6")
		testenv.Contains(t, members, "https://"+lab.PrivateAddress(5)+":2380", "https://"+lab.PrivateAddress(7)+":2380")
		testenv.Lacks(t, members, lab.Address(1))
		testenv.Contains(t, u.On("node5", "openssl x509 -text -in /etc/kubernetes/pki/apiserver.crt"), lab.PrivateAddress(5), lab.PrivateAddress(8))
		u.Settled(apply)
		u.becomesHealthy()
	})

	u.Step("three control planes share a schedule", func(*testing.T) { u.keepsASchedule(apply, "node5", "node6", "node7") })
}

func TestADrill(t *testing.T) {
	slow(t)
	manifests := useManifests(t)
	u := user{lab.HostsWithoutCNI(t, 2)}
	cloud := u.ServeHetzner(2)
	u.Vars["HCLOUD_TOKEN"] = cloud.NewToken("real")
	settings := fmt.Sprintf("packages: preinstalled\naddons: {hcloud-ccm: {network: %s, env: {HCLOUD_ENDPOINT: %q}}}", lab.Network, cloud.Endpoint)
	u.WriteDefaultCluster(settings, "address: node1, roles: [control-plane, worker]")
	u.Change(apply + manifests).Exits(0)
	u.useCluster()
	u.writeSecrets()
	u.carryTraffic("node1")
	restore := restoreOf(u.backUp()) + manifests
	production := u.fingerprint("node1")

	// The drill's host counts what it sends, or its pods do, to the real cluster and to the cloud.
	cloudPort := strings.TrimSuffix(cloud.Endpoint[strings.LastIndex(cloud.Endpoint, ":")+1:], "/v1")
	u.On("node2", fmt.Sprintf(`nft 'add table ip drill; add chain ip drill out { type filter hook postrouting priority 0; }'
nft add rule ip drill out ip daddr { %s, %s } counter
nft add rule ip drill out ip daddr %s tcp dport %s counter`, lab.Address(1), lab.PrivateAddress(1), lab.Gateway, cloudPort))
	silentRules := func() int { return strings.Count(u.On("node2", "nft list table ip drill"), "packets 0 ") }
	u.Vars["HCLOUD_ENDPOINT"] = "http://" + u.FreeAddress()
	u.Vars["KUBECONFIG"] += ".drill"
	u.WriteDefaultCluster(settings+"\nname: drill", "address: node2, roles: [control-plane, worker]")

	u.Change(restore + " --isolated").Exits(0)
	u.useCluster()
	u.hasNodes("node2")
	u.readsEverySecret()
	u.carryTraffic("node2")
	u.Settled(apply + manifests)
	u.becomesHealthy()
	u.Until("the cloud controller is refused", func() bool { return strings.Contains(u.Kubectl("get events -A"), "this cluster is a drill") })
	testenv.Lacks(t, u.Kubectl("get pods -A"), "hcloud")
	testenv.Equal(t, "the rules that have counted nothing", silentRules(), 2)
	testenv.Equal(t, "the real cluster's host", u.fingerprint("node1"), production)

	u.On("node2", fmt.Sprintf("curl -sk https://%s:6443; curl -s %s", lab.Address(1), cloud.Endpoint))
	testenv.Equal(t, "the rules that miss a request", silentRules(), 0)
}

func TestServersAreMadeAgainFromAScheduledArchive(t *testing.T) {
	slow(t)
	manifests := useManifests(t)
	account, cloud := lab.EmptyProject(t)
	u := user{account}
	file := fmt.Sprintf(strings.Replace(cloudFile, "count: 3", "count: 1", 1), "cx23", 1, "", cloud.Endpoint)
	u.Write("cluster.yaml", file)
	u.Change(apply + manifests).Exits(0)
	u.useCluster()
	u.writeSecrets()
	nodes := []string{"lab-control-plane-1", "lab-web-1"}
	u.carryTraffic(nodes...)

	s3 := u.StartS3()
	const backups = "backups: {recipients: [%s], to: 's3://%s/lab', s3: {endpoint: %q}, schedule: minutely}\n"
	u.Write("cluster.yaml", file+fmt.Sprintf(backups, u.newIdentity("key.txt"), s3server.Bucket, s3.Endpoint))
	u.Change(apply + manifests).Exits(0)
	u.Until("the schedule has made an archive", func() bool { return len(s3.Keys("lab/scheduled-")) > 0 })
	archive := "s3://" + s3server.Bucket + "/" + s3.Keys("lab/scheduled-")[0]
	for _, server := range nodes {
		cloud.Project.DeleteServer(server)
	}
	cloud.Project.Settle()

	u.Change(restoreOf(archive) + manifests).Exits(0)
	u.useCluster()
	u.takePods(nodes...)
	u.readsEverySecret()
	u.carryTraffic(nodes...)
	u.Settled(apply + manifests)
	u.becomesHealthy()
}
