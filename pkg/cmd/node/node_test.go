package node_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

var (
	suite testenv.Suite
	with  = apiserver.With
)

func TestMain(m *testing.M) { suite.Main(m) }

func record(text string) *apiserver.Object {
	return apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kubectl-machines-cluster}, data: {cluster.json: %q}}`, text)
}

// newCluster has one control plane. No test here lets the plugin dial a Node's address.
func newCluster(t *testing.T) *testenv.Env {
	e := suite.New(t)
	e.PretendKubeadm("10.244.0.0/16")
	e.Delete(record(""))
	e.Create(with(testenv.Node("cp", "192.0.2.100"), "metadata.labels", `{node-role.kubernetes.io/control-plane: ""}`))
	return e
}

func TestTaintsGoToExactlyOneNode(t *testing.T) {
	e := newCluster(t)
	one, ten := e.Create(testenv.Node("node1", "192.0.2.1")), e.Create(testenv.Node("node10", "192.0.2.10"))
	taints := func() string { return fmt.Sprint(apiserver.Field(e.Get(one), "spec.taints")) }
	e.Proxy.Before(faultproxy.On(http.MethodPatch, "/node1"), func() { e.Merge(one, "spec: {taints: [{key: theirs, effect: NoSchedule}]}") })
	e.Apply("node", "taint", "192.0.2.1", "gpu=true:noschedule", "gpu:NoExecute", "--as="+e.DocumentedUser("node")).Exits(0).Says("NoExecute evicts")
	testenv.Equal(t, "taints", taints(), "[map[effect:NoSchedule key:theirs] map[effect:NoSchedule key:gpu value:true] map[effect:NoExecute key:gpu]]")
	e.Settled("node", "taint", "NODE1", "gpu=true:NoSchedule", "absent:NoSchedule-")
	e.Apply("node", "taint", "node1", "gpu-").Exits(0)
	testenv.Equal(t, "taints", taints(), "[map[effect:NoSchedule key:theirs]]")
	e.Apply("node", "taint", "node", "a:NoSchedule").Exits(1).Says(`no Node has the name or address "node"`)
	e.Apply("node", "taint", "node1", "a=b").Exits(1).Says("KEY[=VALUE]:EFFECT")
	e.Untouched(ten)
}

func TestAHostNeverTakesOverAnothersNode(t *testing.T) {
	e := newCluster(t)
	add := func(hosts ...*sshd.Simulated) testenv.Output {
		args := []string{"node", "add", "--ssh-accept-new", "--dry-run=client"}
		for _, h := range hosts {
			args = append(args, h.Address)
		}
		return e.Apply(args...)
	}
	first, second := sshd.Simulate(t, 1, sshd.Facts{"hostname": "raspberrypi"}), sshd.Simulate(t, 2, sshd.Facts{"hostname": "raspberrypi"})
	add(first, second).Exits(1).Says(first.Address+" and "+second.Address, "node set-hostname").Has("Host "+first.Address+" failed Duplicate", "Host "+second.Address+" failed Duplicate")

	// Even a copy of its image, while it is off.
	e.Create(with(with(testenv.Node("raspberrypi", "192.0.2.1"), "status.conditions", "[]"), "status.nodeInfo.machineID", fmt.Sprintf("'%032x'", 2)))
	add(second).Exits(1).Has("Host " + second.Address + " failed NameTaken")
	testenv.Contains(t, add(first).Exits(0).Stdout, "delete its old Node")
}

// The record is as the first release writes it.
func TestTheRecordStandsInForTheFile(t *testing.T) {
	e := newCluster(t)
	h := sshd.Simulate(t, 1, sshd.Facts{"kubeadm": ""})
	stored := e.Create(record(fmt.Sprintf(`{"format":1,"name":"prod","packages":"preinstalled","externalCloud":true,"hosts":{"w":{"address":%q,"user":"admin","identityFile":"/not/here"}},"removed":["old"]}`, h.Address)))
	e.Create(testenv.Node("w", "192.0.2.9"))
	e.Apply("node", "add", h.Address, "--ssh-accept-new").Exits(1).Says("preinstalled")
	e.Apply("node", "add", h.Address, "--packages=install", "--dry-run=client").Exits(0)
	e.Apply("node", "remove", "w").Exits(1).Has("Node w failed OtherHost")
	e.Settled("node", "remove", "old")
	userData := func() string { return e.Run("node", "cloud-init", "--dry-run=client").Exits(0).Stdout }
	testenv.Lacks(t, userData(), "value: external") // No Node bears the record out.
	e.Merge(testenv.Node("cp", ""), "metadata: {annotations: {alpha.kubernetes.io/provided-node-ip: 192.0.2.100}}")
	testenv.Contains(t, userData(), "repository=''", "value: external", `"cluster":"prod"`)
	testenv.Equal(t, "changes", h.Changes.Load(), 0)

	e.Merge(stored, `data: {cluster.json: '{"format":2}'}`)
	e.Apply("node", "add", h.Address).Exits(1).Says("later release")
}

func TestImagesThatAreThereAreSkipped(t *testing.T) {
	e := newCluster(t)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	files, index := tar.NewWriter(zipper), `[{"Config": "blobs/sha256/abc", "RepoTags": ["busybox:1"]}]`
	testenv.Must(t, files.WriteHeader(&tar.Header{Name: "./manifest.json", Size: int64(len(index))}))
	_, _ = files.Write([]byte(index))
	testenv.Must(t, files.Close())
	testenv.Must(t, zipper.Close())
	archive := testenv.WriteFile(t, "a[1].tgz", packed.String())
	for images, missing := range map[string]bool{"": true, "docker.io/library/busybox:1 sha256:old": true, "docker.io/library/busybox:1 sha256:m\nsha256:abc sha256:m": false} {
		output := e.Apply("node", "add", sshd.Simulate(t, 1, sshd.Facts{"image": images}).Address, "--ssh-accept-new", "--dry-run=client", "--images", archive).Exits(0)
		testenv.Equal(t, "an import with "+images, strings.Contains(output.Stdout, "import a[1].tgz"), missing)
	}
	e.Apply("node", "add", e.FreeAddress(), "--images", testenv.WriteFile(t, "a.tar", "text")).Exits(1).Says("docker save")
}

func TestRemovalIsRefusedWithTheRightWay(t *testing.T) {
	e := newCluster(t)
	e.Create(with(testenv.Node("owned", "192.0.2.1"), "metadata.labels", "{machine-controller/owned-by: abc}"))
	e.Create(with(testenv.Node("pooled", "192.0.2.2"), "metadata.labels", "{hcloud/node-group: prod-small}"))
	e.Create(testenv.Node("busy", "192.0.2.3"))
	e.Ensure(apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: alone}, spec: {nodeName: busy, containers: [{name: a, image: a}]}}`))
	e.Proxy.Reset()
	e.Apply("node", "remove", "--unreachable", "owned", "pooled", "busy", "cp", "node").Exits(1).Says("MachineDeployment", "default/alone", "--force").
		Has("Node owned failed OwnedByMachine", "Node pooled failed OwnedByAutoscaler", "Node busy failed DrainRefused", "Node cp failed LastControlPlane", "Node node failed NotFound")
	testenv.Equal(t, "writes", e.Proxy.Writes(), nil)
}

