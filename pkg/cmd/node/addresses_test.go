package node_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

const uninitialized = "[{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]"

// temporary creates an object for the length of the test.
func temporary(e *testenv.Env, object *apiserver.Object) *apiserver.Object {
	e.Create(object)
	e.T.Cleanup(func() { _ = e.Client.Delete(context.Background(), object, client.GracePeriodSeconds(0)) })
	return object
}

// newHetznerCluster has someone else's cloud controller with a network, and a token for it.
func newHetznerCluster(t *testing.T) *testenv.Env {
	e := newCluster(t)
	token := strings.Repeat("t", 64)
	project := e.Cloud.Project(token)
	project.AddNetwork("prod", "10.0.0.0/16", "10.0.1.0/24")
	project.AddServer("w1", "192.0.2.1", nil)
	project.Attach("w1", "prod", "10.0.1.1")
	e.Merge(testenv.Node("cp", ""), "spec: {providerID: 'hcloud://1'}")
	temporary(e, apiserver.Parse(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hcloud}, stringData: {token: %s, network: prod}}`, token))
	temporary(e, apiserver.Parse(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: theirs}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: localhost/hcloud-cloud-controller-manager,
  env: [{name: HCLOUD_NETWORK, valueFrom: {secretKeyRef: {name: hcloud, key: network}}}]}]}}}}`))
	return e
}

func TestAServerJoinsAsTheCloudControllerKnowsIt(t *testing.T) {
	e := newHetznerCluster(t)
	h := sshd.Simulate(t, 1, sshd.Facts{"address": "eth0 192.0.2.1/32\nenp7s0 10.0.1.1/32"})
	add := func(flags ...string) testenv.Output {
		return e.Apply(append([]string{"node", "add", h.Address, "--ssh-accept-new", "--dry-run=client"}, flags...)...)
	}
	add("--as=" + e.DocumentedUser("node")).Exits(0).Says("as worker w1 at 10.0.1.1")
	e.Run("node", "cloud-init", "--dry-run=client", "--node-network=10.0.1.0/24").Exits(0)
	e.Run("node", "cloud-init", "--dry-run=client", "--node-network=10.9.0.0/16").Exits(1).Says("has no network with the range 10.9.0.0/16")

	e.Merge(apiserver.Parse(`{apiVersion: v1, kind: Secret, metadata: {namespace: kube-system, name: hcloud}}`), "stringData: {token: revoked}")
	add().Exits(1).Has("Host " + h.Address + " failed TokenRejected")
	add("--node-ip=10.0.1.1").Exits(0).Says("is not checked against the cloud controller")
}

// joinedHost returns a host that has joined as the Node, which it creates.
func joinedHost(e *testenv.Env, node *apiserver.Object, facts sshd.Facts) *sshd.Simulated {
	e.Create(with(node, "status.nodeInfo.machineID", fmt.Sprintf("'%032x'", 1)))
	facts["file"], facts["ca"] = "/etc/kubernetes/kubelet.conf", sshd.File(string(e.Config.CAData))
	return sshd.Simulate(e.T, 1, facts)
}

func TestAnAddSucceedsOnlyOnceTheNodeTakesPods(t *testing.T) {
	const noRoute = `[{type: Ready, status: "True"}, {type: NetworkUnavailable, status: "True", message: no route}]`
	for cause, node := range map[string]*apiserver.Object{
		"the cloud controller has not initialized it": with(testenv.Node("host1", "192.0.2.1"), "spec.taints", uninitialized),
		"its network is unavailable: no route":        with(testenv.Node("host1", "192.0.2.1"), "status.conditions", noRoute),
	} {
		t.Run(cause, func(t *testing.T) {
			e := newCluster(t)
			h := joinedHost(e, node, sshd.Facts{})
			e.Apply("node", "add", h.Address, "--ssh-accept-new", "--timeout=2s").Exits(1).Has("Node host1 failed NotReady").Says("host1: waiting: " + cause)
			testenv.Contains(t, e.Run("status").Exits(1).Stdout, cause)
		})
	}
}

func TestAnAddNamesTheImageThatHoldsTheNetworkBack(t *testing.T) {
	e := newCluster(t)
	h := joinedHost(e, testenv.Node("host1", "192.0.2.1"), sshd.Facts{})
	add := []string{"node", "add", h.Address, "--ssh-accept-new", "--timeout=2s"}
	pod := temporary(e, apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: cni,
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: cni, uid: a, controller: true}]},
  spec: {nodeName: host1, hostNetwork: true, priorityClassName: system-node-critical, containers: [{name: a, image: localhost/cni}]}}`))
	setState := func(state string) {
		status := "{phase: Running, containerStatuses: [{name: a, image: localhost/cni, " + state + "}]}"
		testenv.Must(t, e.Client.Status().Update(t.Context(), with(e.Get(pod), "status", status)))
	}
	setState(`state: {waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "localhost/cni"'}}`)
	e.Apply(add...).Exits(1).Says("pod kube-system/cni", "localhost/cni")
	setState("ready: true, state: {running: {startedAt: '2020-01-01T00:00:00Z'}}")
	e.Apply(add...).Exits(0)
}

func TestRepairsAreNamedInThePlan(t *testing.T) {
	e := newCluster(t)
	e.Create(record(`{"format":1,"name":"prod","externalCloud":true}`))
	h := joinedHost(e, with(testenv.Node("host1", "192.0.2.1"), "spec.taints", uninitialized), sshd.Facts{"repair": "verifier"})
	e.Apply("node", "add", h.Address, "--ssh-accept-new", "--dry-run=client").Exits(0).
		Says("so that images can be pulled, and restart containerd", "waits for a cloud controller that the cluster does not have")
}

func TestACloudControllerThatComesLaterIsNotWaitedFor(t *testing.T) {
	e := newCluster(t)
	e.Create(record(`{"format":1,"name":"prod","externalCloud":true}`))
	e.Merge(testenv.Node("cp", ""), "spec: {taints: "+uninitialized+"}")
	e.Apply("node", "add", sshd.Simulate(t, 2, nil).Address, "--ssh-accept-new", "--dry-run=client").Exits(0).Says("only once you have installed one")
	h := joinedHost(e, with(testenv.Node("host1", "192.0.2.1"), "spec.taints", uninitialized), sshd.Facts{})
	e.Apply("node", "add", h.Address, "--ssh-accept-new").Exits(0)
	testenv.Equal(t, "changes", h.Changes.Load(), 0)
}

func TestOnlyTheVolumeDriversSocketIsNoLocalData(t *testing.T) {
	e := newCluster(t)
	e.Create(testenv.Node("w", "192.0.2.1"))
	pod := func(name, container string) {
		temporary(e, apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: %s},
  spec: {nodeName: w, containers: [{name: %s, image: a}], volumes: [{name: socket-dir, emptyDir: {}}]}}`, name, container))
	}
	remove := []string{"node", "remove", "w", "--unreachable", "--force", "--dry-run=client"}
	pod("csi", "hcloud-csi-driver")
	e.Apply(remove...).Exits(0).Says("evict 1 pod")
	pod("cache", "redis")
	e.Apply(remove...).Exits(1).Has("Node w failed DrainRefused").Says("--delete-emptydir-data", "kube-system/cache")
	e.Apply(append(remove, "--delete-emptydir-data")...).Exits(0).Says("evict 2 pods")
}
