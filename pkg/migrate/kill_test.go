package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// oldFleet has one of everything, and checks the two invariants after every write.
func oldFleet(t *testing.T) (c *cluster, watch func()) {
	t.Helper()
	c = newLegacyCluster(t)
	c.provision(mc.LegacyMachine("legacy"))
	deployment, set := c.deploy(mc.Deployment("pool"))
	c.Create(apiserver.With(apiserver.With(mc.Set(deployment, "0"), "spec.replicas", "0"), "spec.template.spec.versions.kubelet", "1.33.4"))
	c.Create(mc.OwnedBy(mc.Machine("pool-1-x"), set))
	c.withWebhook(mc.Webhook{Retired: "cx11"})
	c.withController(mc.Controller{})
	return c, func() {
		c.Proxy.AfterWrite(func(after faultproxy.Request) {
			if m := c.Find(mc.Machine("legacy")); m != nil && m.GetAnnotations()[hold] == "" && c.project.Labels("legacy")["machine-uid"] != string(m.GetUID()) {
				t.Errorf("after %s the Machine is released with a stale tag", after)
			}
			if d := c.Get(deployment); apiserver.Field(d, "spec.paused") != true {
				testenv.Equal(t, fmt.Sprint("after ", after, " the unpaused template"),
					apiserver.Field(d, "spec.template.spec"), apiserver.Field(c.Get(set), "spec.template.spec"))
			}
		})
	}
}

// state describes the fleet with names in place of UIDs, so that two fleets can be compared.
func (c *cluster) state() string {
	var text strings.Builder
	var names []string
	for _, kind := range []schema.GroupVersionKind{mc.LegacyKind(), mc.Kind("Machine"), mc.Kind("MachineSet"), mc.Kind("MachineDeployment"), {Version: "v1", Kind: "Node"}} {
		for _, o := range c.All(kind) {
			names = append(names, string(o.GetUID()), kind.Kind+"/"+o.GetName())
			if legacyUID := o.GetAnnotations()["kubectl-machines.dev/legacy-uid"]; legacyUID != "" {
				names = append(names, legacyUID, "legacy")
			}
			for _, path := range []string{"metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "status.observedGeneration"} {
				apiserver.Without(&o, path)
			}
			encoded, err := yaml.Marshal(o.Object)
			testenv.Must(c.T, err)
			text.Write(encoded)
		}
	}
	fmt.Fprintln(&text, c.project.Labels("legacy"), c.Find(mc.LegacyCRD()) != nil)
	return strings.NewReplacer(names...).Replace(text.String())
}

// everyWrite runs a trial for the first, second and each later write, until one reports that nothing was killed.
func everyWrite(t *testing.T, least int, trial func(t *testing.T, n int) (killed bool)) {
	for n, killed := 1, true; killed; n++ {
		t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			killed = false
			if killed = trial(t, n); !killed && n <= least {
				t.Fatalf("the run made only %d writes", n-1)
			}
		})
	}
}

func TestKillAfterEveryWrite(t *testing.T) {
	args := []string{"migrate", "--server-type", "cx22=cx23"}
	var want string
	t.Run("undisturbed", func(t *testing.T) {
		c, watch := oldFleet(t)
		watch()
		c.Start(c.Command(append(args, "--yes")...))().Exits(0)
		want = c.state()
	})
	everyWrite(t, 13, func(t *testing.T, n int) bool {
		c, watch := oldFleet(t)
		watch()
		killed := c.KillAfter(n, args...)
		watch()
		c.Start(c.Command(append(args, "--yes")...))().Exits(0)
		c.Eventually("the CRD is gone", func() bool { return c.Find(mc.LegacyCRD()) == nil })
		testenv.Equal(t, "end state", c.state(), want)
		c.Settled(args...)
		return killed
	})
}

func TestTwoRunsAtOnceWithoutTheLease(t *testing.T) {
	c := newLegacyCluster(t)
	var fleet []*object
	for i := range 8 {
		legacy, _ := c.provision(mc.LegacyMachine(fmt.Sprint("m", i)))
		fleet = append(fleet, legacy)
	}
	c.Proxy.Fail(faultproxy.On("POST", "/leases"), 403)

	first, second := c.Start(c.Command("migrate", "-n", "kube-system", "--yes")), c.Start(c.Command("migrate", "-n", "kube-system", "--yes"))

	testenv.Contains(t, first().Exits(0).Stderr+second().Exits(0).Stderr, "may not take the Lease")
	for _, legacy := range fleet {
		c.moved(legacy)
	}
}
