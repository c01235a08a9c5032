package migrate

import (
	"context"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// course is what differs between a migration and its undo. Both change Machines and templates by the same writes.
type course interface {
	// changesTemplates reports whether sets and deployments may change at all.
	changesTemplates() bool
	// changesTypes reports whether server types may change at all.
	changesTypes() bool
	// concerns reports whether the run is about the object.
	concerns(object *kube.Object) bool
	// change works out what happens to an object. Its server type changes only with retype.
	change(object *kube.Object, retype bool) (machine.Change, error)
	// changeOldSet is change for a set that is not its deployment's current one.
	changeOldSet(set *kube.Object) (machine.Change, error)
	// followsTemplate reports whether a Machine gets its change only once its template has.
	followsTemplate(change machine.Change) bool
	// vet returns a problem if the change is known not to work. It is only for planning.
	vet(ctx context.Context, object *kube.Object, change machine.Change) error
}

// forward is the course of a migration.
type forward struct{ *migration }

func (f forward) changesTemplates() bool {
	return f.Rules.ProviderSpec || f.Rules.Location || f.changesTypes()
}

func (f forward) changesTypes() bool { return len(f.Rules.ServerTypes) > 0 }

func (forward) concerns(*kube.Object) bool { return true }

func (f forward) change(object *kube.Object, retype bool) (machine.Change, error) {
	rules := f.Rules
	rules.Serverless = retype
	if !retype {
		rules.ServerTypes = nil
	}
	return rules.Convert(object.Object)
}

// changeOldSet leaves the server type, since an old set makes no more machines.
func (f forward) changeOldSet(set *kube.Object) (machine.Change, error) { return f.change(set, false) }

// followsTemplate holds a new server type back. A rollout that got going again would not let its deployment be paused.
func (forward) followsTemplate(change machine.Change) bool { return change.ServerType != "" }

func (f forward) vet(ctx context.Context, object *kube.Object, change machine.Change) error {
	return f.checkServerType(ctx, object, change)
}
