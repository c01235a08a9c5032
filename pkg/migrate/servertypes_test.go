package migrate_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func (c *cluster) typeOf(o *object) string {
	path := templateCloud + ".serverType"
	if o.GetKind() == "Machine" {
		path = "spec.providerSpec.value.cloudProviderSpec.serverType"
	}
	return fmt.Sprint(apiserver.Field(c.Get(o), path))
}

// rollout has one machine of an old kubelet, and one more that the new set wants.
type rollout struct{ deployment, old, current, running *object }

func (c *cluster) startRollout(deployment *object) rollout {
	r := rollout{deployment: c.Create(deployment)}
	r.old = c.Create(apiserver.With(mc.Set(deployment, "0"), "spec.template.spec.versions.kubelet", "1.33.4"))
	r.current = c.Create(mc.Set(deployment, "1"))
	r.running = c.Create(running(mc.OwnedBy(mc.Machine(r.old.GetName()+"-x"), r.old)))
	return r
}

// standsStill fails the test if the rollout has got another set or machine.
func (c *cluster) standsStill(r rollout) {
	c.T.Helper()
	c.awaitController()
	c.notRolled(r.deployment, r.current, 2)
	for _, set := range []*object{r.old, r.current} {
		testenv.Equal[any](c.T, "replicas of "+set.GetName(), apiserver.Field(c.Get(set), "spec.replicas"), int64(1))
	}
}

func TestStuckRolloutIsRescuedThroughAKillAtEveryWrite(t *testing.T) {
	c := newCluster(t)
	c.withController(mc.Controller{})
	for n, killed := 1, true; killed; n++ {
		// It is paused until both sets exist, so that the controller makes none of its own.
		r := c.startRollout(apiserver.With(renamed(mc.Deployment(fmt.Sprint("pool", n))), "spec.paused", "true"))
		c.Merge(r.deployment, "spec: {paused: null}")
		surge := c.Create(mc.OwnedBy(mc.Machine(r.current.GetName()+"-x"), r.current))
		args := []string{"migrate", "md/" + r.deployment.GetName(), "--server-type", "cx22=cx23"}

		if killed = c.KillAfter(n, args...); !killed && n < 7 {
			t.Fatalf("the run made only %d writes", n-1)
		}
		c.Apply(args...).Exits(0)

		c.standsStill(r)
		types := []string{c.typeOf(r.deployment), c.typeOf(r.current), c.typeOf(surge), c.typeOf(r.old), c.typeOf(r.running)}
		testenv.Equal(t, "types", types, []string{"cx23", "cx23", "cx23", "cx22", "cx22"})
		c.Settled(args...)
	}
}

func TestOnlyAStuckRolloutIsPaused(t *testing.T) {
	c := newCluster(t)
	moving := c.startRollout(renamed(mc.Deployment("moving")))
	c.Create(mc.OwnedBy(mc.Machine("moving-1-x"), moving.current))
	c.project.AddServer("moving-1-x", "192.0.2.1", nil)
	// These two have no surge Machine, as when admission refuses to create it.
	stuck := c.startRollout(renamed(mc.Deployment("stuck")))
	roomy := c.startRollout(apiserver.With(renamed(mc.Deployment("roomy")), "spec.strategy", "{rollingUpdate: {maxSurge: 3}}"))
	c.withWebhook(mc.Webhook{Retired: "cx22"})
	c.withController(mc.Controller{})

	c.migrate("md/stuck").Exits(1).Has("MachineDeployment kube-system/stuck skipped RolloutInProgress").Says("add --server-type OLD=NEW")
	c.migrate("--server-type", "cx22=cx23").Exits(1).
		Says("goes on to replace the machines of MachineSet stuck-0", "set spec.strategy.rollingUpdate.maxSurge to 1").
		Has("MachineDeployment kube-system/stuck done", "MachineDeployment kube-system/moving skipped RolloutInProgress",
			"MachineDeployment kube-system/roomy skipped RolloutInProgress")

	for _, r := range []rollout{moving, stuck, roomy} {
		c.standsStill(r)
	}
}

// TestPauseWithRoomToSurgeAddsAMachine shows that the stand-in does the harm that the test above rules out.
func TestPauseWithRoomToSurgeAddsAMachine(t *testing.T) {
	c := newCluster(t)
	r := c.startRollout(apiserver.With(renamed(mc.Deployment("roomy")), "spec.strategy", "{rollingUpdate: {maxSurge: 3}}"))
	c.withController(mc.Controller{})

	c.Merge(r.deployment, "spec: {paused: true}")

	c.Eventually("a set has grown", func() bool { return apiserver.Field(c.Get(r.old), "spec.replicas") == int64(3) })
}

