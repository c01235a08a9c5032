package cluster

import (
	"context"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func (c *Cluster) addonsTarget() plan.Target {
	return plan.Target{Kind: "Addons", Name: c.Cluster.Name}
}

// planAddons makes the add-ons one task, so that the Lease is not held while control planes come and go.
func (c *Cluster) planAddons(ctx context.Context, request addons.Request, initialized *plan.Task) (*plan.Task, error) {
	names := addons.NamesIn(c.File)
	if len(names) == 0 {
		return nil, nil
	}
	task := &plan.Task{Step: plan.Step{Target: c.addonsTarget(), Action: plan.Install, Detail: strings.Join(names, ", ")}, Needs: node.Present(initialized)}
	c.Plan.Add("Install add-ons", task)
	if c.IsNew() {
		task.Do = func(ctx context.Context) error {
			p, _, err := addons.Install(ctx, c.Client, request)
			if err != nil {
				return err
			}
			return c.runLocked(ctx, p)
		}
		return task, nil
	}

	p, _, err := addons.Install(ctx, c.Client, request)
	if err != nil {
		return nil, err
	}
	for _, warning := range p.Warnings {
		c.Plan.Warn(warning)
	}
	var problems plan.Problems
	for inner := range p.Tasks() {
		if problems.Add(inner.Problem); inner.Runnable() {
			task.Along, task.Do = append(task.Along, inner.Step), func(ctx context.Context) error { return c.runLocked(ctx, p) }
		}
	}
	switch {
	case task.Do == nil:
		task.Problem = problems.Err()
	case !p.HasWork():
		task.Action = plan.Wait
	}
	for _, problem := range problems {
		if task.Do != nil {
			c.Plan.Warn("an add-on will be left out: " + problem.Error())
		}
	}
	return task, nil
}

func (c *Cluster) runLocked(ctx context.Context, p *plan.Plan) error {
	if c.IsNew() {
		for _, warning := range p.Warnings {
			c.Dialer.Terminal.Note("Warning: " + warning)
		}
	}
	if !p.HasWork() {
		return plan.RunWithin(ctx, p, c.Concurrency)
	}
	return c.locked(ctx, func(ctx context.Context) error { return plan.RunWithin(ctx, p, c.Concurrency) })
}

func (c *Cluster) locked(ctx context.Context, work func(context.Context) error) error {
	ctx, unlock, err := c.Client.Lock(ctx, c.Timeout, c.Dialer.Terminal.Note)
	if err != nil {
		return err
	}
	defer unlock()
	return work(ctx)
}
