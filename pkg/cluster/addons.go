package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func (c *Cluster) addonsTarget() plan.Target {
	return plan.Target{Kind: "Addons", Name: c.Cluster.Name}
}

// addonsStep is the add-ons' part of an apply.
type addonsStep struct {
	*Cluster
	request addons.Request
	// inner is their plan. For a new cluster it is made only once there is an API.
	inner *plan.Plan

	// mu guards the rest.
	mu sync.Mutex
	// doubtful is set from an add-on's failure until it is known whether pods can run all the same.
	doubtful bool
	noPods   error
}

// plan makes the add-ons one task, so that the Lease is not held while control planes come and go.
func (a *addonsStep) plan(initialized *plan.Task) {
	names := addons.NamesIn(a.File)
	if len(names) == 0 {
		return
	}
	task := &plan.Task{
		Step:  plan.Step{Target: a.addonsTarget(), Action: plan.Install, Detail: strings.Join(names, ", ")},
		Needs: node.Present(initialized), Nested: true,
	}
	a.Plan.Add("Install add-ons", task)
	if a.inner == nil {
		task.Do = a.run
		return
	}
	for _, warning := range a.inner.Warnings {
		a.Plan.Warn(warning)
	}
	var problems plan.Problems
	for inner := range a.inner.Tasks() {
		problems.Add(inner.Problem)
		if inner.Runnable() {
			task.Along, task.Do = append(task.Along, inner.Step), a.run
		}
	}
	if task.Do == nil {
		task.Problem, a.doubtful = problems.Err(), len(problems) > 0
		return
	}
	if !a.inner.HasWork() {
		task.Action = plan.Wait
	}
	for _, problem := range problems {
		a.Plan.Warn("an add-on will be left out: " + problem.Error())
	}
}

func (a *addonsStep) run(ctx context.Context) (err error) {
	defer func() { a.doubtful = err != nil }()
	if a.inner == nil {
		if a.inner, err = a.planLate(ctx); err != nil {
			return err
		}
	}
	if !a.inner.HasWork() {
		return plan.RunWithin(ctx, a.inner)
	}
	return a.locked(ctx, func(ctx context.Context) error { return plan.RunWithin(ctx, a.inner) })
}

func (a *addonsStep) planLate(ctx context.Context) (*plan.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	p, _, err := addons.Install(ctx, a.Client, a.request)
	if err != nil {
		return nil, err
	}
	for _, warning := range p.Warnings {
		a.Dialer.Terminal.Note("Warning: " + warning)
	}
	return p, nil
}

// needPods has later tasks skipped if the CNI or the cloud controller has failed. Another add-on's failure does not stop them.
func (a *addonsStep) needPods(tasks ...*plan.Task) {
	for _, task := range tasks {
		if do := task.Do; do != nil {
			task.Do = func(ctx context.Context) error {
				if err := a.checkPodsCanRun(ctx); err != nil {
					return err
				}
				return do(ctx)
			}
		}
	}
}

// checkPodsCanRun asks the cluster, since an add-on that this run has refused may be running well.
func (a *addonsStep) checkPodsCanRun(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.doubtful {
		return a.noPods
	}
	summaries, err := addons.List(ctx, a.Client, true)
	if err != nil {
		return err
	}
	a.doubtful = false
	for _, addon := range summaries {
		// Nodes that did not register with the external cloud provider do not wait for its controller.
		needed := addons.IsEssential(addon.Name) && slices.Contains(addons.NamesIn(a.File), addon.Name) &&
			(addon.Name == string(a.File.Network.CNI) || a.Fleet.Cluster.ExternalCloud)
		if needed && addon.State != "Ready" && addon.State != "Foreign" {
			a.noPods = plan.Unmet(plan.Target{Kind: "Addon", Name: addon.Name})
		}
	}
	return a.noPods
}

func (c *Cluster) locked(ctx context.Context, work func(context.Context) error) error {
	ctx, unlock, err := c.Client.Lock(ctx, c.Timeout, c.Dialer.Terminal.Note)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}
