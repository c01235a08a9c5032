package migrate_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// renamed returns a deployment that has providerSpec already.
func renamed(deployment *object) *object {
	spec := apiserver.Field(deployment, "spec.template.spec").(map[string]any)
	spec["providerSpec"] = spec["providerConfig"]
	delete(spec, "providerConfig")
	return deployment
}

// TestPlainEditRolls shows that the stand-ins do the harm that the other tests rule out.
func TestPlainEditRolls(t *testing.T) {
	c := newCluster(t)
	deployment, _ := c.deploy(renamed(mc.Deployment("a")))
	c.withWebhook(mc.Webhook{})
	c.withController(mc.Controller{})

	c.Merge(deployment, "metadata: {labels: {only: a-label}}")

	c.Eventually("there is a second set", func() bool { return len(c.setsOf(deployment)) == 2 })
}

func TestNoMachineIsReplaced(t *testing.T) {
	const lag = 300 * time.Millisecond
	for name, controller := range map[string]mc.Controller{"prompt": {}, "late on deployments": {DeploymentLag: lag}, "late on sets": {SetLag: lag}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			old, oldSet := c.deploy(mc.Deployment("old"))
			recent, recentSet := c.deploy(renamed(mc.Deployment("recent")))
			machine := c.Create(running(mc.OwnedBy(mc.Machine("old-1-x"), oldSet)))
			c.withWebhook(mc.Webhook{Retired: "cx22"})
			c.withController(controller)

			c.migrate("--server-type", "CX22=cx23").Exits(0).
				Has("MachineDeployment kube-system/old done", "MachineSet kube-system/old-1 done").Says("convert --server-type")

			for deployment, set := range map[*object]*object{old: oldSet, recent: recentSet} {
				c.Merge(deployment, "spec: {replicas: 2}")
				c.Eventually("the same set is scaled", func() bool { return apiserver.Field(c.Get(set), "spec.replicas") == int64(2) })
				c.notRolled(deployment, set, 1)
				testenv.Equal[any](t, "location", apiserver.Field(c.Get(set), templateCloud+".location"), "nbg1")
				testenv.Equal[any](t, "server type", apiserver.Field(c.Get(set), templateCloud+".serverType"), "cx23")
				testenv.Equal(t, "annotations", c.Get(deployment).GetAnnotations(), nil)
			}
			testenv.Equal[any](t, "a Machine's type", apiserver.Field(c.Get(machine), "spec.providerSpec.value.cloudProviderSpec.serverType"), "cx22")
			c.Settled("migrate", "--server-type", "cx22=cx23")
		})
	}
}

func TestWithoutAControllerTheWaitEnds(t *testing.T) {
	c := newCluster(t)
	sets := map[*object]*object{}
	for _, paused := range []string{"true", "false"} {
		deployment, set := c.deploy(apiserver.With(mc.Deployment("paused-"+paused), "spec.paused", paused))
		sets[deployment] = set
	}

	output := c.migrate("--concurrency=1").Exits(0)

	testenv.Equal(t, "decisions", strings.Count(output.Stderr, "no sign of life"), 1)
	for deployment, set := range sets {
		testenv.Equal(t, "paused", apiserver.Field(c.Get(deployment), "spec.paused"), apiserver.Field(deployment, "spec.paused"))
		testenv.Equal[any](t, "location", apiserver.Field(c.Get(set), templateCloud+".location"), "nbg1")
	}
}

func TestStuckControllerIsWaitedFor(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	lease, renewals := c.Create(controllerLease("holderIdentity: it")), 0
	c.Proxy.Fail(func(r faultproxy.Request) bool {
		if strings.HasSuffix(r.Path, "/leases/machine-controller") {
			renewals++
			_, _ = c.TryMerge(lease, fmt.Sprintf("spec: {leaseTransitions: %d}", renewals))
		}
		return false
	}, 0)

	c.migrate("--timeout=7s").Exits(1).Has("MachineDeployment kube-system/a failed Timeout").
		Says("stays paused", "kube-system/a is half migrated")

	c.Untouched(set)
	testenv.Equal[any](t, "paused", apiserver.Field(c.Get(deployment), "spec.paused"), true)
}

