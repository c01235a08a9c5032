package migrate

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// planTemplates returns a task for each deployment with its sets, and for each set that has none.
func (m *migration) planTemplates(ctx context.Context, f *fleet) []*plan.Task {
	var tasks []*plan.Task
	blind := unknown("the deployments and their sets", f.setList, f.deploymentList)

	// Sets without a controller are under the empty UID.
	byController, raws := map[types.UID][]*kube.Object{}, map[*kube.Object]stored{}
	var sets []*kube.Object
	for _, raw := range f.sets {
		set := raw.object()
		controller := cmp.Or(metav1.GetControllerOfNoCopy(set), &metav1.OwnerReference{}).UID
		sets, byController[controller], raws[set] = append(sets, set), append(byController[controller], set), raw
	}
	claimed := map[*kube.Object]bool{}
	for _, raw := range f.deployments {
		deployment := raw.object()
		picked, saved := m.Selection.picks(deployment), []stored{raw}
		var own []*kube.Object
		for _, set := range slices.Concat(byController[deployment.GetUID()], byController[""]) {
			if !claimed[set] && owns(deployment, set) {
				own, saved, claimed[set] = append(own, set), append(saved, raws[set]), true
				picked = m.Selection.picks(set) || picked
			}
		}
		if picked {
			task, others := m.planDeployment(ctx, deployment, own, blind)
			m.backup.keep(task, saved...)
			tasks = append(append(tasks, task), others...)
		}
	}
	for _, set := range sets {
		if !claimed[set] && m.Selection.picks(set) {
			task := m.planSet(ctx, set, blind)
			m.backup.keep(task, raws[set])
			tasks = append(tasks, task)
		}
	}
	return slices.DeleteFunc(tasks, func(task *plan.Task) bool { return task.Do == nil && task.Problem == nil && !m.Selection.byName() })
}

// planDeployment also returns a task for each old set that cannot be converted, since that is
// no reason to hold up its deployment.
func (m *migration) planDeployment(ctx context.Context, deployment *kube.Object, sets []*kube.Object, blind error) (task *plan.Task, others []*plan.Task) {
	change, convertErr := m.Rules.Convert(deployment.Object)
	task = &plan.Task{Step: plan.Step{Target: targetOf(deployment), Action: plan.Convert, Detail: change.String()}}
	f, familyErr := newFamily(deployment, sets)
	if task.Problem = cmp.Or(convertErr, familyErr); task.Problem != nil || !m.convertsTemplates() {
		return task, nil
	}

	if m.needsPause(f, change) {
		task.Along = []plan.Step{{Target: targetOf(f.current), Action: plan.Convert, Detail: "the deployment's template, so that no machine is replaced"}}
	}
	for _, set := range f.old {
		step := plan.Step{Target: targetOf(set), Action: plan.Convert}
		if setChange, err := m.historyRules().Convert(set.Object); err != nil {
			others = append(others, &plan.Task{Step: step, Problem: err})
		} else if step.Detail = setChange.String(); len(setChange.Edits) > 0 {
			task.Along = append(task.Along, step)
		}
	}
	typeErr := m.checkServerType(ctx, deployment, change)
	if len(change.Edits) == 0 && len(task.Along) == 0 && !f.marked() {
		return task, others
	}
	switch {
	case f.marked():
		task.Detail = cmp.Or(task.Detail, "finish an earlier run")
	case task.Detail == "":
		task.Detail = "its sets only"
	}
	if terminating(deployment) {
		task.Problem = plan.Skipf("Terminating", "it is being deleted").Thenf("wait until it is gone")
	}
	task.Problem = cmp.Or(blind, task.Problem, f.refuseRollout(), m.refuseManaged(ctx, deployment), typeErr)
	r := &retemplate{migration: m, planned: deployment, plannedSets: sets}
	task.Check, task.Do = r.check, r.run
	return task, others
}

// needsPause reports whether the deployment or its current set has to change.
func (m *migration) needsPause(f family, change machine.Change) bool {
	if f.current == nil {
		return false
	}
	setChange, err := m.Rules.Convert(f.current.Object)
	return len(change.Edits) > 0 || len(setChange.Edits) > 0 || err != nil || f.marked()
}

// historyRules are for old sets. They make no more machines, so they keep their server type.
func (m *migration) historyRules() machine.Rules {
	rules := m.Rules
	rules.ServerTypes = nil
	return rules
}

// planSet is for a set with no deployment. A set never compares its Machines with its template.
func (m *migration) planSet(ctx context.Context, set *kube.Object, blind error) *plan.Task {
	change, err := m.Rules.Convert(set.Object)
	task := &plan.Task{Step: plan.Step{Target: targetOf(set), Action: plan.Convert, Detail: change.String()}, Problem: err}
	typeErr := m.checkServerType(ctx, set, change)
	if len(change.Edits) == 0 {
		return task
	}
	edit := func(api kube.API[kube.Object]) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := api.Edit(ctx, set, func(live *kube.Object) (*kube.Patch, error) {
				if len(live.GetOwnerReferences()) > len(set.GetOwnerReferences()) {
					return nil, changedSincePlan("it got an owner")
				}
				change, err := m.Rules.Convert(live.Object)
				return patchFor(live, change.Edits).Pin(), err
			})
			return err
		}
	}
	task.Problem = cmp.Or(blind, m.refuseManaged(ctx, set), typeErr)
	task.Check, task.Do = edit(m.sets.DryRun()), edit(m.sets)
	return task
}

func changedSincePlan(what string) error {
	return plan.Failf("Conflict", "%s after the plan was made", what).Thenf(plan.RunAgain)
}