func TestOnlyAMachineWithNoServerGetsTheNewType(t *testing.T) {
	c := newCluster(t)
	want := map[*object]string{
		c.Create(mc.Machine("waiting")):         "cx23",
		c.Create(running(mc.Machine("joined"))): "cx22",
		c.Create(mc.Machine("named")):           "cx22",
		c.Create(apiserver.With(mc.Machine("booting"), "status", "{addresses: [{address: 192.0.2.1}]}")): "cx22",
		c.Create(apiserver.With(mc.Machine("identified"), "spec.providerID", "hcloud://7")):              "cx22",
	}
	labelled, late := c.Create(mc.Machine("labelled")), c.Create(mc.Machine("late"))
	want[labelled], want[late] = "cx22", "cx22"
	c.project.AddServer("named", "192.0.2.2", nil)
	c.project.AddServer("renamed", "192.0.2.3", map[string]string{"machine-uid": string(labelled.GetUID())})
	c.Proxy.Before(faultproxy.On("POST", "/leases"), func() { c.project.AddServer("late", "192.0.2.4", nil) })
	c.withWebhook(mc.Webhook{})

	output := c.migrate("--server-type", "cx22=cx23").Exits(1).Has("Machine kube-system/waiting done", "Machine kube-system/late skipped Conflict")
	testenv.Lacks(t, output.Says("as it has no server yet").Stderr, "no selected template")
	c.migrate("--server-type", "cx22=cx23").Exits(0)

	for machine, serverType := range want {
		testenv.Equal(t, machine.GetName(), c.typeOf(machine), serverType)
	}
	testenv.Equal(t, "writes to servers", c.Proxy.Requests(faultproxy.On("PUT", "")), nil)
}

func TestUnlistedServersAreNotAbsent(t *testing.T) {
	c := newCluster(t)
	machine := c.Create(mc.Machine("a"))
	c.Proxy.Fail(faultproxy.On("GET", "/v1/servers"), http.StatusForbidden)

	c.migrate("--server-type", "cx22=cx23").Exits(1).Has("Machine kube-system/a failed CloudError")

	c.Untouched(machine)
}

func TestLegacyMachineWithNoServerGetsTheNewType(t *testing.T) {
	c := newLegacyCluster(t)
	c.provision(mc.LegacyMachine("running"))
	c.Create(apiserver.Without(apiserver.Without(mc.LegacyMachine("unborn"), "status"), "metadata.finalizers"))

	c.migrate("--server-type", "cx22=cx23").Exits(0)

	testenv.Equal(t, "types", []string{c.typeOf(mc.Machine("running")), c.typeOf(mc.Machine("unborn"))}, []string{"cx22", "cx23"})
}

func TestTypesThatAreRetiredOrAboutToBeAreNamed(t *testing.T) {
	c := newCluster(t)
	c.Create(mc.Deployment("a"))
	c.Create(mc.Deployment("b"))
	c.Create(apiserver.With(mc.Deployment("soon"), oldCloud+".serverType", "cx33"))
	c.Create(apiserver.With(mc.Deployment("fine"), oldCloud+".serverType", "cx23"))
	c.Create(apiserver.With(mc.Deployment("tokenless"), oldCloud+".token", "''"))
	c.project.Retire("cx33", time.Date(2999, time.March, 1, 0, 0, 0, 0, time.UTC))

	for range 2 { // The second run has nothing to do.
		output := c.migrate().Exits(0).Says(
			"Warning: MachineDeployment kube-system/a, MachineDeployment kube-system/b: server type cx22 is not on sale in nbg1",
			"similar types on sale in nbg1: cx23", "--server-type cx22=cx23",
			"Warning: MachineDeployment kube-system/soon: server type cx33 will be retired in nbg1 on 2999-03-01", "Hetzner requests: 1.")
		testenv.Lacks(t, output.Stderr, "kube-system/fine: server type", "kube-system/tokenless: server type", "could not tell")
	}
	testenv.Lacks(t, c.migrate("md/a", "--server-type", "cx22=cx23").Exits(0).Stderr, "not on sale")

	c.Proxy.Fail(faultproxy.On("GET", "/v1/server_types"), http.StatusForbidden)
	c.migrate().Exits(0).Says("could not tell whether the server types are still on sale")
}

func TestWarningsOfANewType(t *testing.T) {
	c := newCluster(t)
	deployment := c.Create(mc.Deployment("a"))
	c.project.SellOut("cx23")

	c.migrate("--server-type", "cx22=cax11", "--dry-run=client").Exits(0).Says("cx22=cax11 changes the architecture from x86 to arm")
	output := c.migrate("--server-type", "cx22=cx23").Exits(0).Says("Warning: MachineDeployment kube-system/a: server type cx23 is sold out in nbg1")

	testenv.Lacks(t, output.Stderr, "architecture")
	testenv.Equal(t, "type", c.typeOf(deployment), "cx23")
}

func TestNewLocationWarnsOfOldFiles(t *testing.T) {
	c := newCluster(t)
	c.Create(renamed(mc.Deployment("a")))

	c.migrate().Exits(0).Says("convert your files too")

	testenv.Lacks(t, c.migrate().Exits(0).Stderr, "your files")
}

func TestTemplateThatCannotBeConvertedStillHasItsType(t *testing.T) {
	c := newCluster(t)
	c.Create(apiserver.With(mc.Deployment("a"), oldCloud+".datacenter", "{configMapKeyRef: {namespace: team, name: site, key: datacenter}}"))

	output := c.migrate("--server-type", "cx22=cx23").Exits(1).Has("MachineDeployment kube-system/a failed DatacenterReference")

	testenv.Lacks(t, output.Stderr, "no selected template")
}
