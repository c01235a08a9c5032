package infra_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh/knownhosts"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func TestADryRunShowsThePriceAndWritesNothing(t *testing.T) {
	c := newCloud(t)
	c.Write(pools(3, 1), "")
	for _, mode := range []string{"client", "server"} {
		c.do("apply --dry-run="+mode).Exits(0).
			Says("0.00 EUR now, 24.00 EUR afterwards (+24.00)", "create Server prod-web-1: cx23 in nbg1, ubuntu-24.04, 4.50 EUR a month", "open to the whole internet").
			Has("Network prod planned", "Firewall prod planned", "LoadBalancer prod-api planned", "PlacementGroup prod-web-1 planned", "Host "+cp3+" planned")
	}
	testenv.Equal(t, "writes", c.Proxy.Writes(), nil)

	c.refuses("kubeconfig", "no control plane holds")
	testenv.Contains(t, c.Run(c.Args("status")...).Exits(1).Stdout, "it has no servers")

	c.Proxy.Fail(faultproxy.On("GET", "/pricing"), http.StatusInternalServerError)
	c.do("apply --dry-run=client").Exits(0).Says("the plan has no prices", "an unknown price")
}

func TestAClusterIsCreatedSafely(t *testing.T) {
	c := newCloud(t)
	c.Write("allowSSHFrom: [127.0.0.1], openPorts: [{port: 443}], "+pools(3, 1), "")
	c.do("apply").Exits(0).Says("To use the cluster")
	c.has(cp1, cp2, cp3, "prod-web-1")

	for _, request := range c.orders() {
		var order schema.ServerCreateRequest
		testenv.Must(t, json.Unmarshal([]byte(request.Body), &order))
		testenv.Equal(t, "the firewalls in the order", order.Firewalls, []schema.ServerCreateFirewalls{{Firewall: c.Project.ID("firewalls prod")}})
		testenv.Lacks(t, order.UserData, c.Vars["HCLOUD_TOKEN"], "kubeadm", "token")
		host := c.Host(order.Name)
		testenv.Equal(t, "the boot key is in use", slices.Equal(host.HostKey().PublicKey().Marshal(), host.BootKey().PublicKey().Marshal()), false)
		testenv.Equal(t, "the Node's address", c.node(order.Name).Status.Addresses[0].Address, host.Private.String())
	}
	testenv.Equal(t, "orders", len(c.orders()), 4)
	testenv.Equal(t, "rules", len(c.Project.Rules("prod")), 3)
	c.isSettled()

	var document struct{ Status ops.Status }
	testenv.Must(t, json.Unmarshal([]byte(c.Run(c.Args("status -o json")...).Stdout), &document))
	bill := document.Status.Hetzner
	testenv.Equal(t, "the cost", bill.MonthlyCost.String(), "24.00 EUR")
	testenv.Contains(t, c.Run(c.Args("status")...).Stdout, "prod-web-1", "4.50 EUR", "24.00 EUR")
	config, err := clientcmd.Load([]byte(c.Run(c.Args("kubeconfig")...).Exits(0).Stdout))
	testenv.Must(t, err)
	testenv.Equal(t, "the kubeconfig's server", config.Clusters["prod"].Server, fmt.Sprintf("https://%s:6443", bill.LoadBalancer.PublicIP))

	c.Write("publicAPI: false, allowSSHFrom: [127.0.0.1], openPorts: [{port: 443}], "+pools(3, 1), "")
	c.do("apply").Exits(0).Has("LoadBalancer prod-api done")
	testenv.Contains(t, c.Run(c.Args("kubeconfig")...).Exits(0).Stdout, fmt.Sprintf("https://%s:6443", bill.LoadBalancer.PrivateIP))
}

