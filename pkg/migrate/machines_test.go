package migrate_test

import (
	"fmt"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func TestRenameChangesNothingElse(t *testing.T) {
	for _, webhook := range []bool{false, true} {
		t.Run(fmt.Sprint("webhook=", webhook), func(t *testing.T) {
			c := newCluster(t)
			machine := mc.Machine("a")
			apiserver.With(machine, "spec.providerID", "hcloud://1")
			apiserver.With(machine, "spec.providerConfig.valueFrom", "{machineClass: {name: large}}")
			for _, path := range []string{"unknown", "spec.unknown", "status.unknown", "spec.providerConfig.value.unknown"} {
				apiserver.With(machine, path, "[9007199254740993, null, {}]")
			}
			c.Create(machine)
			c.Create(apiserver.With(mc.Machine("stored"), "metadata.annotations", "{"+bypass+": 'true'}"))
			if webhook {
				c.withWebhook(mc.Webhook{})
			}

			c.migrate("--only", "provider-spec").Exits(0).Has("Machine kube-system/a done", "Machine kube-system/stored done")

			want := machine.DeepCopy()
			apiserver.Field(want, "spec").(map[string]any)["providerSpec"] = apiserver.Field(machine, "spec.providerConfig")
			got := c.Get(machine)
			testenv.Equal(t, "annotations", got.GetAnnotations(), nil)
			testenv.Equal(t, "Machine", apiserver.Without(got, "metadata"), apiserver.Without(apiserver.Without(want, "spec.providerConfig"), "metadata"))
			testenv.Equal(t, "the stored bypass", c.Get(mc.Machine("stored")).GetAnnotations(), nil)
			c.Settled("migrate", "--only", "provider-spec")
		})
	}
}

func TestBypassIsNeverStoredEvenForAMoment(t *testing.T) {
	c := newCluster(t)
	machine := c.Create(mc.Machine("a"))
	c.Proxy.AfterWrite(func(faultproxy.Request) { testenv.Equal(t, "annotations", c.Get(machine).GetAnnotations(), nil) })

	c.migrate().Exits(0)
}

func TestConflictIsRetriedOnTheNewState(t *testing.T) {
	c := newCluster(t)
	machine := c.Create(mc.Machine("a"))
	c.Proxy.Before(faultproxy.On("PATCH", "/machines/a"), func() {
		c.Merge(machine, "{status: {phase: Running}, spec: {providerConfig: {value: {cloudProviderSpec: {datacenter: hel1-dc2}}}}}")
	})

	c.migrate().Exits(0)

	testenv.Equal[any](t, "status", apiserver.Field(c.Get(machine), "status.phase"), "Running")
	testenv.Equal[any](t, "location", apiserver.Field(c.Get(machine), "spec.providerSpec.value.cloudProviderSpec.location"), "hel1")
}

func TestRecreatedMachineIsNotTouched(t *testing.T) {
	c := newCluster(t)
	c.Create(mc.Machine("a"))
	var namesake *object
	c.Proxy.Before(faultproxy.On("PATCH", "/machines/a"), func() {
		c.Delete(mc.Machine("a"))
		namesake = c.Create(mc.Machine("a"))
	})

	c.migrate().Exits(1).Has("Machine kube-system/a failed Replaced")

	c.Untouched(namesake)
}

func TestListsArePagedAndLongPlansSummarised(t *testing.T) {
	c := newCluster(t)
	for i := range 501 {
		c.Create(mc.Machine(fmt.Sprint("m", i)))
	}

	output := c.Run("migrate", "--dry-run=client").Exits(0).Says("501 planned.")

	testenv.Contains(t, output.Stdout, "... and 481 more of kind Machine")
	testenv.Equal(t, "pages", len(c.Proxy.Requests(faultproxy.On("GET", "cluster.k8s.io/v1alpha1/machines"))), 2)
	testenv.Equal(t, "results", len(c.Apply("migrate", "--dry-run=client").Results()), 501)
}
