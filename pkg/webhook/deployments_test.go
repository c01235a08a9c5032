package webhook_test

import (
	"context"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

const (
	unpause          = "spec: {paused: false}"
	editsDeployments = "{apiGroups: [cluster.k8s.io], resources: [machinedeployments], verbs: [get, patch]}"
)

func (c *cluster) removeDeployments() {
	for _, kind := range []string{"MachineDeployment", "MachineSet"} {
		testenv.Must(c.T, c.Purge(context.WithoutCancel(c.T.Context()), mc.Kind(kind)))
	}
}

func TestOnlyAHalfMigratedDeploymentStaysPaused(t *testing.T) {
	c := newCluster(t)
	t.Cleanup(c.removeDeployments)
	ordinary := c.Create(with(mc.Deployment("ordinary"), "spec.paused", "true"))
	half := c.Create(with(with(mc.Deployment("half"), "spec.paused", "true"), "metadata.labels", "{kubectl-machines.dev/was-paused: unset}"))

	for _, patch := range []string{unpause, "spec: {paused: null}", "{metadata: {labels: null}, " + unpause + "}"} {
		c.refuses(half, patch, "half migrated", "`kubectl machines migrate md/half -n kube-system`")
	}
	c.as(c.User(editsDeployments)).refuses(half, annotate+"\n"+unpause, "lacks the verb bypass on MachineDeployment")
	testenv.Equal(t, "annotations after kubectl annotate", c.Merge(half, annotate).GetAnnotations(), nil)
	c.refuses(half, unpause, "half migrated")

	trusted := c.as(c.User(editsDeployments, "{apiGroups: [cluster.k8s.io], resources: [machinedeployments], verbs: [bypass]}"))
	testenv.Equal(t, "annotations after a bypass", trusted.Merge(half, annotate+"\n"+unpause).GetAnnotations(), nil)

	c.Merge(half, "spec: {paused: true}")
	c.server.Stop()
	c.Merge(ordinary, unpause)
	c.Merge(half, "spec: {replicas: 2}")
	c.refuses(half, unpause, "failed calling webhook")
}

func TestAnUnpauseAfterAKillReplacesNothing(t *testing.T) {
	c := newCluster(t)
	t.Cleanup(c.removeDeployments)
	t.Cleanup(mc.Controller{}.Start(t.Context(), c.Server))
	refusals := 0
	for n, killed := 1, true; killed; n++ {
		// The controller makes the first set itself.
		deployment := mc.Deployment(fmt.Sprint("pool", n))
		spec := field(deployment, "spec.template.spec").(map[string]any)
		spec["providerSpec"] = spec["providerConfig"]
		delete(spec, "providerConfig")
		c.Create(deployment)
		sets := func() int {
			c.Eventually("the controller has seen it", func() bool {
				live := c.Get(deployment)
				return field(live, "status.observedGeneration") == live.GetGeneration()
			})
			return len(c.All(mc.Kind("MachineSet"), client.MatchingLabels{"pool": deployment.GetName()}))
		}
		testenv.Equal(t, "sets at first", sets(), 1)

		killed = c.KillAfter(n, "migrate", "md/"+deployment.GetName())
		if _, err := c.TryMerge(deployment, unpause); err != nil {
			testenv.Contains(t, err.Error(), "half migrated")
			refusals++
		}
		testenv.Equal(t, fmt.Sprint("sets after write ", n), sets(), 1)
		c.Apply("migrate", "md/"+deployment.GetName()).Exits(0)
		testenv.Equal(t, "sets in the end", sets(), 1)
		testenv.Equal(t, "the location", field(c.Get(deployment), "spec.template.spec.providerSpec.value.cloudProviderSpec.location"), "nbg1")
	}
	testenv.Equal(t, "refused unpauses, after the deployment's write and after the set's", refusals, 2)
}
