package migrate

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// move takes one Machine from the legacy API to the current one. The new Machine has a new UID,
// under which the controller would not find its server. So it is held from its creation until
// the server, the Node and the legacy object are all dealt with.
type move struct {
	*migration
	name      string
	legacyUID types.UID
	// old and successor are as planning saw them. One may be nil.
	old, successor stored
	owners         []metav1.OwnerReference
	nodes          []node

	// project and server are set if there is a Hetzner server to retag.
	project *hetzner.Project
	server  *hetzner.Server
	// byHand is set if the user has yet to retag the server.
	byHand bool
}

func (mv *move) check(ctx context.Context) error {
	if mv.successor != nil {
		_, err := mv.machines.DryRun().Edit(ctx, mv.successor.object(), release)
		return err
	}
	successor, err := mv.draft(mv.old.object())
	if err == nil {
		_, err = mv.machines.DryRun().Create(ctx, successor)
	}
	return err
}

func (mv *move) run(ctx context.Context) error {
	// The question may have been on screen for an hour.
	if err := mv.controller.refuseRunning(ctx); err != nil {
		return err
	}
	legacy, err := mv.findLegacy(ctx)
	if err != nil {
		return err
	}
	successor, err := mv.hold(ctx, legacy)
	if err != nil {
		return err
	}
	if err := mv.retag(ctx, successor); err != nil {
		return err
	}
	if err := mv.handOverNodes(ctx, successor); err != nil {
		return err
	}
	if err := mv.deleteLegacy(ctx, legacy); err != nil {
		return err
	}
	_, err = mv.machines.Edit(ctx, successor, release)
	return err
}

// findLegacy returns nil once the legacy object is gone.
func (mv *move) findLegacy(ctx context.Context) (*kube.Object, error) {
	if mv.old == nil {
		return nil, nil
	}
	legacy, err := mv.legacy.Reread(ctx, mv.old.object())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return legacy, err
}

// hold returns the new Machine, created if need be.
func (mv *move) hold(ctx context.Context, legacy *kube.Object) (*kube.Object, error) {
	successor, err := mv.machines.Find(ctx, machine.LegacyNamespace, mv.name)
	switch {
	case err != nil:
		return nil, err
	case legacy == nil && (successor == nil || legacyUID(successor) != mv.legacyUID):
		return nil, plan.Failf("NotFound", "it was deleted after the plan was made").Thenf(plan.RunAgain)
	case legacy == nil:
		return successor, nil
	}
	if err := refuseLegacy(legacy, successor, nil); err != nil {
		return nil, err
	}
	if successor == nil {
		draft, err := mv.draft(legacy)
		if err != nil {
			return nil, err
		}
		if successor, err = mv.machines.Create(ctx, draft); apierrors.IsAlreadyExists(err) {
			successor, err = mv.machines.Get(ctx, machine.LegacyNamespace, mv.name)
		}
		if err != nil {
			return nil, err
		}
	}
	return mv.machines.Edit(ctx, successor, func(successor *kube.Object) (*kube.Patch, error) {
		if terminating(successor) {
			return nil, successorTerminating(successor)
		}
		return kube.NewPatch(successor).Pin().
			Annotate(machine.HoldAnnotation, holdValue(successor, true)).
			Annotate(legacyUIDAnnotation, string(mv.legacyUID)), refuseNamesake(legacy, successor)
	})
}

func (mv *move) draft(legacy *kube.Object) (*kube.Object, error) {
	change, err := mv.Rules.Convert(legacy.Object)
	if err != nil {
		return nil, err
	}
	draft := converted(legacy, change.Edits)
	draft.SetOwnerReferences(mv.owners)

	finalizers := slices.DeleteFunc(draft.GetFinalizers(), func(name string) bool { return !controllersFinalizer(name) })
	if !slices.Contains(finalizers, machine.NodeFinalizer) {
		finalizers = append(finalizers, machine.NodeFinalizer)
	}
	draft.SetFinalizers(finalizers)

	annotations := map[string]string{}
	maps.Copy(annotations, draft.GetAnnotations())
	delete(annotations, machine.BypassAnnotation)
	annotations[machine.HoldAnnotation] = holdValue(draft, true)
	annotations[legacyUIDAnnotation] = string(mv.legacyUID)
	draft.SetAnnotations(annotations)
	return draft, nil
}

// deleteLegacy orphans the legacy Machine's dependents, which the default would delete with it.
func (mv *move) deleteLegacy(ctx context.Context, legacy *kube.Object) error {
	for legacy != nil {
		stripped, err := mv.legacy.Edit(ctx, legacy, func(legacy *kube.Object) (*kube.Patch, error) {
			patch, finalizers := kube.NewPatch(legacy).Pin(), legacy.GetFinalizers()
			if slices.ContainsFunc(finalizers, controllersFinalizer) {
				patch.Set(slices.DeleteFunc(finalizers, controllersFinalizer), "metadata", "finalizers")
			}
			return patch, nil
		})
		if err == nil && !terminating(stripped) {
			err = mv.legacy.Delete(ctx, stripped, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)})
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		if !apierrors.IsConflict(err) {
			return err
		}
		if legacy, err = mv.findLegacy(ctx); err != nil {
			return err
		}
	}
	return nil
}

func release(successor *kube.Object) (*kube.Patch, error) {
	if terminating(successor) {
		return nil, successorTerminating(successor)
	}
	return kube.NewPatch(successor).Pin().Annotate(machine.HoldAnnotation, holdValue(successor, false)), nil
}
