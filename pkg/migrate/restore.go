package migrate

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// restore takes one Machine back to the legacy API. The legacy Machine gets a new UID, so the server and the Node
// have to follow once more. Meanwhile the current Machine is held, as it is during a move.
type restore struct {
	// move has the successor's mark as its legacyUID.
	*move
	// original is the legacy Machine in the backup.
	original *kube.Object
}

func (rs *restore) check(ctx context.Context) error {
	successor := rs.successor.object()
	hold := func(live *kube.Object) (*kube.Patch, error) { return holdFor(live, rs.legacyUID), nil }
	if _, err := rs.machines.DryRun().Edit(ctx, successor, hold); err != nil || rs.old != nil {
		return err
	}
	served, err := rs.legacy.Served(ctx)
	if err != nil {
		return err
	}
	if !served {
		return plan.ErrUnverified
	}
	draft, err := rs.draft(successor)
	if err == nil {
		_, err = rs.legacy.DryRun().Create(ctx, draft)
	}
	return err
}

func (rs *restore) run(ctx context.Context) error {
	// The question may have been on screen for an hour.
	if err := rs.controller.refuseRunning(ctx); err != nil {
		return err
	}
	successor, err := rs.machines.Reread(ctx, rs.successor.object())
	if err != nil {
		return err
	}
	legacy, err := rs.bringBack(ctx, successor)
	if err != nil {
		return err
	}
	successor, err = rs.machines.Edit(ctx, successor, func(successor *kube.Object) (*kube.Patch, error) {
		return holdFor(successor, legacy.GetUID()), rs.refuse(legacy, successor)
	})
	if err != nil {
		return err
	}
	if err := rs.tagBack(ctx, legacy, successor); err != nil {
		return err
	}
	if err := rs.handBackNodes(ctx, legacy, successor); err != nil {
		return err
	}
	return deleteAlone(ctx, rs.machines, successor)
}

// bringBack returns the legacy Machine, created if need be.
func (rs *restore) bringBack(ctx context.Context, successor *kube.Object) (*kube.Object, error) {
	var legacy *kube.Object
	err := kube.Await(ctx, func(ctx context.Context) (settled bool, err error) {
		legacy, err = rs.legacy.Find(ctx, "", rs.name)
		return legacy == nil || !onlyCollectionLeft(legacy), err
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(rs.refuse(legacy, successor), rs.refuseNamesake(legacy, successor)); err != nil {
		return nil, err
	}
	if legacy != nil {
		// A move that was stopped may have removed the finalizers.
		return rs.legacy.Edit(ctx, legacy, func(legacy *kube.Object) (*kube.Patch, error) {
			return withFinalizers(kube.NewPatch(legacy).Pin(), legacy, controllersFinalizers(rs.original)), nil
		})
	}
	draft, err := rs.draft(successor)
	if err != nil {
		return nil, err
	}
	return rs.legacy.Create(ctx, draft)
}

func (rs *restore) draft(successor *kube.Object) (*kube.Object, error) {
	history := slices.Concat(rs.saved.history(rs.original), rs.saved.history(successor))
	fields, err := rs.undoScope(rs.serverless).RevertLegacy(successor.Object, history)
	if err != nil {
		return nil, err
	}
	draft := &kube.Object{Object: fields}
	draft.SetOwnerReferences(rs.owners)

	finalizers := controllersFinalizers(successor)
	if !slices.Contains(rs.original.GetFinalizers(), machine.NodeFinalizer) {
		finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return name == machine.NodeFinalizer })
	}
	draft.SetFinalizers(finalizers)

	annotations := draft.GetAnnotations()
	delete(annotations, legacyUIDAnnotation)
	delete(annotations, machine.HoldAnnotation)
	if others := holdValue(draft, false); others != "" {
		annotations[machine.HoldAnnotation] = others
	}
	draft.SetAnnotations(annotations)
	return draft, nil
}

// refuseNamesake returns a problem if there is a legacy Machine that does not stand for the current one.
// One that a run created just before it was stopped is not marked yet, and is known by its Node or else its spec.
func (rs *restore) refuseNamesake(legacy, successor *kube.Object) error {
	if legacy == nil || legacy.GetUID() == legacyUID(successor) || (nodeRef(legacy) != "" && nodeRef(legacy) == nodeRef(successor)) {
		return nil
	}
	draft, err := rs.draft(successor)
	if err != nil || (nodeRef(legacy) == "" && reflect.DeepEqual(draft.Object["spec"], legacy.Object["spec"])) {
		return err
	}
	return plan.Failf(reason.NameTaken, "a legacy Machine of this name exists, and is another machine").
		Thenf("compare it with %s and retire one; deleting either deletes its server if a controller is running", kube.TargetOf(successor))
}

// tagBack gives the server the legacy Machine's UID, or takes the label away if it had none.
func (rs *restore) tagBack(ctx context.Context, legacy, successor *kube.Object) error {
	uid := string(legacy.GetUID())
	if rs.byHand {
		provider := machine.ProviderOf(successor.Object)
		instruction, _ := provider.Retag(string(successor.GetUID()), uid)
		return plan.Skipf(reason.RetagNeeded, "%s is held, since its server in %s has to get the legacy Machine's UID", kube.TargetOf(successor), provider.Name).
			Thenf("%s, then %s with --assume-retagged", instruction, plan.RunAgain)
	}
	if rs.server != nil && rs.saved.unlabelled[rs.server.ID] {
		uid = ""
	}
	return rs.relabel(ctx, uid, successor.GetUID(), legacy.GetUID(), rs.legacyUID)
}

// handBackNodes gives each Node the label and the owner that it had, with the legacy Machine's UID of now.
func (rs *restore) handBackNodes(ctx context.Context, legacy, successor *kube.Object) error {
	for _, n := range rs.nodes {
		_, err := rs.client.Nodes().Edit(ctx, n.typed(), func(node *corev1.Node) (*kube.Patch, error) {
			own := []types.UID{"", successor.GetUID(), legacy.GetUID(), rs.legacyUID}
			if !slices.Contains(own, types.UID(node.Labels[machine.OwnedByLabel])) {
				return nil, changedSincePlan("the owner of its Node " + node.Name + " changed")
			}
			return handBack(node, rs.saved.earliest(node.UID), legacy.GetUID()), nil
		})
		if err := unlessGone(err); err != nil {
			return err
		}
	}
	return nil
}

// handBack returns the patch for one Node. saved is nil for a Node that has joined since the migration.
func handBack(node *corev1.Node, saved *kube.Object, legacy types.UID) *kube.Patch {
	patch := kube.NewPatch(node)
	if saved == nil {
		return patch.Label(machine.OwnedByLabel, string(legacy))
	}
	if saved.GetLabels()[machine.OwnedByLabel] == "" {
		patch.Label(machine.OwnedByLabel, "")
	} else {
		patch.Label(machine.OwnedByLabel, string(legacy))
	}

	position := slices.IndexFunc(saved.GetOwnerReferences(), refersToLegacy)
	if position < 0 || slices.ContainsFunc(node.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == legacy }) {
		return patch
	}
	owner := saved.GetOwnerReferences()[position]
	owner.UID = legacy
	owners := slices.DeleteFunc(slices.Clone(node.OwnerReferences), refersToLegacy)
	owners = slices.Insert(owners, min(position, len(owners)), owner)
	// The Node's metadata is guarded by value, since its heartbeats keep changing its version.
	return patch.Expect(node.OwnerReferences, "metadata", "ownerReferences").Set(owners, "metadata", "ownerReferences")
}
