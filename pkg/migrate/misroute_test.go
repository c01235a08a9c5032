package migrate_test

import (
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func TestAProxys404IsNoAbsenceInAnUndo(t *testing.T) {
	testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
		c, _ := undoableFleet(t)
		want := c.state()
		c.migrate("--server-type", "cx22=cx23").Exits(0)
		return testenv.Trial{Env: c.Env, Args: c.undoArgs(), Check: func() { c.returnsTo(want) }}
	})
}

func TestAProxys404IsNoAbsence(t *testing.T) {
	testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
		c := newLegacyCluster(t)
		legacy, _ := c.provision(mc.LegacyMachine("legacy"))
		deployment, set := c.deploy(mc.Deployment("pool"))
		machine := c.Create(mc.OwnedBy(mc.Machine("pool-1-x"), set))
		c.withController(mc.Controller{})
		return testenv.Trial{Env: c.Env, Args: []string{"migrate", "-n", "kube-system"}, Check: func() {
			c.moved(legacy)
			c.notRolled(deployment, set, 1)
			testenv.Equal(t, "the template's location", apiserver.Field(c.Get(deployment), templateCloud+".location"), "nbg1")
			testenv.Equal(t, "the Machine's old key", apiserver.Field(c.Get(machine), "spec.providerConfig"), nil)
		}}
	})
}