func TestWhatCannotWorkIsRefusedBeforeAnythingIsBought(t *testing.T) {
	c := newCloud(t)
	c.Project.AddServer("prod-taken-1", "127.0.3.9", nil)
	c.Project.AddNetwork("small", "10.9.0.0/24", "10.9.0.0/29")
	c.Project.AddNetwork("pods", "10.0.0.0/8", "10.244.0.0/24")
	withWorkers := func(pool string) string { return "controlPlanes: {serverType: cx23}, workers: [{" + pool + "}]" }
	for hetzner, cause := range map[string]string{
		"controlPlanes: {serverType: cx22}":                      "it was retired",
		withWorkers("name: a, serverType: cpx11, location: ash"): "ash is in the zone us-east",
		withWorkers("name: a, serverType: cx23, location: nbg9"): `no location "nbg9"`,
		withWorkers("name: a, serverType: cax11, image: plan9"):  `no image "plan9 for arm"`,
		withWorkers("name: taken, serverType: cx23"):             "server prod-taken-1 that is not this cluster's",
		"network: {existing: absent}, " + pools(1, 1):            `no network "absent"`,
		"network: {existing: small}, " + pools(3, 1):             "room for 5 members",
		"network: {existing: pods}, " + pools(1, 1):              "overlaps network.podCIDR",
		"sshKeys: [absent.pub], " + pools(1, 1):                  "absent.pub",
		fmt.Sprintf("sshKeys: [%q], ", c.Key) + pools(1, 1):      ":1 is not a public key",
	} {
		c.Write(hetzner, "")
		testenv.Lacks(t, c.refuses("apply", cause).Stderr, "OPENSSH")
	}
	c.Write(pools(1, 1), "hcloud-csi: {}")
	c.refuses("apply", "hcloud-csi")
	c.Write(pools(1, 1), "cluster-autoscaler: {pools: [{name: big, serverType: cx22, location: nbg1, max: 2}]}")
	c.refuses("apply", "it was retired")
	c.Project.AddFirewall("prod")
	c.Write(pools(1, 1), "")
	c.refuses("apply", "firewall prod that is not this cluster's")
}

func TestACreateWhoseAnswerIsLost(t *testing.T) {
	c := newCloud(t)
	c.Write(pools(1, 1), "")
	seen := map[string]bool{}
	c.Proxy.LoseAnswers(func(r faultproxy.Request) bool {
		first := r.IsWrite() && !seen[r.String()+r.Body]
		seen[r.String()+r.Body] = true
		return first
	})
	c.do("apply").Exits(0)
	c.has(cp1, "prod-web-1")

	// Someone takes the name between the plan and the order.
	c.Proxy.Reset()
	c.Write(pools(1, 2), "")
	c.Proxy.Before(faultproxy.On("POST", "/v1/servers"), func() { c.Project.AddServer("prod-web-2", "127.0.3.9", nil) })
	c.do("apply").Exits(1).Has("Server prod-web-2 failed NameTaken")
	testenv.Equal(t, "its labels", c.Project.Labels("prod-web-2"), nil)
}

func TestAnAddressThatWasUsedBefore(t *testing.T) {
	c := built(t, pools(1, 1))
	old := c.Host("prod-web-1")
	knownHosts := filepath.Join(c.Home, ".ssh", "known_hosts")
	known := knownhosts.Line([]string{"*"}, old.HostKey().PublicKey()) + "\n"
	testenv.Must(t, os.MkdirAll(filepath.Dir(knownHosts), 0o700))
	testenv.Must(t, os.WriteFile(knownHosts, []byte(known), 0o600))

	c.Project.DeleteServer("prod-web-1")
	c.do("apply").Exits(0)
	successor := c.Host("prod-web-1")
	testenv.Equal(t, "the address", successor.Public.String(), old.Public.String())
	testenv.Equal(t, "known_hosts", testenv.ReadFile(t, knownHosts), known)
	c.has(cp1, "prod-web-1")

	successor.Show(old.HostKey())
	c.refuses("apply --ssh-accept-new").Has("Host prod-web-1 failed HostKeyChanged")
	successor.Show(successor.BootKey())
	c.refuses("apply --ssh-accept-new").Has("Host prod-web-1 failed HostKeyChanged")
}

