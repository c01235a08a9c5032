package migrate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// planRestores returns the task that brings the legacy CRD back, if need be, and one for each legacy Machine.
func (b *backward) planRestores(ctx context.Context, f *fleet) (crd, tasks []*plan.Task) {
	if !b.movesLegacy() || f.legacyList.err != nil || f.machineList.err != nil {
		return nil, nil // The look-up is reported.
	}
	restores := b.pendingRestores(f)
	var obstacle error
	if len(restores) > 0 {
		var moves []*move
		for _, rs := range restores {
			moves = append(moves, rs.move)
		}
		obstacle = b.legacyObstacle(ctx, f, moves)
	}
	nodes := b.savedNodes()
	for _, rs := range restores {
		task := &plan.Task{Step: plan.Step{Target: b.legacy.Target("", rs.name), Action: plan.Migrate}, Problem: obstacle}
		if obstacle == nil {
			task.Problem = rs.plan(ctx, task, nodes[rs.name])
		}
		tasks = append(tasks, task)
	}
	// A CRD that had Machines comes back only with them.
	emptyCRD := b.saved.crd != nil && len(b.saved.legacy) == 0 && b.Selection.everything()
	if emptyCRD || slices.ContainsFunc(tasks, (*plan.Task).Runnable) {
		crd = b.planCRDReturn(ctx)
	}
	for _, task := range tasks {
		task.Needs = crd
	}
	return crd, tasks
}

// pendingRestores returns the saved legacy Machines that a current Machine stands in for.
func (b *backward) pendingRestores(f *fleet) []*restore {
	live := map[string]stored{}
	for _, raw := range f.legacy {
		live[raw.object().GetName()] = raw
	}
	var restores []*restore
	for _, name := range slices.Sorted(maps.Keys(b.saved.legacy)) {
		legacy, successor := live[name].object(), f.successors[name].object()
		mv := &move{migration: b.migration, name: name, old: live[name], successor: f.successors[name]}
		if successor != nil {
			mv.legacyUID = legacyUID(successor)
		}
		original := b.saved.original(name, mv.legacyUID)
		switch {
		case !b.picks(original):
		case legacy == nil && successor == nil:
			b.gone = append(b.gone, kube.TargetOf(original).String())
		case legacy != nil && (mv.legacyUID == "" || (mv.legacyUID == legacy.GetUID() && onlyCollectionLeft(successor))):
			// It was never moved, or it is back.
		default:
			restores = append(restores, &restore{move: mv, original: original})
		}
	}
	return restores
}

// savedNodes returns the saved Nodes by the name of the legacy Machine that they were linked to.
func (b *backward) savedNodes() map[string][]*kube.Object {
	nodes := map[string][]*kube.Object{}
	byNodeRef := map[string]string{}
	for name := range b.saved.legacy {
		byNodeRef[nodeRef(b.saved.original(name, ""))] = name
	}
	for uid, versions := range b.saved.objects {
		if versions[0].target.Kind != "Node" {
			continue
		}
		node := b.saved.earliest(uid)
		name := byNodeRef[node.GetName()]
		if i := slices.IndexFunc(node.GetOwnerReferences(), refersToLegacy); i >= 0 {
			name = node.GetOwnerReferences()[i].Name
		}
		nodes[name] = append(nodes[name], node)
	}
	return nodes
}

func refersToLegacy(ref metav1.OwnerReference) bool {
	return ref.APIVersion == machine.LegacyKind().GroupVersion().String() && ref.Kind == machine.KindMachine
}

// plan fills in the task, or returns why it cannot run.
func (rs *restore) plan(ctx context.Context, task *plan.Task, savedNodes []*kube.Object) error {
	legacy, successor := rs.old.object(), rs.successor.object()
	if legacy != nil && onlyCollectionLeft(legacy) {
		legacy = nil
	}
	if err := rs.refuse(legacy, successor); err != nil {
		return err
	}
	if err := cmp.Or(rs.refuseManaged(ctx, successor), rs.refuseLostNodes(ctx, savedNodes)); err != nil {
		return err
	}
	if err := rs.planRetag(ctx, legacy != nil); err != nil {
		return err
	}
	if err := rs.refuseNamesake(legacy, successor); err != nil {
		return err
	}
	task.Detail = "finish the move back"
	if legacy == nil {
		task.Detail = machine.Group + " back to " + machine.LegacyGroup
		var err error
		if rs.owners, err = rs.liveOwners(ctx, rs.original); err != nil {
			return err
		}
		if _, err := rs.draft(successor); err != nil {
			return err
		}
	}

	rs.announce(task, "hand back")
	if !rs.byHand {
		task.Detail += ", delete " + kube.TargetOf(successor).String() + " and keep its server"
	}
	task.Check, task.Do = rs.check, rs.run
	return nil
}

// refuse returns a problem unless the two Machines stand for the saved one, and nothing else has a claim on them.
// The legacy one may be nil.
func (rs *restore) refuse(legacy, successor *kube.Object) error {
	mark := legacyUID(successor)
	// An undo that was stopped has marked the successor with the UID of the legacy Machine that it created.
	paired := legacy != nil && mark == legacy.GetUID()
	if mark != rs.original.GetUID() && (!paired || !held(successor)) {
		return anotherObject()
	}
	if terminating(successor) || (legacy != nil && terminating(legacy)) {
		return plan.Skipf(reason.Terminating, "it is being deleted, and an undo would bring it back").Thenf("wait until it is gone")
	}
	for _, ref := range successor.GetOwnerReferences() {
		if !slices.ContainsFunc(rs.original.GetOwnerReferences(), func(saved metav1.OwnerReference) bool { return saved.UID == ref.UID }) {
			return plan.Failf(reason.ChangedSince, "%s has got the owner %s %s since the migration", kube.TargetOf(successor), ref.Kind, ref.Name).
				Thenf("remove that owner, then %s; or keep the Machine as it is", plan.RunAgain)
		}
	}
	return refuseForeignFinalizers(successor)
}

// refuseLostNodes returns a problem if a saved Node is still there, but belongs to another Machine now.
func (rs *restore) refuseLostNodes(ctx context.Context, saved []*kube.Object) error {
	for _, was := range saved {
		if slices.ContainsFunc(rs.nodes, func(n node) bool { return n.Name == was.GetName() }) {
			continue
		}
		live, err := rs.client.Nodes().Metadata().Find(ctx, "", was.GetName())
		if err != nil {
			return err
		}
		if live != nil && live.UID == was.GetUID() {
			return plan.Failf(reason.ChangedSince, "the label %s of its Node %s has changed since the migration", machine.OwnedByLabel, live.Name).
				Thenf("if the Node is still this Machine's, set that label to %s, then %s", rs.successor.object().GetUID(), plan.RunAgain)
		}
	}
	return nil
}