func TestRefusalLeavesNothingPaused(t *testing.T) {
	c := newCluster(t)
	retired, retiredSet := c.deploy(mc.Deployment("retired"))
	locked, lockedSet := c.deploy(apiserver.With(mc.Deployment("locked"), oldCloud+".serverType", "cx23"))
	c.withWebhook(mc.Webhook{Retired: "cx22"})
	c.Proxy.Fail(func(r faultproxy.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/locked-1")
	}, http.StatusForbidden)

	for _, mode := range []string{"--dry-run=server", "--dry-run=none"} {
		c.migrate(mode).Exits(1).Says("another with --server-type cx22=NEW").Has("MachineDeployment kube-system/retired failed Denied", "MachineDeployment kube-system/locked failed Forbidden",
			"MachineSet kube-system/retired-1 skipped DependencyFailed")
		c.Untouched(retired, retiredSet, locked, lockedSet)
	}
	testenv.Lacks(t, c.migrate().Stderr, "half migrated")
}

func TestOlderEqualSetDoesNotWin(t *testing.T) {
	c := newCluster(t)
	deployment := c.Create(apiserver.With(renamed(mc.Deployment("a")), templateCloud+".datacenter", "''"))
	older := c.Create(apiserver.With(apiserver.With(mc.Set(deployment, "0"), "spec.replicas", "0"), templateCloud+".serverType", "cx23"))
	current := c.Create(mc.Set(deployment, "1"))
	ancient := c.Create(apiserver.With(apiserver.With(mc.Set(deployment, "2"), "spec.replicas", "0"), "spec.template.spec", "{providerConfig: {value: {}}}"))
	c.withController(mc.Controller{})

	c.migrate("--server-type", "cx22=cx23").Exits(0)

	c.awaitController()
	c.notRolled(deployment, current, 3)
	testenv.Equal[any](t, "the older set's replicas", apiserver.Field(c.Get(older), "spec.replicas"), int64(0))
	testenv.Equal[any](t, "the ancient set", apiserver.Field(c.Get(ancient), "spec.template.spec"), apiserver.Parse("providerSpec: {value: {}}").Object)
}

func TestRolloutIsNotInterrupted(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	old := c.Create(apiserver.With(mc.Set(deployment, "0"), "spec.template.spec.versions.kubelet", "1.33.4"))

	c.migrate().Exits(1).Has("MachineDeployment kube-system/a skipped RolloutInProgress")

	c.Untouched(deployment, set, old)
}

func TestEditAfterAKillIsNotCopiedToTheSet(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	c.withController(mc.Controller{})
	set = c.Get(set)
	c.KillAfter(2, "migrate") // The Lease, and the pause.
	c.Merge(deployment, "spec: {template: {spec: {versions: {kubelet: 1.35.0}}}}")

	c.migrate().Exits(1).Has("MachineDeployment kube-system/a failed TemplateEdited").Says("take that edit back", "Do not unpause it")
	c.Untouched(set)

	c.Merge(deployment, "spec: {paused: false}")
	c.Eventually("the user's rollout starts", func() bool { return len(c.setsOf(deployment)) == 2 })
	c.Merge(set, "spec: {replicas: 0}")
	c.migrate().Exits(0)
	testenv.Equal(t, "labels", c.Get(deployment).GetLabels(), nil)
	testenv.Equal[any](t, "the old set's kubelet", apiserver.Field(c.Get(set), "spec.template.spec.versions.kubelet"), "1.34.3")
}

func TestOldFileAppliedAfterAKillIsConvertedAgain(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(renamed(mc.Deployment("a")))
	c.withController(mc.Controller{})
	c.KillAfter(2, "migrate") // The Lease, and the pause.
	c.Merge(deployment, "spec: {template: {spec: {providerSpec: {value: {cloudProviderSpec: {datacenter: nbg1-dc3, location: null}}}}}}")

	testenv.Lacks(t, c.migrate().Exits(0).Stderr, "half migrated")

	c.notRolled(deployment, set, 1)
	testenv.Equal[any](t, "location", apiserver.Field(c.Get(set), templateCloud+".location"), "nbg1")
}

func TestDefaultsThatKeepChangingLeaveItPaused(t *testing.T) {
	c := newCluster(t)
	deployment, _ := c.deploy(mc.Deployment("a"))
	c.withWebhook(mc.Webhook{Tamper: func(deployment *object) {
		if apiserver.Field(deployment, "spec.paused") != true {
			apiserver.With(deployment, templateCloud+".image", "another")
		}
	}})
	c.withController(mc.Controller{})

	c.migrate().Exits(1).Has("MachineDeployment kube-system/a failed TemplatesDiffer")

	testenv.Equal[any](t, "paused", apiserver.Field(c.Get(deployment), "spec.paused"), true)
	testenv.Equal(t, "sets", len(c.setsOf(deployment)), 1)
}

func TestSetThatTheControllerErasedIsHealed(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(mc.Deployment("a"))
	c.Merge(set, "spec: {template: {spec: {providerConfig: null, providerSpec: {}}}}")
	c.withController(mc.Controller{})

	c.migrate().Exits(0)

	c.notRolled(deployment, set, 1)
}

