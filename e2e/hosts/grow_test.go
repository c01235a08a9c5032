//go:build e2e

package hosts

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// localServers returns the control planes that a host's own HAProxy serves.
func (u user) localServers(host string) string {
	return u.On(host, `awk '$1 == "server" { printf "%s ", $2 }' /etc/kubectl-machines/haproxy.cfg`)
}

func TestOneControlPlaneOfTheOldReleaseGrowsToThree(t *testing.T) {
	slow(t)
	old := oldRelease(t)
	u := user{lab.Hosts(t, 5)}
	const (
		first, second, third = "address: node1, roles: [control-plane]", "address: node2, roles: [control-plane]", "address: node3, roles: [control-plane]"
		worker               = "address: node4"
		nodeLocal            = "balancer: node-local"
		move                 = apply + " --change-endpoint"
	)

	u.Step("one edit and one apply, through a kill", func(t *testing.T) {
		u.WriteCluster("", first, worker)
		u.Start(u.Program(old, strings.Fields(apply+" --yes")...))().Exits(0)
		u.useCluster()
		u.writeSecrets()
		u.WriteCluster(nodeLocal, first, second, third, worker)
		u.refused(apply, "node1 node2 node4", "--change-endpoint")
		u.Interrupt(move, said("node4: use the new endpoint"))
		u.Change(move).Exits(0)
		u.Settled(apply)
		u.hasNodes("node1 node2 node3 node4")
		testenv.Equal(t, "the worker's list", u.localServers("node4"), "node1 node2 node3")
		testenv.Contains(t, u.Kubectl("get configmap -n kube-public cluster-info -o yaml"), "https://127.0.0.1:7445")
		u.becomesHealthy()
	})

	u.Step("a server joins by its user data", func(*testing.T) {
		u.joinByUserData("node5", "")
		u.hasNodes("node1 node2 node3 node4 node5")
	})

	u.Step("the first host is killed, and new pods and Services work on every worker", func(*testing.T) {
		u.Lab("rm", "node1")
		u.useCluster()
		u.Until("etcd has a leader", func() bool { return u.Try("create configmap after --request-timeout=5s").Status == 0 })
		u.Change("node remove node1 --unreachable").Exits(0)
		u.carryTraffic("node4", "node5")
	})

	u.Step("it has left every list, also that of the Node without SSH", func(t *testing.T) {
		testenv.Equal(t, "the worker's list", u.localServers("node4"), "node2 node3")
		u.Until("its timer has fetched the list", func() bool { return u.localServers("node5") == "node2 node3" })
		u.WriteCluster(nodeLocal, second, third, worker)
		u.Settled(apply)
	})

	u.Step("such a cluster is restored", func(*testing.T) {
		u.Change(restoreOf(u.backUp())).Exits(0)
		u.readsEverySecret()
		u.hasNodes("node2 node3 node4 node5")
		u.becomesHealthy()
	})

	u.Step("it moves on to a load balancer host", func(t *testing.T) {
		u.Change("node remove node5").Exits(0)
		u.WriteCluster("", second, third, worker, "address: node5, roles: [load-balancer]")
		u.Change(move).Exits(0)
		u.Settled(apply)
		u.useCluster()
		testenv.Contains(t, u.Kubectl("config view"), lab.Address(5))
		testenv.Lacks(t, u.On("node4", "ss -tan state established; cat /etc/kubernetes/kubelet.conf"), ":7445")
		u.Kubectl("delete daemonset,service echo --cascade=foreground")
		u.carryTraffic("node2", "node4")
		u.becomesHealthy()
	})
}
