package bind_test

import (
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestAProxys404IsNoAbsence(t *testing.T) {
	bound := func(t *testing.T) *cluster {
		c := newCluster(t)
		c.bind("publish", "parts", "-f", c.file(c.crd("widgets"))).Exits(0)
		c.bind("apiexport", "parts").Exits(0)
		c.Create(c.widget("v1", "a"))
		return c
	}
	t.Run("sync", func(t *testing.T) {
		testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
			c := bound(t)
			c.bind("publish", "parts", "-f", c.file(versions(c.crd("widgets"), larger, "v1"), c.crd("gadgets"))).Exits(0)
			return testenv.Trial{Env: c.Env, Args: []string{"bind", "sync"}, Check: func() {
				c.Get(c.crd("gadgets"))
				c.Get(c.widget("v1", "a"))
				c.hasConditions("parts", "Bound")
				c.Settled("bind", "sync")
			}}
		})
	})
	t.Run("remove", func(t *testing.T) {
		testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
			c := bound(t)
			return testenv.Trial{Env: c.Env, Args: []string{"bind", "remove", "parts"}, Check: func() {
				c.Get(c.widget("v1", "a"))
				testenv.Equal(t, "the binding", c.Find(binding("parts")), nil)
				c.holders(map[string]string{"widgets": "parts"}) // The marks stay, for a later binding.
			}}
		})
	})
}
