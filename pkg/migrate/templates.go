package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// group is what is selected together: a deployment or a set that has none, with all that it has made.
type group struct {
	head *kube.Object
	// sets are those of a deployment.
	sets []*kube.Object
	// raws are the head and the sets, for the backup.
	raws []stored
	// served counts the Machines that do not wait for another server type, by the UID of their set.
	served map[types.UID]int64
	// followers are the tasks of Machines that change only if the head does.
	followers []*plan.Task
}

// formGroups sorts the sets under their deployments, and keeps the groups that are selected.
func (m *migration) formGroups(f *fleet) {
	var sets []*kube.Object
	owned, unclaimed := byController[*kube.Object]{}, map[*kube.Object]stored{}
	for _, raw := range f.sets {
		set := raw.object()
		sets = append(sets, set)
		owned.add(set)
		unclaimed[set] = raw
	}
	for _, raw := range f.deployments {
		g := &group{head: raw.object(), raws: []stored{raw}}
		for _, set := range owned.of(g.head) {
			if unclaimed[set] != nil {
				g.sets, g.raws = append(g.sets, set), append(g.raws, unclaimed[set])
				delete(unclaimed, set)
			}
		}
		if marked(g.head) && m.course.concerns(g.head) {
			m.halfway.confirm(g.head)
		}
		m.keepIfSelected(f, g)
	}
	for _, set := range sets {
		if unclaimed[set] != nil {
			m.keepIfSelected(f, &group{head: set, raws: []stored{unclaimed[set]}})
		}
	}
}

func (m *migration) keepIfSelected(f *fleet, g *group) {
	members := append([]*kube.Object{g.head}, g.sets...)
	picked := false
	for _, member := range members {
		picked = m.picks(member) || picked // Each name has to be ticked off.
	}
	if !picked || !slices.ContainsFunc(members, m.course.concerns) {
		return
	}
	g.served = map[types.UID]int64{}
	f.groups = append(f.groups, g)
	for _, member := range members {
		f.groupOf[member.GetUID()] = g
	}
}

// planTemplates returns a task for each deployment with its sets, and for each set that has none.
func (m *migration) planTemplates(ctx context.Context, f *fleet) []*plan.Task {
	var tasks []*plan.Task
	for _, g := range f.groups {
		change, err := m.course.change(g.head, true)
		task := &plan.Task{Step: plan.Step{Target: kube.TargetOf(g.head), Action: plan.Convert, Detail: change.String()}, Problem: err}
		for _, warning := range change.Warnings {
			m.plan.Warn(fmt.Sprintf("%s: %s", task.Target, warning))
		}
		var others []*plan.Task
		switch {
		case err != nil || !m.course.changesTemplates():
		case g.head.GetKind() == machine.KindDeployment:
			others = m.planDeployment(ctx, task, f, g, change)
		case len(change.Edits) > 0:
			m.planSet(ctx, task, f, g.head, change)
		}
		m.findings.addTemplate(task, g.head, change)
		m.backup.keep(task, g.raws...)
		if task.Do != nil || task.Problem != nil || m.Selection.byName() {
			tasks = append(tasks, task)
			for _, follower := range g.followers {
				follower.Needs = []*plan.Task{task}
			}
		}
		tasks = append(tasks, others...)
	}
	return tasks
}

// planDeployment fills in the deployment's task. It returns a task for each old set that cannot be converted,
// since that is no reason to hold up its deployment.
func (m *migration) planDeployment(ctx context.Context, task *plan.Task, all *fleet, g *group, change machine.Change) []*plan.Task {
	f, err := newFamily(g.head, g.sets)
	if err != nil {
		task.Problem = err
		return nil
	}
	if m.needsPause(f, change) {
		task.Along = []plan.Step{{Target: kube.TargetOf(f.current), Action: plan.Convert, Detail: "the deployment's template, so that no machine is replaced"}}
	}
	others, oldSetErr := m.planOldSets(ctx, task, f, converted(g.head, change.Edits))
	if len(change.Edits) == 0 && len(task.Along) == 0 && !f.marked() {
		return others
	}
	switch {
	case f.marked():
		task.Detail = cmp.Or(task.Detail, "finish an earlier run")
	case task.Detail == "":
		task.Detail = "its sets only"
	}
	if terminating(g.head) {
		task.Problem = plan.Skipf(reason.Terminating, "it is being deleted").Thenf("wait until it is gone")
		return others
	}

	r := &retemplate{migration: m, planned: g.head, plannedSets: g.sets}
	if old := f.rollingFrom(); old != nil && all.machineList.err == nil {
		r.stuck = change.ServerType != "" && g.served[f.current.GetUID()] < wanted(f.current)
		if r.stuck {
			task.Detail += "; its stuck rollout then goes on to replace the machines of MachineSet " + old.GetName()
		}
	}
	task.Problem = cmp.Or(all.blind(), m.refuseManaged(ctx, g.head), m.course.vet(ctx, g.head, change), oldSetErr, f.refuseRollout(r.stuck))
	task.Check, task.Do = r.check, r.run
	return others
}

// planOldSets adds the old sets that change to the deployment's task. It returns a task for each that cannot be
// converted, and any problem that does stop the deployment.
func (m *migration) planOldSets(ctx context.Context, task *plan.Task, f family, result *kube.Object) (others []*plan.Task, problem error) {
	for _, set := range f.old {
		change, err := m.course.changeOldSet(set)
		step := plan.Step{Target: kube.TargetOf(set), Action: plan.Convert, Detail: change.String()}
		if err != nil {
			others = append(others, &plan.Task{Step: step, Problem: err})
			continue
		}
		if len(change.Edits) > 0 && f.current != nil {
			change.Edits = keepDistinct(set, change.Edits, result)
		}
		if len(change.Edits) > 0 {
			task.Along = append(task.Along, step)
			problem = cmp.Or(problem, m.course.vet(ctx, set, change))
		}
	}
	return others, problem
}

// needsPause reports whether the deployment or its current set has to change.
func (m *migration) needsPause(f family, change machine.Change) bool {
	if f.current == nil {
		return false
	}
	if len(change.Edits) > 0 || f.marked() {
		return true
	}
	// The set never gets a change that would make it differ from its deployment.
	setChange, err := m.course.change(f.current, true)
	return (len(setChange.Edits) > 0 || err != nil) && len(m.mirror(f.current, f.deployment)) > 0
}

// planSet fills in the task of a set with no deployment. A set never compares its Machines with its template.
func (m *migration) planSet(ctx context.Context, task *plan.Task, all *fleet, set *kube.Object, change machine.Change) {
	edit := func(api kube.API[kube.Object]) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := api.Edit(ctx, set, func(live *kube.Object) (*kube.Patch, error) {
				if len(live.GetOwnerReferences()) > len(set.GetOwnerReferences()) {
					return nil, changedSincePlan("it got an owner")
				}
				change, err := m.course.change(live, true)
				return patchFor(live, change.Edits).Pin(), err
			})
			return err
		}
	}
	task.Problem = cmp.Or(all.blind(), m.refuseManaged(ctx, set), m.course.vet(ctx, set, change))
	task.Check, task.Do = edit(m.sets.DryRun()), edit(m.sets)
}

func changedSincePlan(what string) error {
	return plan.Failf(reason.Conflict, "%s after the plan was made", what).Thenf(plan.RunAgain)
}
