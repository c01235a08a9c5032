//go:build e2e

package hosts

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// haCluster is three control planes that also run pods, behind HAProxy on node4.
type haCluster struct {
	user
	nodes  []string
	issuer *lab.Issuer
}

// TestThreeControlPlanesAreUpgraded takes one cluster through its steps. Each starts from a working cluster with loginAndAudit, and leaves one.
func TestThreeControlPlanesAreUpgraded(t *testing.T) {
	hosts := lab.Hosts(t, 4, lab.Bare, lab.Containerd17, lab.Bare, lab.Preloaded)
	c := haCluster{user{hosts}, []string{"node1", "node2", "node3"}, lab.StartIssuer(t)}
	c.Step("create at 1.33", c.create)
	c.Step("turn on the audit log and OIDC", c.turnOnLoginAndAudit)
	c.Step("a bad argument is rolled back", c.rollBackArgument)
	c.Step("upgrade to 1.34, and containerd with it", c.upgrade)
}

// TestThreeControlPlanesAreChangedInTurn has steps of the same kind.
func TestThreeControlPlanesAreChangedInTurn(t *testing.T) {
	slow(t)
	c := haCluster{user{lab.Hosts(t, 4)}, []string{"node1", "node2", "node3"}, lab.StartIssuer(t)}
	c.Step("create with the audit log and OIDC", c.createWithLoginAndAudit)
	c.Step("a bad authentication file is rolled back after a kill, and after a power cut", c.rollBackUnattended)
	c.Step("renew the certificates", c.renew)
	c.Step("reboot, past a host that does not", c.reboot)
	c.Step("a later control plane has the settings", c.joinLater)
	c.Step("requests fail when the load balancer is not told", c.changeInRotation)
	c.Step("removed keys restore the defaults, and what was set by hand stays", c.removeSettings)
}

func (c haCluster) create(t *testing.T) {
	c.writeFile("v1.33.4", "")
	c.Change(apply).Exits(0)
	c.useCluster()
	dnsNodes := strings.Fields(c.Kubectl("get pods -n kube-system -l k8s-app=kube-dns -o jsonpath={.items[*].spec.nodeName}"))
	testenv.Equal(t, "the number of Nodes with DNS", len(slices.Compact(testenv.Sorted(dnsNodes))), 2)
	c.Kubectl("create secret generic before --from-literal=word=kept")
	c.works("v1.33.4")
}

func (c haCluster) upgrade(*testing.T) {
	c.runsContainerd("node1", "1.6")
	c.runsContainerd("node2", "1.7")
	c.runsContainerd("node3", "1.6")
	c.Lab("offer", "node1", lab.Containerd17)
	c.Lab("offer", "node2", lab.Containerd2)
	c.Lab("offer", "node3", lab.Containerd2)

	c.writeFile("v1.34.3", loginAndAudit)
	c.losesNoRequest(upgrade)
	c.logsInAndAudits(c.nodes...)
	c.Settled(apply)
	c.Settled(upgrade)
	c.runsContainerd("node1", "1.7")
	c.runsContainerd("node2", "2")
	c.runsContainerd("node3", "2")
	c.works("v1.34.3")
}

func (c haCluster) writeFile(version, settings string) {
	var hosts []string
	for _, node := range c.nodes {
		hosts = append(hosts, "address: "+node+", roles: [control-plane, worker]")
	}
	hosts = append(hosts, "address: node4, roles: [load-balancer]")
	c.WriteCluster("packages: install\nkubernetesVersion: "+version+"\n"+settings, hosts...)
}

// works checks that every control plane runs the version, that the data is there, and that new pods start and talk.
func (c haCluster) works(version string) {
	c.T.Helper()
	c.hasVersions(strings.Join([]string{version, version, version}, " "))
	c.hasMembers("node1", c.nodes...)
	for _, node := range c.nodes {
		ask := "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://" + node + ":6443 "
		testenv.Contains(c.T, c.On(node, ask+"version"), "Server Version: "+version)
		testenv.Equal(c.T, "the Secret", c.On(node, ask+"get secret before -o jsonpath={.data.word}"), "a2VwdA==")
	}
	c.Kubectl("delete daemonset echo --ignore-not-found --cascade=foreground")
	c.carryTraffic(c.nodes...)
	c.becomesHealthy()
}
