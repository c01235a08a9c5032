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
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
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
	// serverless is set if Hetzner has no server for it yet.
	serverless bool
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
	if err := deleteAlone(ctx, mv.legacy, legacy); err != nil {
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
		return nil, plan.Failf(reason.NotFound, "it was deleted after the plan was made").Thenf(plan.RunAgain)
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
		// An undo that was stopped may have removed the finalizers.
		patch := withFinalizers(holdFor(successor, mv.legacyUID), successor, successorFinalizers(legacy))
		return patch, refuseNamesake(legacy, successor)
	})
}

// convert gives a Machine that has no server yet its new server type on the way.
func (mv *move) convert(legacy *kube.Object) (machine.Change, error) {
	return mv.course.change(legacy, mv.serverless)
}

func (mv *move) draft(legacy *kube.Object) (*kube.Object, error) {
	change, err := mv.convert(legacy)
	if err != nil {
		return nil, err
	}
	draft := converted(legacy, change.Edits)
	draft.SetOwnerReferences(mv.owners)
	draft.SetFinalizers(successorFinalizers(legacy))

	annotations := map[string]string{}
	maps.Copy(annotations, draft.GetAnnotations())
	delete(annotations, machine.BypassAnnotation)
	annotations[machine.HoldAnnotation] = holdValue(draft, true)
	annotations[legacyUIDAnnotation] = string(mv.legacyUID)
	draft.SetAnnotations(annotations)
	return draft, nil
}

func successorFinalizers(legacy *kube.Object) []string {
	finalizers := controllersFinalizers(legacy)
	if !slices.Contains(finalizers, machine.NodeFinalizer) {
		finalizers = append(finalizers, machine.NodeFinalizer)
	}
	return finalizers
}

// deleteAlone deletes a Machine and nothing else. It first removes the finalizers by which the controller would
// delete the server and the Node, and it orphans the dependents, which the default would delete too.
func deleteAlone(ctx context.Context, api kube.API[kube.Object], object *kube.Object) error {
	for object != nil {
		stripped, err := api.Edit(ctx, object, func(object *kube.Object) (*kube.Patch, error) {
			patch, finalizers := kube.NewPatch(object).Pin(), object.GetFinalizers()
			if slices.ContainsFunc(finalizers, controllersFinalizer) {
				patch.Set(slices.DeleteFunc(finalizers, controllersFinalizer), "metadata", "finalizers")
			}
			return patch, nil
		})
		if err == nil && !terminating(stripped) {
			err = api.Delete(ctx, stripped, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)})
		}
		if !apierrors.IsConflict(err) {
			return unlessGone(err)
		}
		if object, err = api.Reread(ctx, object); err != nil {
			return unlessGone(err)
		}
	}
	return nil
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func release(successor *kube.Object) (*kube.Patch, error) {
	if terminating(successor) {
		return nil, successorTerminating(successor)
	}
	return kube.NewPatch(successor).Pin().Annotate(machine.HoldAnnotation, holdValue(successor, false)), nil
}
