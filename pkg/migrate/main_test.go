package migrate_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

const (
	hold   = "machine-controller.kubermatic.io/initializers"
	bypass = "kubermatic.io/bypass-no-spec-mutation-requirement"

	legacyCloud   = "spec.providerConfig.cloudProviderSpec"
	oldCloud      = "spec.template.spec.providerConfig.value.cloudProviderSpec"
	templateCloud = "spec.template.spec.providerSpec.value.cloudProviderSpec"
)

type object = apiserver.Object

// cluster has machine-controller's current CRDs, no objects of theirs, and a Hetzner project.
type cluster struct {
	*testenv.Env
	project   *fakehetzner.Project
	addresses int
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := emptyCluster(t)
	if c.Find(mc.LegacyCRD()) != nil {
		c.Delete(mc.LegacyCRD())
		c.Eventually("the legacy CRD is gone", func() bool { return c.Find(mc.LegacyCRD()) == nil })
	}
	return c
}

// newLegacyCluster has the legacy CRD too, and a garbage collector that knows it.
func newLegacyCluster(t *testing.T) *cluster {
	t.Helper()
	c := emptyCluster(t)
	created, err := c.InstallCRD(t.Context(), mc.LegacyCRD())
	testenv.Must(t, err)
	if created {
		c.StopCollector()
	}
	c.NeedCollector()
	return c
}

func emptyCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Env: suite.New(t)}
	c.project = c.Cloud.Project(mc.Token)
	crds, err := mc.CRDs()
	testenv.Must(t, err)
	for _, crd := range crds {
		_, err := c.InstallCRD(t.Context(), crd)
		testenv.Must(t, err)
	}
	for _, kind := range []schema.GroupVersionKind{
		{Version: "v1", Kind: "Node"}, mc.LegacyKind(), mc.Kind("Machine"), mc.Kind("MachineSet"), mc.Kind("MachineDeployment"),
		{Version: "v1", Kind: "Endpoints"}, {Group: "apps", Version: "v1", Kind: "Deployment"},
	} {
		testenv.Must(t, c.Purge(t.Context(), kind))
	}
	c.Delete(testenv.Lease())
	c.Delete(controllerLease(""))
	c.Ensure(mc.TokenSecret())
	c.Ensure(apiserver.Parse(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}`))
	return c
}

func controllerLease(spec string) *object {
	return apiserver.Parse(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: machine-controller}, spec: {%s}}`, spec)
}

// provision creates a legacy Machine with its Node and its server, which has no UID label.
func (c *cluster) provision(legacy *object) (created, node *object) {
	c.T.Helper()
	c.addresses++
	address := fmt.Sprintf("192.0.2.%d", c.addresses)
	c.project.AddServer(legacy.GetName(), address, map[string]string{"team": "db"})
	return c.Create(legacy), c.Create(mc.Node(legacy, address))
}

// deploy creates a deployment and its one set.
func (c *cluster) deploy(deployment *object) (created, set *object) {
	c.T.Helper()
	return c.Create(deployment), c.Create(mc.Set(deployment, "1"))
}

// running gives a Machine a Node.
func running(machine *object) *object {
	return apiserver.With(machine, "status", "{nodeRef: {name: "+machine.GetName()+"}}")
}

// withWebhook installs machine-controller's webhook until remove is called or the test ends.
func (c *cluster) withWebhook(webhook mc.Webhook) (remove func()) {
	c.T.Helper()
	stop, err := webhook.Install(c.T.Context(), c.Server)
	testenv.Must(c.T, err)
	remove = sync.OnceFunc(func() { testenv.Must(c.T, stop()) })
	c.T.Cleanup(remove)
	return remove
}

// withController starts the stand-in, and returns once it has seen everything.
func (c *cluster) withController(controller mc.Controller) {
	c.T.Helper()
	c.T.Cleanup(controller.Start(c.T.Context(), c.Server))
	c.awaitController()
}

func (c *cluster) awaitController() {
	c.T.Helper()
	c.Eventually("the controller has seen everything", func() bool {
		for _, o := range append(c.All(mc.Kind("MachineDeployment")), c.All(mc.Kind("MachineSet"))...) {
			if apiserver.Field(&o, "status.observedGeneration") != o.GetGeneration() {
				return false
			}
		}
		return true
	})
}

func (c *cluster) setsOf(deployment *object) []object {
	return c.All(mc.Kind("MachineSet"), client.InNamespace(deployment.GetNamespace()), client.MatchingLabels{"pool": deployment.GetName()})
}

// notRolled fails the test unless the deployment runs again, with no marks, on the same set as before.
func (c *cluster) notRolled(deployment, set *object, sets int) {
	c.T.Helper()
	deployment = c.Get(deployment)
	testenv.Equal(c.T, "sets", len(c.setsOf(deployment)), sets)
	testenv.Equal(c.T, "paused", apiserver.Field(deployment, "spec.paused"), nil)
	testenv.Equal(c.T, "labels", deployment.GetLabels(), nil)
	testenv.Equal(c.T, "the set's spec", apiserver.Field(c.Get(set), "spec.template.spec"), apiserver.Field(deployment, "spec.template.spec"))
	if current := mc.CurrentSet(deployment, c.setsOf(deployment)); current == nil || current.GetUID() != set.GetUID() {
		c.T.Errorf("the current set is %v, want %s", current, set.GetName())
	}
}

// moved fails the test unless the Machine is released, with its server and Node, and returns it.
func (c *cluster) moved(legacy *object) *object {
	c.T.Helper()
	successor := c.Get(mc.Machine(legacy.GetName()))
	testenv.Equal(c.T, "hold", successor.GetAnnotations()[hold], "")
	testenv.Equal(c.T, "server labels", c.project.Labels(legacy.GetName()), map[string]string{"team": "db", "machine-uid": string(successor.GetUID())})
	testenv.Equal(c.T, "the Node's owner", c.Get(mc.Node(legacy, "")).GetLabels()["machine-controller/owned-by"], string(successor.GetUID()))
	c.Eventually("the legacy Machine is gone", func() bool { return c.Find(legacy) == nil })
	return successor
}

// leftAlone fails the test if the legacy Machine changed or has a successor.
func (c *cluster) leftAlone(legacy *object) {
	c.T.Helper()
	c.Untouched(legacy)
	if c.Find(mc.Machine(legacy.GetName())) != nil {
		c.T.Errorf("Machine %s was created", legacy.GetName())
	}
}

func (c *cluster) backups() []string {
	files, err := filepath.Glob(filepath.Join(c.Home, "*.yaml"))
	testenv.Must(c.T, err)
	return files
}

// migrate leaves the legacy CRD, which is slow to put back.
func (c *cluster) migrate(args ...string) testenv.Output {
	return c.Apply(append([]string{"migrate", "-n", "kube-system"}, args...)...)
}
