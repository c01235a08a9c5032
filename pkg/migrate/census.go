package migrate

import (
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Pending reports whether a migration with no flags would change the object, or fail on it.
func Pending(object *kube.Object) bool {
	change, err := (machine.Rules{Legacy: true, ProviderSpec: true, Location: true}).Convert(object.Object)
	return err != nil || len(change.Edits) > 0
}

// HalfDone returns a problem for an object that a run has left held or paused, and nil for any other.
func HalfDone(object *kube.Object) error {
	const next = "run `kubectl machines migrate`, with the flags of the run that stopped"
	switch {
	case held(object):
		return plan.Failf(reason.Held, "a migration holds it, so the controller ignores it").Thenf(next)
	case object.GetLabels()[wasPausedLabel] == "":
		return nil
	case paused(object) == "true":
		return plan.Failf(reason.Paused, "it is half migrated, and the migration has paused it. "+
			"Do not unpause it: machine-controller would replace its machines").Thenf(next)
	default:
		return plan.Failf(reason.Paused, "it was unpaused while half migrated, so machine-controller may be replacing its machines").
			Thenf(next)
	}
}
