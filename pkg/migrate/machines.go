package migrate

import (
	"context"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// planMachine returns nil for a Machine that there is nothing to say about.
func (m *migration) planMachine(ctx context.Context, object *kube.Object, raw stored) *plan.Task {
	if !m.Selection.picks(object) {
		return nil
	}
	change, err := m.Rules.Convert(object.Object)
	task := &plan.Task{Step: plan.Step{Target: targetOf(object), Action: plan.Convert, Detail: change.String()}, Problem: err}
	switch {
	case err != nil:
		return task
	case len(change.Edits) > 0:
		if task.Problem = m.refuseManaged(ctx, object); task.Problem == nil {
			task.Problem = m.refuseWithoutBypass(ctx, object)
		}
		task.Check = func(ctx context.Context) error { return m.checkMachine(ctx, raw.object()) }
		task.Do = func(ctx context.Context) error { return m.convertMachine(ctx, raw.object()) }
		m.backup.keep(task, raw)
		return task
	case m.Selection.byName() && !held(object):
		return task
	default:
		return nil
	}
}

func (m *migration) checkMachine(ctx context.Context, object *kube.Object) error {
	if hasBypass(object) {
		return plan.ErrUnverified // The stored annotation has to go first.
	}
	_, err := m.editSpec(ctx, m.machines.DryRun(), object)
	return err
}

func (m *migration) convertMachine(ctx context.Context, object *kube.Object) error {
	// An annotation that is already there is no sign of intent, so admission refuses it.
	object, err := m.machines.Edit(ctx, object, withoutBypass)
	if err == nil {
		object, err = m.editSpec(ctx, m.machines, object)
	}
	if err == nil {
		// The hook that strips it may have stopped, or may pass over this one Machine.
		_, err = m.machines.Edit(ctx, object, withoutBypass)
	}
	return err
}

func (m *migration) editSpec(ctx context.Context, api kube.API[kube.Object], object *kube.Object) (*kube.Object, error) {
	return api.Edit(ctx, object, func(object *kube.Object) (*kube.Patch, error) {
		change, err := m.Rules.Convert(object.Object)
		if err != nil {
			return nil, err
		}
		if len(change.Edits) == 0 {
			return nil, plan.ErrUnchanged
		}
		patch := patchFor(object, change.Edits)
		stripped, err := m.bypass.stripped(ctx, m.machines, object)
		if stripped {
			patch.Annotate(machine.BypassAnnotation, "true")
		}
		return patch, err
	})
}
