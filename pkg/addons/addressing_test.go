package addons_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

const (
	flannelPods = "apps/v1 DaemonSet kube-system/kube-flannel-ds"
	calicoPods  = "apps/v1 DaemonSet kube-system/calico-node"
	withNetwork = "--set=hcloud-ccm.network=net$prod"
)

func (c *cluster) madeUpFlannel() []string {
	return c.release("flannel", "v9.0.0", workload("DaemonSet", "kube-system", "kube-flannel-ds", "kube-flannel", "")+
		`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-flannel-cfg}, data: {net-conf.json: "{}"}}`)
}

func (c *cluster) madeUpCalico() []string {
	return c.release("calico", "v9.0.0", workload("DaemonSet", "kube-system", "calico-node", "calico-node", ""))
}

// waitingServer is a server in the network, whose Node waits for the cloud controller. Its kubelet has that --node-ip, if any.
func (c *cluster) waitingServer(nodeIP string) {
	c.project.AddServer("w1", "192.0.2.1", nil)
	c.project.SetIPv6("w1", "2001:db8::/64")
	c.project.Attach("w1", "net$prod", "10.0.1.1")
	node := with(testenv.Node("w1", nodeIP), "spec.taints", "[{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]")
	if nodeIP == "" {
		node = apiserver.Without(node, "status.addresses")
	} else {
		node = with(node, "metadata.annotations", fmt.Sprintf("{alpha.kubernetes.io/provided-node-ip: %q}", nodeIP))
	}
	c.Create(node)
}

func TestTheCNIFindsTheRightInterface(t *testing.T) {
	for name, want := range map[string]struct {
		nodeIP          string
		ccm             []string
		flannel, calico string
	}{
		"private addresses":                  {"10.0.1.1", []string{withNetwork}, "[--iface=$(NODE_IP)]", "kubernetes-internal-ip"},
		"public addresses":                   {"192.0.2.1", nil, "[--iface=$(NODE_IP)]", "can-reach=172.31.1.1"},
		"no address until the controller is": {"", nil, "[]", "can-reach=172.31.1.1"},
		"addresses that are about to change": {"192.0.2.1", []string{withNetwork}, "[--iface-can-reach=10.0.0.1]", "can-reach=10.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.waitingServer(want.nodeIP)
			c.install("--wait=false", append(c.ccm(want.ccm...), c.madeUpFlannel()...)...).Exits(0)
			pod := testenv.As[appsv1.DaemonSet](t, c.Get(named(flannelPods))).Spec.Template.Spec
			testenv.Equal(t, "flannel's flags", fmt.Sprint(pod.Containers[0].Args), want.flannel)
			testenv.Equal(t, "a use of the Node's address", strings.Contains(c.text(flannelPods), "status.hostIP"), strings.Contains(want.flannel, "NODE_IP"))
			c.Settled(c.args("install --wait=false")...)

			c.Apply("addons", "uninstall", "flannel").Exits(0)
			c.install("--wait=false", c.madeUpCalico()...).Exits(0)
			testenv.Contains(t, c.text(calicoPods), fmt.Sprintf(`"IP_AUTODETECTION_METHOD","value":%q`, want.calico))
		})
	}
}

func TestAPrivateNodeNeedsTheNetwork(t *testing.T) {
	c := newCluster(t)
	c.waitingServer("10.0.1.1")
	c.refused(c.ccm(), "Node w1: hcloud-ccm knows server w1", "set hcloud-ccm.network to")
	c.install("--wait=false", c.ccm(withNetwork)...).Exits(0)
	testenv.Contains(t, c.text(ccm), `"maxSurge":0`)
}

