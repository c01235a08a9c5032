package infra_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/simcloud"
)

// These tests run the plugin against the fake API and simulated servers. e2e/hosts does so on real ones.

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

const (
	cp1 = "prod-control-plane-1"
	cp2 = "prod-control-plane-2"
	cp3 = "prod-control-plane-3"
)

// pools returns a hetzner section with so many control planes, and so many workers in the pool web.
func pools(controlPlanes, workers int) string {
	return fmt.Sprintf("controlPlanes: {count: %d, serverType: cx23}, workers: [{name: web, count: %d, serverType: cx23}]", controlPlanes, workers)
}

// cloud is a project that the cluster prod shares with others, whose names start like its own.
type cloud struct {
	*simcloud.Cloud
	foreign []string
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{Cloud: simcloud.New(suite.New(t))}
	c.Project.AddServer("prod-db", "127.0.3.1", nil)
	c.Project.AddServer("prod-2-web-1", "127.0.3.2", map[string]string{"kubectl-machines.dev/cluster": "prod-2", "kubectl-machines.dev/pool": "web"})
	c.Project.AddServer("prod-2-small-7f3a", "127.0.3.3", map[string]string{"hcloud/node-group": "prod-2-small"})
	c.Project.AddPlacementGroup("prod-empty")
	c.Project.AddNetwork("prod-2", "10.0.0.0/16", "10.0.0.0/24")
	c.Project.AddFirewall("prod-2")
	c.Project.AddBalancer("theirs", "prod-2", map[string]string{"hcloud-ccm/service-uid": "of-another-cluster"})
	c.Project.AddVolume("theirs", 10, map[string]string{"managed-by": "csi-driver"})
	c.foreign = c.Project.Summary()
	return c
}

// built returns a cloud whose cluster runs.
func built(t *testing.T, hetzner string) *cloud {
	c := newCloud(t)
	c.Write(hetzner, "")
	c.do("apply").Exits(0)
	c.Proxy.Reset()
	return c
}

// do runs a cluster command, and fails the test if that writes to anything foreign.
func (c *cloud) do(line string) testenv.Output {
	c.T.Helper()
	output := c.Apply(c.Args(line)...)
	c.Project.Settle()
	for _, foreign := range c.foreign {
		id := fmt.Sprint(c.Project.ID(foreign))
		for _, write := range c.Proxy.Writes() {
			if slices.Contains(strings.Split(write.Path, "/"), id) {
				c.T.Errorf("%s is for the foreign %s", write, foreign)
			}
		}
	}
	return output
}

// refuses fails the test unless the command ends with the causes, and writes nothing to the cloud.
func (c *cloud) refuses(line string, causes ...string) testenv.Output {
	c.T.Helper()
	c.Proxy.Reset()
	output := c.do(line).Exits(1).Says(causes...)
	testenv.Equal(c.T, "writes", c.Proxy.Writes(), nil)
	return output
}

func (c *cloud) isSettled() {
	c.T.Helper()
	c.Proxy.Reset()
	c.do("apply").Exits(0).Says("Looking at")
	testenv.Equal(c.T, "writes", c.Proxy.Writes(), nil)
	c.Run(c.Args("status")...).Exits(0)
}

// own returns what the project has besides the foreign resources. The SSH key's name loses its hash.
func (c *cloud) own() (lines []string) {
	for _, line := range c.Project.Summary() {
		if strings.HasPrefix(line, "ssh_keys prod-") {
			line = "ssh_keys prod"
		}
		if !slices.Contains(c.foreign, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// has fails the test unless the project, the Nodes, etcd and the load balancer all have exactly these servers.
func (c *cloud) has(servers ...string) {
	c.T.Helper()
	want := []string{"firewalls prod", "load_balancers prod-api", "networks prod", "ssh_keys prod"}
	var controlPlanes, nodes []string
	for _, name := range servers {
		pool := name[:strings.LastIndex(name, "-")]
		want = append(want, "servers "+name, "placement_groups "+pool+"-1")
		if pool == "prod-control-plane" {
			controlPlanes = append(controlPlanes, name)
		}
		testenv.Equal(c.T, "the provider ID of "+name, c.node(name).Spec.ProviderID, fmt.Sprint("hcloud://", c.Project.ID("servers "+name)))
	}
	for _, node := range c.All(corev1.SchemeGroupVersion.WithKind("Node")) {
		nodes = append(nodes, node.GetName())
	}
	testenv.Equal(c.T, "the project", c.own(), slices.Compact(testenv.Sorted(want)))
	testenv.Equal(c.T, "the Nodes", nodes, servers)
	testenv.Equal(c.T, "etcd's members", c.Members(), controlPlanes)
	testenv.Equal(c.T, "the targets", c.Project.Targets("prod-api"), controlPlanes)
	testenv.Equal(c.T, "runs of kubeadm init", c.Inits(), 1)
}

func (c *cloud) node(name string) *corev1.Node {
	return testenv.As[corev1.Node](c.T, c.Get(testenv.Node(name, "")))
}

func (c *cloud) orders() []faultproxy.Request {
	return c.Proxy.Requests(faultproxy.On("POST", "/v1/servers"))
}

// addVolume stores a PersistentVolume with the given spec, which a claim of the same name has.
func (c *cloud) addVolume(name, spec string) {
	c.Create(apiserver.Parse(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], claimRef: {namespace: shop, name: %[1]s}, %s}}`, name, spec))
}

func onNodes(key, value string) string {
	return fmt.Sprintf("nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}", key, value)
}

func inHetzner(id int64) string {
	return fmt.Sprintf(`csi: {driver: csi.hetzner.cloud, volumeHandle: "%d"}`, id)
}
