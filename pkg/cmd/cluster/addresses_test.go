package cluster_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

const (
	workload      = `{apiVersion: apps/v1, kind: %s, metadata: {namespace: kube-system, name: %s}, spec: {template: {spec: {containers: [{name: %s, image: a}]}}}}`
	flannelConfig = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-flannel-cfg}, data: {net-conf.json: "{}"}}`

	dualStack = "network: {podCIDR: '10.244.0.0/16,fd00:1::/56', serviceCIDR: '10.96.0.0/12,fd00:2::/112'"
	smallPool = "pools: [{name: small, serverType: cx23, location: nbg1, max: 5}]"
)

// onHetzner is a fresh host that is the server host1, with a public address of each family and one in the network prod.
type onHetzner struct {
	*testenv.Env
	project *fakehetzner.Project
	host    *sshd.Simulated
}

func newOnHetzner(t *testing.T, server string) *onHetzner {
	token := strings.Repeat("t", 64)
	h := &onHetzner{Env: suite.Offline(t)}
	h.Vars["HCLOUD_TOKEN"], h.project = token, h.Cloud.Project(token)
	h.project.AddNetwork("prod", "10.0.0.0/16", "10.0.1.0/24")
	h.project.AddNetwork("other", "10.1.0.0/16", "10.1.1.0/24")
	h.project.AddServer(server, "192.0.2.1", nil)
	h.project.SetIPv6(server, "2001:db8::/64")
	h.project.Attach(server, "prod", "10.0.1.1")
	h.host = sshd.Simulate(t, 1, sshd.Facts{
		"address": "eth0 192.0.2.1/32\neth0 2001:db8::1/64\neth0 2001:db8::7/64\nenp7s0 10.0.1.1/32",
		"route":   "4 default via 172.31.1.1 dev eth0\n6 default via fe80::1 dev eth0",
	})
	return h
}

// plan shows the plan for a new cluster on the host, with made-up releases of flannel and hcloud-ccm.
func (h *onHetzner) plan(settings, host, ccm, otherAddons string) testenv.Output {
	from := h.T.TempDir()
	release := func(text string) string {
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		testenv.Must(h.T, os.WriteFile(filepath.Join(from, hash), []byte(text), 0o600))
		return "version: v9.0.0, sha256: " + hash
	}
	addons := otherAddons
	if !strings.Contains(settings, "cni: none") {
		addons += "\n  flannel: {" + release(fmt.Sprintf(workload, "DaemonSet", "kube-flannel-ds", "kube-flannel")+"\n---\n"+flannelConfig) + "}"
	}
	if ccm != "absent" {
		const name = "hcloud-cloud-controller-manager"
		addons += "\n  hcloud-ccm: {" + release(fmt.Sprintf(workload, "Deployment", name, name)) + ", " + ccm + "}"
	}
	file := testenv.WriteFile(h.T, "cluster.yaml", fmt.Sprintf("name: prod\nkubernetesVersion: v1.34.3\n%s\nhosts: [{%s, %s}]\naddons:\n  %s\n",
		settings, controlPlane(h.host.Address), host, addons))
	return h.Run("cluster", "apply", "-f", file, "--ssh-accept-new", "--dry-run=client", "--manifests-from", from)
}

func TestUsualAddressesWork(t *testing.T) {
	for name, c := range map[string]struct{ server, settings, host, ccm, addons, want string }{
		"a network and no nodeIP":        {ccm: "network: prod", want: "endpoint 10.0.1.1:6443, as control-plane host1 at 10.0.1.1"},
		"a network and a private nodeIP": {ccm: "network: prod", host: "nodeIP: 10.0.1.1", want: "host1 at 10.0.1.1"},
		"no network":                     {want: "host1 at 192.0.2.1"},
		"public VXLAN":                   {want: "VXLAN has no authentication"},
		"dual stack":                     {settings: dualStack + "}", want: "host1 at 192.0.2.1,2001:db8::1"},
		"dual stack with the user's CNI": {settings: dualStack + ", cni: none}", ccm: "network: prod, routes: false", want: "host1 at 10.0.1.1,2001:db8::1"},
		"a dotted server name":           {server: "host1.example.com", want: "as control-plane host1.example.com at"},
		"a pool beside a network":        {ccm: "network: prod", addons: "cluster-autoscaler: {publicIPv4: false, " + smallPool + "}", want: "cluster-autoscaler"},
		"an ignored host":                {ccm: "ignoreNodes: [own]", host: "name: own, nodeIP: 10.0.1.1", want: "own at 10.0.1.1"},
	} {
		t.Run(name, func(t *testing.T) {
			newOnHetzner(t, cmp.Or(c.server, "host1")).plan(c.settings, c.host, c.ccm, c.addons).Exits(0).Says(c.want)
		})
	}
}

func TestAddressesThatCannotWorkAreRefusedWithTheSetting(t *testing.T) {
	const ipv6First = "network: {podCIDR: 'fd00:1::/56,10.244.0.0/16', serviceCIDR: 'fd00:2::/112,10.96.0.0/12'}"
	for name, c := range map[string]struct{ server, settings, host, ccm, addons, want string }{
		"a private nodeIP and no network": {host: "nodeIP: 10.0.1.1", want: "set hcloud-ccm.network to 1001"},
		"a public nodeIP and a network":   {ccm: "network: prod", host: "nodeIP: 192.0.2.1", want: "leave out its nodeIP, or set it to 10.0.1.1"},
		"a server outside the network":    {ccm: "network: other", want: "hcloud server attach-to-network host1 --network 1002"},
		"another name":                    {host: "name: cp1", want: "hcloud server update 1003 --name cp1"},
		"a server name in upper case":     {server: "Host1", want: "in lower case"},
		"another IPv6 address":            {settings: dualStack + "}", host: "nodeIP: '192.0.2.1,2001:db8::7'", want: "by 192.0.2.1 and 2001:db8::1"},
		"IPv6 first":                      {settings: ipv6First, ccm: "absent", want: "put the IPv4 range first"},
		"IPv6 pods in a network":          {settings: dualStack + "}", ccm: "network: prod", want: "carry only IPv4"},
		"IPv6 routes":                     {settings: dualStack + ", cni: none}", ccm: "network: prod", want: "set hcloud-ccm.routes to false"},
		"private balancers":               {ccm: "loadBalancers: {usePrivateIP: true}", want: "set hcloud-ccm.network, or leave out"},
		"a pool with no controller":       {ccm: "absent", addons: "cluster-autoscaler: {" + smallPool + "}", want: "add hcloud-ccm to the add-ons"},
		"a private pool":                  {addons: "cluster-autoscaler: {network: prod, " + smallPool + "}", want: "to the same network"},
		"a pool in another network":       {ccm: "network: prod", addons: "cluster-autoscaler: {network: other, " + smallPool + "}", want: "to the same network"},
		"a pool with no address":          {addons: "cluster-autoscaler: {publicIPv4: false, " + smallPool + "}", want: "no IPv4 address"},
		"a pool in another zone": {
			ccm: "network: prod", addons: "cluster-autoscaler: {pools: [{name: us, serverType: cpx11, location: ash, max: 1}]}", want: "choose a location in eu-central",
		},
	} {
		t.Run(name, func(t *testing.T) {
			output := newOnHetzner(t, cmp.Or(c.server, "host1")).plan(c.settings, c.host, c.ccm, c.addons).Exits(1).Says(c.want)
			testenv.Lacks(t, output.Stdout, "initialized")
		})
	}
}

func TestAHostThatIsNoServerIsRefusedBeforeTheClusterIsBuilt(t *testing.T) {
	h := newOnHetzner(t, "host1")
	h.project.DeleteServer("host1")
	h.plan("", "", "", "").Exits(1).Says("no server of the Hetzner project is called host1", "hcloud-ccm.ignoreNodes")
	h.plan("", "", "env: {ROBOT_ENABLED: 'true'}", "").Exits(0)
}