func TestRoutesAreOffBesideAnOverlayUnlessTheyWereOn(t *testing.T) {
	const off = `"HCLOUD_NETWORK_ROUTES_ENABLED","value":"false"`
	t.Run("together", func(t *testing.T) {
		c := newCluster(t)
		c.install("", append(c.ccm(withNetwork), c.madeUpFlannel()...)...).Exits(0)
		testenv.Contains(t, c.text(ccm), off)
		c.Settled(c.args("install")...)
	})
	t.Run("the controller first", func(t *testing.T) {
		c := newCluster(t)
		c.install("", c.ccm(withNetwork)...).Exits(0)
		c.install("", c.madeUpFlannel()...).Exits(0)
		c.Settled(c.args("install")...)
		testenv.Lacks(t, c.text(ccm), off)
	})
}

func TestDualStackNodesAreInitialized(t *testing.T) {
	c := newCluster(t)
	c.PretendKubeadm("10.200.0.0/16,fd00:1::/56")
	c.waitingServer("10.0.1.1,2001:db8::1")
	c.refused(c.ccm(withNetwork), "cannot route the IPv6 range")
	c.install("--wait=false --set hcloud-ccm.routes=false", c.ccm(withNetwork)...).Exits(0)
	testenv.Contains(t, c.text(ccm), `"--cluster-cidr=10.200.0.0/16"`, `"HCLOUD_INSTANCES_ADDRESS_FAMILY","value":"dualstack"`)
	c.refused(c.madeUpFlannel(), "carry only IPv4")
}

func TestPoolsFollowTheCloudController(t *testing.T) {
	c := newCluster(t)
	pools := c.poolsAlone(strings.Replace(small, "max", "labels: {kubernetes.io/arch: amd64}, max", 1))
	c.refused(pools, "add hcloud-ccm to the add-ons")
	c.install("", slices.Concat(c.ccm(withNetwork), pools)...).Exits(0)
	testenv.Contains(t, c.text(autoscaler), `"HCLOUD_NETWORK","value":"net$$prod"`)
	testenv.Contains(t, c.secret("cluster-autoscaler-pools", "config"), "network=10.0.0.0/8", `"labels":{"kubernetes.io/arch":"amd64","kubernetes.io/os":"linux"}`)
	c.Settled(c.args("install cluster-autoscaler")...)
}

func TestAnOldAutoscalerHasRoomForEightPools(t *testing.T) {
	c := newCluster(t)
	var pools []string
	for i := range 8 {
		pools = append(pools, fmt.Sprintf("{name: p%d, serverType: cx23, location: nbg1, max: 1}", i))
	}
	c.install("", c.pools("version: v1.32.7, pools: ["+strings.Join(pools, ",")+"]")...).Exits(0)
	config, err := base64.StdEncoding.DecodeString(c.secret("cluster-autoscaler-pools", "config"))
	testenv.Must(t, err)
	testenv.Equal(t, "scripts that unpack themselves", strings.Count(string(config), "gzip -d"), 8)
	c.Settled(c.args("install")...)
}

func TestFlannelIsRefusedOnK3s(t *testing.T) {
	c := newCluster(t)
	c.Create(with(testenv.Node("k", "192.0.2.1"), "status.nodeInfo.kubeletVersion", "v1.34.3+k3s1"))
	c.refused(c.madeUpFlannel(), "bridge and portmap", "built into k3s")
}

func TestTheNetworkOfSomeoneElsesControllerIsFound(t *testing.T) {
	for name, container := range map[string]string{
		"a value":     "env: [{name: HCLOUD_NETWORK, value: net$prod}]",
		"a ConfigMap": "env: [{name: HCLOUD_NETWORK, valueFrom: {configMapKeyRef: {name: ccm, key: NETWORK}}}]",
		"envFrom":     "envFrom: [{configMapRef: {name: ccm}, prefix: HCLOUD_}]",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.waitingServer("192.0.2.1")
			c.theirs(ccmManifest(container) + "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: ccm}, data: {NETWORK: net$prod}}")
			c.install("--wait=false", c.madeUpFlannel()...).Exits(0)
			testenv.Contains(t, c.text(flannelPods), "--iface-can-reach=10.0.0.1")
		})
	}
}
