package migrate

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Census is what a status says of machine-controller's objects.
type Census struct {
	// Served is set if the cluster has their API, old or new.
	Served bool
	// Machines counts both kinds, and Pending the objects that a migration would change.
	Machines, WithoutNode, Pending int
	// Failing are the Machines that the controller reports an error for.
	Failing plan.Faults
	// HalfDone are the objects that a run has left held or paused.
	HalfDone plan.Faults
}

// Count reads each object once, and neither Nodes nor the cloud.
func Count(ctx context.Context, client *kube.Client) (census Census, err error) {
	for _, api := range []kube.API[kube.Object]{
		kube.For[kube.Object](client, machine.LegacyKind(), "machines"),
		client.Objects(machine.Kind(machine.KindMachine)), client.Objects(machine.Kind(machine.KindSet)), client.Objects(machine.Kind(machine.KindDeployment)),
	} {
		served, err := api.Served(ctx)
		if served {
			census.Served, err = true, api.Each(ctx, "", "", func(object *kube.Object, _ []byte) { census.add(object) })
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return census, err
		}
	}
	return census, nil
}

func (c *Census) add(object *kube.Object) {
	const next = "run `kubectl machines migrate`, with the flags of the run that stopped"
	if change, err := (machine.Rules{Legacy: true, ProviderSpec: true, Location: true}).Convert(object.Object); err != nil || len(change.Edits) > 0 {
		c.Pending++
	}
	if held(object) {
		c.HalfDone.Add(targetOf(object), plan.Failf("Held", "a migration holds it, so the controller ignores it").Thenf(next))
	}
	if object.GetLabels()[wasPausedLabel] != "" {
		c.HalfDone.Add(targetOf(object), plan.Failf("Paused", "a migration has paused it").Thenf(next))
	}
	if object.GetKind() != machine.KindMachine {
		return
	}
	if c.Machines++; nodeRef(object) == "" {
		c.WithoutNode++
	}
	status, _ := object.Object["status"].(map[string]any)
	if message, _ := status["errorMessage"].(string); message != "" {
		c.Failing.Add(targetOf(object), plan.Failf("MachineError", "%s", message).Thenf("see machine-controller's log"))
	}
}
