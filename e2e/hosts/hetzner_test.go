//go:build e2e

package hosts

import (
	"fmt"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// isInitialized checks that nodeN takes pods, and has what the CCM gives it.
func (u user) isInitialized(cloud *lab.Hetzner, n int) {
	u.T.Helper()
	node := fmt.Sprint("node", n)
	field := func(path string) string { return u.Kubectl("get node -o jsonpath={"+path+"}", node) }
	address := func(kind string) string { return field(`.status.addresses[?(@.type=="` + kind + `")].address`) }
	u.takePods(node)
	testenv.Equal(u.T, "the provider ID", field(".spec.providerID"), cloud.ProviderIDs[node])
	testenv.Equal(u.T, "the InternalIP", address("InternalIP"), lab.PrivateAddress(n))
	u.Until(node+" has its ExternalIP", func() bool { return address("ExternalIP") == lab.Address(n) })
}

func TestAClusterOnAHetznerNetwork(t *testing.T) {
	slow(t)
	apply := apply + useManifests(t)
	u := user{lab.HostsWithoutCNI(t, 3)}
	cloud := u.ServeHetzner(3)
	addons := fmt.Sprintf("addons: {hcloud-ccm: {network: %s, env: {HCLOUD_ENDPOINT: %q}}}", lab.Network, cloud.Endpoint)
	const first = "address: node1, roles: [control-plane]"
	firstToken := cloud.NewToken("first")

	u.Step("a host with no nodeIP gets its private address", func(*testing.T) {
		u.Vars["HCLOUD_TOKEN"] = firstToken
		u.WriteDefaultCluster(addons, first)
		u.Change(apply).Exits(0)
		u.useCluster()
		u.isInitialized(cloud, 1)
	})

	// The later Nodes show that the controller has the new token.
	u.Step("the token is rotated while the controller holds a port of the only Node", func(t *testing.T) {
		testenv.Contains(t, u.On("node1", "ss -tlnp sport = 8233"), "hcloud-ccm")
		u.Vars["HCLOUD_TOKEN"] = cloud.NewToken("second")
		u.Change("addons rotate-token").Exits(0)
		cloud.Revoke(firstToken)
	})

	u.Step("a host with a private nodeIP joins", func(*testing.T) {
		u.WriteDefaultCluster(addons, first, "address: node2, nodeIP: "+lab.PrivateAddress(2))
		u.Change(apply).Exits(0)
		u.isInitialized(cloud, 2)
		u.Settled(apply)
	})

	u.Step("node add fails while an image cannot be pulled, and names it", func(*testing.T) {
		u.On("node3", "cp /etc/hosts /tmp/hosts; sed -i '/ghcr.io/s/^[0-9.]*/127.0.0.1/' /etc/hosts")
		u.Change("node add node3 --timeout 45s").Exits(1).Says("ghcr.io/flannel-io/flannel-cni-plugin")
		u.On("node3", "cp /tmp/hosts /etc/hosts")
		u.Change("node add node3").Exits(0)
		u.isInitialized(cloud, 3)
	})

	u.Step("pod traffic uses the private interface", func(t *testing.T) {
		nodes := []string{"node1", "node2", "node3"}
		for _, node := range nodes {
			testenv.Contains(t, u.On(node, "ip -details link show flannel.1"), "dev eth1")
			u.On(node, "iptables -I INPUT -i eth0 -p udp --dport 8472 -j DROP")
		}
		u.carryTraffic(nodes...)
	})
}