func TestABlockedDrainLeavesTheNodeSchedulable(t *testing.T) {
	e := newCluster(t)
	n := e.Create(testenv.Node("guarded", "192.0.2.1"))
	pod := e.Create(apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: db, labels: {app: db}}, spec: {nodeName: guarded, containers: [{name: a, image: a}]}}`))
	testenv.Must(t, e.Client.Status().Update(t.Context(), with(pod, "status.phase", "Running")))
	budget := e.Create(apiserver.Parse(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: default, name: strict}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}`))
	testenv.Must(t, e.Client.Status().Update(t.Context(), with(budget, "status", "{observedGeneration: 1, desiredHealthy: 1, currentHealthy: 0, expectedPods: 1, disruptionsAllowed: 0}")))
	remove := []string{"node", "remove", "guarded", "--unreachable", "--force", "--timeout=2s", "--as=" + e.DocumentedUser("node")}
	for _, cordoned := range []bool{false, true} {
		e.Merge(n, fmt.Sprintf("spec: {unschedulable: %t}", cordoned))
		e.Apply(remove...).Exits(1).Has("Node guarded failed DrainBlocked").Says("PodDisruptionBudget strict", "pod default/db")
		testenv.Equal(t, "cordoned", testenv.As[corev1.Node](t, e.Get(n)).Spec.Unschedulable, cordoned)
	}
	e.Apply(append(remove, "--disable-eviction", "--grace-period=0", "--timeout=1m")...).Exits(0)
}

func TestAKilledRemovalIsFinished(t *testing.T) {
	e := newCluster(t)
	for n, killed := 1, true; killed; n++ {
		e.Delete(record(""))
		gone := e.Create(testenv.Node("gone", "192.0.2.1"))
		killed = e.KillAfter(n, "node", "remove", "gone", "--unreachable")
		e.Apply("node", "remove", "gone", "--unreachable").Exits(0)
		e.Settled("node", "remove", "gone")
		testenv.Equal(t, "the Node", e.Find(gone), nil)
	}
}

func TestCloudInit(t *testing.T) {
	e := newCluster(t)
	e.Proxy.Reset()
	e.Run("node", "cloud-init", "--label", "node-role.kubernetes.io/worker=").Exits(1).Says("may not give itself")
	e.Run("node", "cloud-init", "--taint", "a").Exits(1).Says("EFFECT")
	e.Run("node", "cloud-init", "--dry-run=client").Exits(0)
	testenv.Equal(t, "writes", e.Proxy.Writes(), nil)

	output := e.Run("node", "cloud-init", "--label", "disk=ssd", "--taint", "gpu:NoSchedule").Exits(0)
	var secret corev1.Secret
	testenv.Must(t, json.Unmarshal([]byte(e.Proxy.Writes()[0].Body), &secret))
	testenv.Contains(t, output.Stdout, "#!/bin/sh\n", "disk=ssd", "key: gpu", "api.example.com:6443", "- sha256:", fmt.Sprintf("%s.%s", secret.Data["token-id"], secret.Data["token-secret"]))
	testenv.Lacks(t, output.Stderr, string(secret.Data["token-secret"]))
}

func TestAProxys404DoesNotGetADrainPastABudget(t *testing.T) {
	e := newCluster(t)
	e.Create(testenv.Node("busy", "192.0.2.1"))
	pod := temporary(e, apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: kept}, spec: {nodeName: busy, containers: [{name: a, image: a}]}}`))
	for _, misrouted := range []faultproxy.Match{faultproxy.On(http.MethodGet, "/api/v1"), faultproxy.On(http.MethodPost, "/eviction")} {
		e.Proxy.Reset()
		e.Proxy.Misroute(misrouted)
		e.Apply("node", "remove", "busy", "--unreachable", "--force", "--timeout=5s").Exits(1)
		e.Untouched(pod)
	}
}
