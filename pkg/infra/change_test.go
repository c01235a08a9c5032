package infra_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// throughKills kills a command after its first write to the cloud, again and again, until a run has none left to make.
// So every write is the last one of some run. check is called after each.
func (c *cloud) throughKills(line string, check func()) {
	c.T.Helper()
	kills := 0
	for c.KillAfter(1, c.Args(line)...) {
		kills++
		check()
		if kills > 100 {
			c.T.Fatalf("%s makes no progress", line)
		}
	}
	if kills == 0 {
		c.T.Errorf("%s has written nothing", line)
	}
	c.Project.Settle()
}

func TestAKillAfterEveryWrite(t *testing.T) {
	c := newCloud(t)
	c.Write(pools(3, 1), "")
	c.throughKills("apply", func() {})
	c.has(cp1, cp2, cp3, "prod-web-1")

	c.Write("controlPlanes: {count: 3, serverType: cx23}, workers: [{name: db, count: 2, serverType: cx33}]", "")
	c.throughKills("apply --delete-servers", func() {})
	c.has(cp1, cp2, cp3, "prod-db-1", "prod-db-2")

	c.Write("controlPlanes: {count: 3, serverType: cx33}, workers: [{name: db, count: 1, serverType: cx33}]", "")
	c.throughKills("apply --delete-servers", func() {
		servers := strings.Count(strings.Join(c.Project.Servers(), " "), "prod-control-plane")
		if members := len(c.Members()); servers > 4 || members < 3 || len(c.Project.Targets("prod-api")) < 3 {
			t.Fatalf("there are %d control planes, with the members %v", servers, c.Members())
		}
	})
	testenv.Lacks(t, strings.Join(slices.DeleteFunc(c.Project.Servers(), func(s string) bool { return !strings.Contains(s, "control-plane") }), " "), "cx23")
	c.has(append(c.Members(), "prod-db-1")...)
	testenv.Equal(t, "etcd's members", len(c.Members()), 3)
	c.isSettled()

	c.addWhatAddonsMake()
	c.throughKills("destroy --delete-data", func() {})
	testenv.Equal(t, "what is left", c.own(), []string{"volumes kept"})
}

func TestDeletingAServerNeedsItsFlag(t *testing.T) {
	c := built(t, pools(1, 2))
	for hetzner, cause := range map[string]string{
		pools(1, 1):                         "its pool has a count of 1; saves 4.50 EUR a month",
		"controlPlanes: {serverType: cx23}": "its pool is not in the file",
		"image: debian-12, " + pools(1, 2):  "its image is ubuntu-24.04, not debian-12",
		"controlPlanes: {serverType: cx23}, workers: [{name: web, count: 2, serverType: cx33}]":                 "its type is cx23, not cx33",
		"controlPlanes: {serverType: cx23}, workers: [{name: web, count: 2, serverType: cx23, location: hel1}]": "it is in nbg1, not in hel1",
	} {
		c.Write(hetzner, "")
		c.refuses("apply", cause, "add --delete-servers").Has("Server prod-web-2 failed NeedsDeleteServers")
		testenv.Contains(t, c.Run(c.Args("status")...).Exits(1).Stdout, "Server prod-web-2")
	}
	c.Write("controlPlanes: {serverType: cx23}, workers: [{name: web, count: 2, serverType: cx33}]", "")
	c.do("apply --delete-servers --dry-run=client").Exits(0).Says("replace Server prod-web-1: by prod-web-3", "delete Server prod-web-2")
	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)

	c.Project.Protect("servers prod-web-2")
	c.Write(pools(1, 1), "")
	c.refuses("apply --delete-servers").Has("Server prod-web-2 failed Protected")
}

func TestTheOnlyControlPlaneIsReplaced(t *testing.T) {
	c := built(t, pools(1, 1))
	c.Write("controlPlanes: {serverType: cx33, locations: [hel1]}, workers: [{name: web, serverType: cx23}]", "")
	c.do("apply --delete-servers").Exits(0).Has("Host "+cp2+" done", "Node "+cp1+" done", "Server "+cp1+" done")
	c.has(cp2, "prod-web-1")
	c.isSettled()
}

func TestVolumesNeedDeleteData(t *testing.T) {
	c := built(t, pools(1, 2))
	c.addVolume("logs", "local: {path: /data}, "+onNodes("kubernetes.io/hostname", "prod-web-2"))
	c.Write(pools(1, 1), "")
	c.refuses("apply --delete-servers", "its disk holds the data of the claim shop/logs").Has("Server prod-web-2 failed NeedsDeleteData")
	c.do("apply --delete-servers --delete-data").Exits(0)

	c.Merge(testenv.Node("prod-web-1", ""), "metadata: {labels: {csi.hetzner.cloud/location: nbg1}}")
	c.addVolume("orders", inHetzner(1)+", "+onNodes("csi.hetzner.cloud/location", "nbg1"))
	c.Write("controlPlanes: {serverType: cx23}, workers: [{name: web, serverType: cx23, location: hel1}]", "")
	c.refuses("apply --delete-servers", "the claim shop/orders cannot leave nbg1").Has("Server prod-web-1 failed NeedsDeleteData")

	c.Write("controlPlanes: {serverType: cx23}, workers: [{name: web, serverType: cx33}]", "")
	c.do("apply --delete-servers").Exits(0)
	c.has(cp1, "prod-web-2")
}

