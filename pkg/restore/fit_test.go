package restore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

const oldEndpoint = "api.example.com:6443"

// oldData is a cluster with a pod on each Node, and one of kube-proxy's on w1.
type oldData struct {
	*testenv.Env
	client *kube.Client
}

func pod(namespace, name, nodeName, image string) *apiserver.Object {
	return apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s}, spec: {nodeName: %q, containers: [{name: a, image: %q}]}}`, namespace, name, nodeName, image)
}

func newOldData(t *testing.T) oldData {
	e := suite.New(t)
	e.PretendKubeadm("10.244.0.0/16")
	for _, namespace := range []string{"default", "kube-system"} {
		e.Ensure(apiserver.Parse(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: default}}`, namespace))
	}
	for i, name := range []string{"cp1", "cp2", "cp3", "pool", "w1", "w2"} {
		n := testenv.Node(name, fmt.Sprint("10.0.0.", i+1))
		if strings.HasPrefix(name, "cp") {
			n.SetLabels(map[string]string{node.ControlPlaneRole: ""})
		}
		e.Create(n)
		e.Ensure(pod("default", "on-"+name, name, "app"))
	}
	e.Ensure(apiserver.Parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: proxy,
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, uid: a, controller: true}]}, spec: {nodeName: w1, containers: [{name: a, image: a}]}}`))
	client, err := kube.Connect(t.Context(), e.Config, func(string) {})
	testenv.Must(t, err)
	return oldData{e, client}
}

// fit has cp1, cp2 and w1 survive, and a new host take the name w2. It runs twice, as after a kill.
func (d oldData) fit(endpoint string, isolated bool) {
	f := restore.Fitting{
		Cluster:  kubeadm.Cluster{Name: "prod", Version: "v1.34.3", Endpoint: endpoint, Restored: "now"},
		Isolated: isolated,
		Machines: map[string]restore.Machine{"cp1": {ID: "cp1"}, "cp2": {ID: "cp2", Rejoins: true}, "w1": {ID: "w1"}},
		NewNames: []string{"w2"},
	}
	if isolated {
		f.Machines = nil
	}
	for range 2 {
		testenv.Must(d.T, f.Apply(d.T.Context(), d.client))
	}
}

func (d oldData) names(kind string) (names []string) {
	for _, object := range d.All(corev1.SchemeGroupVersion.WithKind(kind)) {
		names = append(names, object.GetName())
	}
	return slices.Sorted(slices.Values(names))
}

func TestOnlyNodesThatCanComeBackStay(t *testing.T) {
	d := newOldData(t)
	d.fit(oldEndpoint, false)
	testenv.Equal(t, "the Nodes", d.names("Node"), []string{"cp1", "cp2", "pool", "w1"})
	testenv.Equal(t, "the pods", d.names("Pod"), []string{"on-cp1", "on-cp2", "on-pool", "on-w1"})
	nodes, err := node.ReadAll(t.Context(), d.client)
	testenv.Must(t, err)
	testenv.Equal(t, "cp1 is not ready", node.NotReady(nodes.Named("cp1")), "")
	testenv.Contains(t, node.NotReady(nodes.Named("cp2")), "kubelet is stopped")
}

func TestANewEndpointIsStoredAndOtherSettingsStay(t *testing.T) {
	d := newOldData(t)
	d.fit("10.1.1.1:6443", false)
	testenv.Equal(t, "the Nodes", d.names("Node"), []string{"cp1", "cp2", "w1"})
	cluster, stored, err := record.ReadCluster(t.Context(), d.client)
	testenv.Must(t, err)
	testenv.Equal(t, "the endpoints that a kubeconfig must leave", stored.FormerEndpoints, []string{oldEndpoint})
	testenv.Equal(t, "the cluster", []string{cluster.Endpoint, cluster.Config.ControlPlaneEndpoint, cluster.Restored}, []string{"10.1.1.1:6443", "10.1.1.1:6443", "now"})
	testenv.Equal(t, "the user's arguments", fmt.Sprint(cluster.Config.APIServer.ExtraArgs), "[{old map}]")
}

func TestADrillRefusesTheCloudsControllers(t *testing.T) {
	d := newOldData(t)
	d.fit(oldEndpoint, true)
	testenv.Equal(t, "the Nodes and pods", slices.Concat(d.names("Node"), d.names("Pod")), nil)
	create := func(image string) error {
		_, err := d.client.Pods().DryRun().Create(t.Context(), pod("default", "new", "", image))
		return err
	}
	for _, image := range []string{"hetznercloud/hcloud-cloud-controller-manager:v1", "mirror.example.com/hcloud-csi-driver:v2", "autoscaling/cluster-autoscaler:v1"} {
		d.Eventually(image+" is refused", func() bool { return strings.Contains(fmt.Sprint(create(image)), "this cluster is a drill") })
	}
	testenv.Must(t, create("app"))

	d.fit(oldEndpoint, false)
	testenv.Equal(t, "the policies after a real restore", d.All(admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy")), nil)
}
