package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// planLegacy returns a task for each Machine to move, and then the one that removes their CRD.
func (m *migration) planLegacy(ctx context.Context, f *fleet) (tasks, removal []*plan.Task) {
	if !m.movesLegacy() || f.legacyList.err != nil {
		return nil, nil
	}
	if moves := m.pendingMoves(f); len(moves) > 0 {
		obstacle := m.legacyObstacle(ctx, f, moves)
		selectors := setSelectors(f.sets)
		for _, mv := range moves {
			task := &plan.Task{Step: plan.Step{Target: m.legacy.Target("", mv.name), Action: plan.Migrate}, Problem: obstacle}
			if obstacle == nil {
				task.Problem = m.planMove(ctx, task, mv, selectors)
			}
			tasks = append(tasks, task)
		}
	}
	if f.legacyList.served && m.Selection.everything() {
		removal = m.planLegacyCRD(ctx, tasks)
	}
	return tasks, removal
}

// pendingMoves returns the legacy Machines, and the held Machines whose legacy one is gone already.
func (m *migration) pendingMoves(f *fleet) []*move {
	var moves []*move
	alone := maps.Clone(f.successors)
	for _, raw := range f.legacy {
		legacy := raw.object()
		mv := &move{migration: m, name: legacy.GetName(), legacyUID: legacy.GetUID(), old: raw, successor: f.successors[legacy.GetName()]}
		delete(alone, mv.name)
		successor := mv.successor.object()
		finished := successor != nil && legacyUID(successor) == mv.legacyUID && !held(successor) && onlyCollectionLeft(legacy)
		if m.picks(legacy) && !finished {
			moves = append(moves, mv)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(alone)) {
		if successor := alone[name].object(); m.picks(successor) {
			moves = append(moves, &move{migration: m, name: name, legacyUID: legacyUID(successor), successor: alone[name]})
		}
	}
	return moves
}

// onlyCollectionLeft reports whether we have deleted the object, and the garbage collector has yet to finish.
func onlyCollectionLeft(object *kube.Object) bool {
	return terminating(object) && slices.Equal(object.GetFinalizers(), []string{metav1.FinalizerOrphanDependents})
}

// legacyObstacle returns what stands in the way of every move. If nothing does, the moves have their Nodes.
func (m *migration) legacyObstacle(ctx context.Context, f *fleet, moves []*move) error {
	if err := unknown("the current Machines and sets", f.machineList, f.setList); err != nil {
		return err
	}
	if !f.machineList.served {
		return plan.Failf(reason.CRDMissing, "the cluster has no CRD machines.%s to move it to", machine.Group).
			Thenf("apply the CRDs of a current machine-controller without starting it, then %s", plan.RunAgain)
	}
	if err := m.controller.refuseRunning(ctx); err != nil {
		return err
	}
	return m.findNodes(ctx, moves)
}

func (m *migration) planMove(ctx context.Context, task *plan.Task, mv *move, selectors map[string]labels.Selector) error {
	legacy, successor := mv.old.object(), mv.successor.object()
	task.Detail = "finish the move"
	if legacy != nil {
		if err := refuseLegacy(legacy, successor, selectors); err != nil {
			return err
		}
		if err := m.refuseManaged(ctx, legacy); err != nil {
			return err
		}
	}
	if successor != nil && terminating(successor) {
		return successorTerminating(successor)
	}
	if successor == nil {
		if _, err := m.Rules.Convert(legacy.Object); err != nil {
			return err
		}
	}
	if err := mv.planRetag(ctx, successor != nil); err != nil {
		return err
	}
	if successor == nil {
		change, err := mv.convert(legacy)
		if err == nil {
			err = m.course.vet(ctx, legacy, change)
		}
		if err == nil {
			mv.owners, err = m.liveOwners(ctx, legacy)
		}
		if err != nil {
			return err
		}
		task.Detail = change.String()
	}

	mv.announce(task, "hand over")
	if legacy != nil && !mv.byHand {
		task.Detail += ", delete the legacy object"
	}
	task.Check, task.Do = mv.check, mv.run
	return nil
}

// announce adds the server and the Nodes to the task's detail, and backs up all that the move changes.
func (mv *move) announce(task *plan.Task, nodeVerb string) {
	mv.backup.keep(task, mv.old, mv.successor)
	if mv.server != nil {
		task.Detail += ", retag " + mv.server.String()
		mv.backup.remark(task, serverLine, mv.server.ID, labels.Set(mv.server.Labels))
	}
	if mv.byHand {
		task.Detail += ", hold until you have retagged its server"
	}
	for _, node := range mv.nodes {
		task.Detail += ", " + nodeVerb + " Node " + node.Name
		mv.backup.keep(task, node.raw)
	}
}

// refuseLegacy returns a problem if the Machine is not ours to move.
func refuseLegacy(legacy, successor *kube.Object, selectors map[string]labels.Selector) error {
	if successor != nil {
		if err := refuseNamesake(legacy, successor); err != nil {
			return err
		}
	} else if terminating(legacy) {
		return plan.Skipf(reason.Terminating, "it is being deleted, and a copy would bring it back").
			Thenf("let the old controller finish, or delete its server and remove its finalizers yourself")
	}
	if err := refuseForeignFinalizers(legacy); err != nil {
		return err
	}
	for _, set := range slices.Sorted(maps.Keys(selectors)) {
		if successor == nil && selectors[set].Matches(labels.Set(legacy.GetLabels())) {
			return plan.Skipf(reason.SelectedBySet, "MachineSet %s/%s would adopt it by its labels, and might scale it away", machine.LegacyNamespace, set).
				Thenf("change its labels so that they do not match %s, then %s", selectors[set], plan.RunAgain)
		}
	}
	return nil
}

func refuseForeignFinalizers(object *kube.Object) error {
	if foreign := slices.DeleteFunc(object.GetFinalizers(), knownFinalizer); len(foreign) > 0 {
		return plan.Skipf(reason.ForeignFinalizer, "another controller has put the finalizer %s on it", strings.Join(foreign, ", ")).
			Thenf("have that controller let go of the Machine, then %s", plan.RunAgain)
	}
	return nil
}

func setSelectors(sets []stored) map[string]labels.Selector {
	selectors := map[string]labels.Selector{}
	for _, raw := range sets {
		if set := raw.object(); set.GetNamespace() == machine.LegacyNamespace {
			selectors[set.GetName()] = selectorOf(set)
		}
	}
	return selectors
}

// liveOwners returns the owners that a Machine can keep. A namespaced owner would be looked for
// in kube-system, and when that fails the garbage collector deletes the Machine and so its server.
func (m *migration) liveOwners(ctx context.Context, legacy *kube.Object) ([]metav1.OwnerReference, error) {
	var live []metav1.OwnerReference
	for _, ref := range legacy.GetOwnerReferences() {
		owner, err := m.client.ClusterScopedOwner(ctx, ref)
		if err != nil {
			return nil, err
		}
		if owner == nil || owner.DeletionTimestamp != nil || strings.HasPrefix(ref.APIVersion, machine.LegacyGroup+"/") {
			m.plan.Warn(fmt.Sprintf("Machine %s will not be owned by %s %s, which is namespaced, gone or going", legacy.GetName(), ref.Kind, ref.Name))
			continue
		}
		live = append(live, ref)
	}
	return live, nil
}