func TestSoldOutOrOverTheQuota(t *testing.T) {
	c := newCloud(t)
	const file = "controlPlanes: {serverType: cx23}, workers: [{name: big, count: 3, serverType: cx33}, {name: web, serverType: %s}]"
	c.Write(fmt.Sprintf(file, "cx23"), "")
	c.Project.RefuseOrders("cx33")
	c.do("apply").Exits(1).Says("no cx33 to spare in nbg1").Has("Host prod-web-1 done")
	testenv.Equal(t, "orders", len(c.orders()), 3)

	c.Project.RefuseOrders("")
	c.Project.SetServerLimit(len(c.Project.Servers()) + 3)
	c.Proxy.Reset()
	c.do("apply").Exits(0)
	testenv.Equal(t, "orders", len(c.orders()), 3)

	c.Write(fmt.Sprintf(file, "cx33"), "")
	c.Proxy.Reset()
	c.do("apply --delete-servers").Exits(1).Says("server_limit").Has("Server prod-web-2 failed QuotaExceeded")
	testenv.Equal(t, "orders", len(c.orders()), 1)
	c.has("prod-big-1", "prod-big-2", "prod-big-3", cp1, "prod-web-1")
}

func TestThePrivateInterfaceNeverComes(t *testing.T) {
	c := newCloud(t)
	c.Write(pools(1, 1), "")
	c.BreakInterface("prod-web-1")
	output := c.do("apply").Exits(1).Has("Server prod-web-1 failed NoAddress", "Host "+cp1+" done")
	output.Says("its private address " + c.Host("prod-web-1").Private.String())
	testenv.Equal(t, "its Node exists", c.Find(testenv.Node("prod-web-1", "")) != nil, false)

	c.BreakInterface("")
	c.do("apply").Exits(0)
	c.has(cp1, "prod-web-1")
}

func TestActionsThatFail(t *testing.T) {
	c := newCloud(t)
	c.Write(pools(1, 0), "")
	c.Project.FailNext("create_server")
	c.do("apply").Exits(1).Has("Server " + cp1 + " failed ActionFailed")

	// This leaves a server that is off, and billed.
	c.Project.FailNext("start_server")
	c.Project.FailNext("attach_to_network")
	c.do("apply").Exits(0)
	c.has(cp1)
}

func TestTheKeyIsThereAlready(t *testing.T) {
	c := newCloud(t)
	c.Project.AddSSHKey("laptop", sshd.PublicKey(t, c.Key)+" me@laptop")
	c.foreign = c.Project.Summary()
	c.Write(pools(1, 1), "cluster-autoscaler: {pools: [{name: small, serverType: cx23, location: nbg1, max: 2}]}")
	c.do("apply").Exits(0)
	key := c.Project.ID("ssh_keys laptop")
	testenv.Contains(t, c.orders()[1].Body, fmt.Sprintf(`"ssh_keys":[%d]`, key))
	autoscaler := c.Get(apiserver.Parse("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: cluster-autoscaler}}"))
	testenv.Contains(t, fmt.Sprint(autoscaler.Object), fmt.Sprintf("HCLOUD_SSH_KEY value:%d", key), "HCLOUD_FIREWALL value:prod", "HCLOUD_NETWORK value:prod")
	c.isSettled()
	c.Settled(c.Args("upgrade")...)
	c.Settled("addons", "install", "-f", c.File, "--manifests-from", c.Home)

	c.do("destroy").Exits(0)
	testenv.Equal(t, "the project", c.Project.Summary(), c.foreign)
}

func TestAnExistingNetworkIsUsedAndLeft(t *testing.T) {
	c := newCloud(t)
	c.Write("network: {existing: prod-2}, "+pools(1, 1), "")
	c.do("apply").Exits(0)
	testenv.Lacks(t, strings.Join(c.own(), " "), "networks")
	c.isSettled()

	c.Write(pools(1, 1), "")
	c.refuses("apply", "a Node cannot change its address")
	c.do("destroy --delete-data").Exits(0)
	testenv.Equal(t, "the project", c.Project.Summary(), c.foreign)
}