func TestLoneDeploymentAndLoneSetAreNotPaused(t *testing.T) {
	c := newCluster(t)
	deployment := c.Create(mc.Deployment("a"))
	set := c.Create(apiserver.Without(mc.Set(mc.Deployment("lone"), "1"), "metadata.ownerReferences"))

	c.migrate("--server-type", "cx22=cx33").Exits(0)

	for _, o := range []*object{deployment, set} {
		testenv.Equal[any](t, "server type", apiserver.Field(c.Get(o), templateCloud+".serverType"), "cx33")
		testenv.Equal(t, "generation", c.Get(o).GetGeneration(), 2)
	}
}

func TestDatacenterGivenAsAnID(t *testing.T) {
	c := newCluster(t)
	named, _ := c.deploy(renamed(mc.Deployment("named")))
	numbered, numberedSet := c.deploy(renamed(apiserver.With(mc.Deployment("numbered"), oldCloud+".datacenter", "'4'")))
	c.withController(mc.Controller{})
	numbered, numberedSet = c.Get(numbered), c.Get(numberedSet)

	c.migrate().Exits(1).Has("MachineDeployment kube-system/numbered failed DatacenterUnknown").Says(`--datacenter 4=LOCATION`)
	testenv.Equal[any](t, "location", apiserver.Field(c.Get(named), templateCloud+".location"), "nbg1")
	c.Untouched(numbered, numberedSet)

	c.migrate("--datacenter", "4=fsn1").Exits(0)
	testenv.Equal[any](t, "location", apiserver.Field(c.Get(numbered), templateCloud+".location"), "fsn1")
	c.notRolled(numbered, numberedSet, 1)
}

func TestServerTypeMustBeOnSaleThere(t *testing.T) {
	c := newCluster(t)
	deployment, set := c.deploy(apiserver.With(mc.Deployment("a"), oldCloud+".serverType", "cx21"))

	for _, replacement := range []string{"cx22", "cpx11", "cx99"} {
		c.migrate("--server-type", "cx21="+replacement).Exits(1).
			Has("MachineDeployment kube-system/a failed ServerTypeUnavailable").Says("not on sale in nbg1", "cx23, cx33")
	}
	c.Untouched(deployment, set)
	c.migrate("--server-type", "cx11=cx23", "--dry-run=client").Exits(0).Says("no selected template has the server type cx11")
}

func TestEditBetweenPlanAndRunIsNotOverrun(t *testing.T) {
	c := newCluster(t)
	edited, set := c.deploy(mc.Deployment("edited"))
	scaled, scaledSet := c.deploy(mc.Deployment("scaled"))
	c.withController(mc.Controller{})
	set = c.Get(set)
	c.Proxy.Before(faultproxy.On("POST", "/leases"), func() {
		c.Merge(edited, "spec: {paused: true, template: {spec: {versions: {kubelet: 1.35.0}}}}")
		c.Merge(scaled, "spec: {replicas: 3}")
	})

	c.migrate().Exits(1).Has("MachineDeployment kube-system/edited failed Conflict", "MachineDeployment kube-system/scaled done")

	c.Untouched(set)
	c.notRolled(scaled, scaledSet, 1)
}

func TestSetsAreNotListedForEachDeployment(t *testing.T) {
	c := newCluster(t)
	for i := range 20 {
		c.deploy(mc.Deployment(fmt.Sprint("pool", i)))
	}

	c.migrate("--dry-run=server").Exits(0).Says("40 planned")

	testenv.Equal(t, "lists of sets", len(c.Proxy.Requests(faultproxy.On("GET", "/machinesets"))), 2)
}

func TestSetThatComesAfterThePlanIsNoticed(t *testing.T) {
	c := newCluster(t)
	early, _ := c.deploy(mc.Deployment("early"))
	c.deploy(mc.Deployment("index"))
	late, _ := c.deploy(mc.Deployment("late"))
	c.Proxy.Before(faultproxy.On("GET", "/machinedeployments/early"), func() { c.Create(mc.Set(early, "2")) })
	// By now the run has its list of sets. The controller marks a deployment for which it makes a set.
	c.Proxy.Before(faultproxy.On("GET", "/machinedeployments/late"), func() {
		c.Create(mc.Set(late, "2"))
		c.Merge(late, "metadata: {annotations: {machinedeployment.clusters.k8s.io/revision: '2'}}")
	})

	c.migrate("--dry-run=server", "--concurrency=1").Exits(1).Has("MachineDeployment kube-system/early failed Conflict",
		"MachineDeployment kube-system/index planned", "MachineDeployment kube-system/late failed Conflict")
}
