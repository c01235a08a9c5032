package addons_test

import (
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestAProxys404IsNoAbsence(t *testing.T) {
	inventory := named("v1 ConfigMap kube-system/kubectl-machines-addon-hcloud-csi")
	dropped := named("rbac.authorization.k8s.io/v1 ClusterRoleBinding dropped")
	installed := func(t *testing.T) *cluster {
		c := newCluster(t)
		c.install("--wait=false", c.release("hcloud-csi", "v8.0.0", csiManifest("reclaimPolicy: Retain")+binding("dropped", "view"))...).Exits(0)
		return c
	}
	t.Run("upgrade", func(t *testing.T) {
		testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
			c := installed(t)
			upgrade := c.args("install --wait=false", c.csi()...)
			return testenv.Trial{Env: c.Env, Args: upgrade, Check: func() {
				testenv.Contains(t, c.text(class), `"reclaimPolicy":"Retain"`, "WaitForFirstConsumer")
				testenv.Equal(t, "the dropped binding", c.Find(dropped), nil)
				c.Settled(upgrade...)
			}}
		})
	})
	t.Run("uninstall", func(t *testing.T) {
		testenv.MisrouteEachRequest(t, func(t *testing.T) testenv.Trial {
			c := installed(t)
			return testenv.Trial{Env: c.Env, Args: []string{"addons", "uninstall", "hcloud-csi"}, Check: func() {
				testenv.Equal(t, "what is left", []*object{c.Find(named(csi)), c.Find(named(class)), c.Find(dropped), c.Find(inventory)}, make([]*object, 4))
			}}
		})
	})
}