func TestTheFirstControlPlaneIsLost(t *testing.T) {
	c := built(t, pools(3, 1))
	c.Project.DeleteServer(cp1)
	others := []string{cp2, cp3}
	for _, name := range others {
		c.Host(name).Stop()
	}
	c.refuses("apply --delete-servers", cp2)
	for _, name := range others {
		testenv.Must(t, c.Host(name).Start())
	}
	c.do("apply").Exits(0).Says("its server has been deleted")
	c.has(cp1, cp2, cp3, "prod-web-1")

	// The cloud controller deletes such a Node by itself, and leaves the member of etcd.
	c.Project.DeleteServer(cp2)
	c.Delete(testenv.Node(cp2, ""))
	c.do("apply").Exits(0)
	c.has(cp1, cp2, cp3, "prod-web-1")
	c.isSettled()

	for _, name := range []string{cp1, cp2, cp3} {
		c.Project.DeleteServer(name)
	}
	c.refuses("apply", "the control plane of the cluster prod is gone")
	c.Host("prod-web-1").Stop()
	c.refuses("apply", "prod-web-1")
}

func TestALostLoadBalancerComesBackAtItsAddress(t *testing.T) {
	c := built(t, pools(1, 1))
	endpoint := c.Project.Labels(cp1)["kubectl-machines.dev/endpoint"]
	c.Project.Delete("load_balancers prod-api")
	c.Project.Delete("firewalls prod")
	testenv.Contains(t, c.Run(c.Args("status")...).Exits(1).Stdout, "its load balancer is missing", "not behind the cluster's firewall")
	c.throughKills("apply", func() {})
	c.has(cp1, "prod-web-1")
	testenv.Contains(t, c.Run(c.Args("status -o json")...).Exits(0).Stdout, fmt.Sprintf(`"privateIP": %q`, endpoint))
}

func TestLockedOut(t *testing.T) {
	c := built(t, "allowSSHFrom: [127.0.0.1], "+pools(1, 1))
	c.Project.OpenByHand("prod", "8080")
	c.Write("allowSSHFrom: [127.9.9.9], "+pools(1, 1), "")
	c.do("apply").Exits(1).Has("Firewall prod done", "Host prod-web-1 failed Unreachable")
	c.refuses("apply --delete-servers", "allowSSHFrom has this computer")

	c.Write("allowSSHFrom: [127.0.0.0/24], "+pools(1, 1), "")
	c.do("apply").Exits(0).Says("/tcp from 127.0.0.0/24; no longer allow")
	testenv.Equal(t, "writes", len(c.Proxy.Writes()), 1)
	c.has(cp1, "prod-web-1")
	byHand := func(rule schema.FirewallRule) bool { return rule.Port != nil && *rule.Port == "8080" }
	testenv.Equal(t, "the rule that was made by hand stays", slices.ContainsFunc(c.Project.Rules("prod"), byHand), true)
}

func TestAdministratorsAreKeptInStep(t *testing.T) {
	c := built(t, pools(1, 1))
	founder, colleague := c.Key, sshd.NewKey(t, "ed25519", "")
	saved := testenv.WriteFile(t, "ops.pub", "\ufeff# Operations\r\n\r\n"+sshd.PublicKey(t, colleague)+" ops@example.com\r\n")
	withColleague := fmt.Sprintf("sshKeys: [%q], ", saved)
	c.Write(withColleague+pools(1, 1), "")
	c.do("apply").Exits(0).Says("authorize the key SHA256:")

	c.Key = colleague
	c.Write(withColleague+pools(1, 2), "")
	c.do("apply").Exits(0)
	c.has(cp1, "prod-web-1", "prod-web-2")
	testenv.Equal(t, "the founder may log in", c.Host("prod-web-2").Admits(sshd.PublicKey(t, founder)), true)
	c.Write(pools(1, 2), "")
	c.refuses("apply", "you could not log in")

	c.Key = founder
	c.Write(pools(1, 2), "")
	c.do("apply").Exits(0).Says("revoke the key SHA256:")
	testenv.Equal(t, "the colleague may log in", c.Host("prod-web-2").Admits(sshd.PublicKey(t, colleague)), false)
}

func TestNodeRemoveDeletesTheServer(t *testing.T) {
	c := built(t, pools(3, 1))
	c.Vars["HCLOUD_TOKEN"] = "" // The cluster has it.
	c.Apply("node", "remove", "prod-web-1").Exits(1).Has("Node prod-web-1 failed NeedsDeleteServers")
	c.Apply("node", "remove", "prod-web-1", cp3, "--delete-servers").Exits(0).Says("unless you lower the count of the pool web")
	c.Host(cp2).Stop()
	c.Apply("node", "remove", cp2, "--delete-servers").Exits(1).Says("--unreachable --delete-servers")
	testenv.Must(t, c.Host(cp2).Start())
	c.Apply("node", "remove", cp2, "--delete-servers", "--unreachable").Exits(0)
	testenv.Equal(t, "etcd's members", c.Members(), []string{cp1})
	testenv.Equal(t, "the targets", c.Project.Targets("prod-api"), []string{cp1})
	testenv.Lacks(t, strings.Join(c.own(), " "), "servers prod-web-1", cp2, cp3)
	testenv.Lacks(t, fmt.Sprint(c.Get(apiserver.Parse("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kubectl-machines-cluster}}")).Object["data"]), cp2+`":`)
}
