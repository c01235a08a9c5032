package ops

import (
	"context"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func (a *apply) addonsTarget() plan.Target { return plan.Target{Kind: "Addons", Name: a.wanted.Name} }

// planAddons adds the add-ons as a plan of their own, so that the Lease is not held while control planes come and go.
// It returns the task that stands for that plan, or nil if the file has no add-ons. A drill keeps those of its archive.
func (a *apply) planAddons(initialized *plan.Task) *plan.Task {
	const stage = "Install add-ons"
	names := addons.NamesIn(a.spec.File)
	if len(names) == 0 || a.state.Record.Isolated {
		return nil
	}
	task := &plan.Task{
		Step:  plan.Step{Target: a.addonsTarget(), Action: plan.Install, Detail: strings.Join(names, ", ")},
		Needs: plan.NonNil(initialized),
	}
	inner := a.seen.addonsPlan
	if inner == nil {
		a.plan.AddLater(stage, task, a.planAddonsAnew)
		return task
	}

	for _, warning := range inner.Warnings {
		a.findings.Warnf("%s", warning)
	}
	var problems plan.Problems
	for innerTask := range inner.Tasks() {
		problems.Add(innerTask.Problem)
		if innerTask.Runnable() {
			task.Along = append(task.Along, innerTask.Step)
		}
	}
	if a.changesUserData() {
		a.plan.AddLater(stage, task, a.planAddonsAnew)
		return task
	}
	if len(task.Along) == 0 {
		task.Problem = problems.Err()
		a.plan.Add(stage, task)
		return task
	}
	if !inner.HasWork() {
		task.Action = plan.Wait
	}
	for _, problem := range problems {
		a.findings.Warnf("an add-on will be left out: %v", problem)
	}
	a.plan.AddLater(stage, task, func(context.Context) (*plan.Plan, error) { return a.underLease(*inner), nil })
	return task
}

// planAddonsAnew plans the add-ons once the cluster is as it will be.
func (a *apply) planAddonsAnew(ctx context.Context) (*plan.Plan, error) {
	inner, _, err := addons.Install(ctx, a.session.API(), a.seen.addonsRequest)
	if err != nil {
		return nil, err
	}
	return a.underLease(*inner), nil
}

// changesUserData reports whether the steps so far change what the autoscaler's new servers have to be told.
func (a *apply) changesUserData() bool {
	listChanges := a.wanted.IsNodeLocal() && !a.finalLocalList().SameAs(a.state.LocalList)
	return a.spec.File.Addons.Autoscaler != nil && (listChanges || a.wanted.SettingsDigest() != a.state.Cluster.SettingsDigest())
}

func (d draft) underLease(p plan.Plan) *plan.Plan {
	p.Lock = d.session.LockAPI
	return &p
}

// skipIfNoPodsCanRun has the tasks skipped if the CNI or the cloud controller has failed. Another add-on's failure does not stop them.
func (a *apply) skipIfNoPodsCanRun(installed *plan.Task, tasks []*plan.Task) {
	for _, task := range tasks {
		do := task.Do
		if installed == nil || do == nil {
			continue
		}
		task.Do = func(ctx context.Context) error {
			if err := a.checkPodsCanRun(ctx, installed); err != nil {
				return err
			}
			return do(ctx)
		}
	}
}

// checkPodsCanRun asks the cluster after a failure, since an add-on that this run has refused may be running well.
func (a *apply) checkPodsCanRun(ctx context.Context, installed *plan.Task) error {
	if plan.OutcomeOf(ctx, installed).OK() {
		return nil
	}
	summaries, err := addons.List(ctx, a.session.API(), true)
	if err != nil {
		return err
	}
	for _, addon := range summaries {
		if a.podsNeed(addon.Name) && addon.State != "Ready" && addon.State != "Foreign" {
			return plan.Unmet(plan.Target{Kind: "Addon", Name: addon.Name})
		}
	}
	return nil
}

// podsNeed reports whether the add-on is the file's CNI, or a cloud controller that Nodes wait for.
func (a *apply) podsNeed(name string) bool {
	if !addons.IsEssential(name) || !slices.Contains(addons.NamesIn(a.spec.File), name) {
		return false
	}
	return name == string(a.spec.File.Network.CNI) || a.state.ExternalCloud
}
