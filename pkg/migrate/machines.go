package migrate

import (
	"cmp"
	"context"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// planMachine adds a task to the fleet, unless there is nothing to say about the Machine.
func (m *migration) planMachine(ctx context.Context, f *fleet, object *kube.Object, raw stored) {
	owner := controllerOf(object)
	group, picked := f.groupOf[owner], m.picks(object)
	if !picked && group == nil {
		return
	}
	edit := machineEdit{migration: m}
	var err error
	edit.retype, err = m.waitsForServer(ctx, object)
	if group != nil && !edit.retype && !terminating(object) {
		group.served[owner]++
	}
	if !m.course.concerns(object) {
		if group != nil {
			f.strangers = append(f.strangers, kube.TargetOf(object).String())
		}
		return
	}
	change, changeErr := m.course.change(object, edit.retype)
	task := &plan.Task{Step: plan.Step{Target: kube.TargetOf(object), Action: plan.Convert, Detail: change.String()}}
	task.Problem = cmp.Or(changeErr, err)
	if task.Problem == nil && len(change.Edits) == 0 {
		if picked && m.Selection.byName() && !held(object) {
			f.machineTasks = append(f.machineTasks, task)
		}
		return
	}
	if task.Problem == nil {
		task.Problem = edit.refuse(ctx, object, change)
		task.Check = func(ctx context.Context) error { return edit.check(ctx, raw.object()) }
		task.Do = func(ctx context.Context) error { return edit.run(ctx, raw.object()) }
		m.backup.keep(task, raw)
	}
	if !m.course.followsTemplate(change) {
		f.machineTasks = append(f.machineTasks, task)
		return
	}
	f.followers = append(f.followers, task)
	if group != nil {
		group.followers = append(group.followers, task)
	}
	if owner != "" {
		task.Problem = cmp.Or(task.Problem, f.blind())
	}
}

// machineEdit changes a Machine's spec, which admission allows only with the bypass annotation.
type machineEdit struct {
	*migration
	// retype is set if the Machine has no server, and gets another server type.
	retype bool
}

func (e machineEdit) refuse(ctx context.Context, object *kube.Object, change machine.Change) error {
	if err := e.refuseManaged(ctx, object); err != nil {
		return err
	}
	if err := e.course.vet(ctx, object, change); err != nil {
		return err
	}
	return e.refuseWithoutBypass(ctx, object)
}

func (e machineEdit) check(ctx context.Context, object *kube.Object) error {
	if hasBypass(object) {
		return plan.ErrUnverified // The stored annotation has to go first.
	}
	_, err := e.editSpec(ctx, e.machines.DryRun(), object)
	return err
}

func (e machineEdit) run(ctx context.Context, object *kube.Object) error {
	// An annotation that is already there is no sign of intent, so admission refuses it.
	object, err := e.machines.Edit(ctx, object, withoutBypass)
	if err == nil {
		object, err = e.editSpec(ctx, e.machines, object)
	}
	if err == nil {
		// The hook that strips it may have stopped, or may pass over this one Machine.
		_, err = e.machines.Edit(ctx, object, withoutBypass)
	}
	return err
}

func (e machineEdit) editSpec(ctx context.Context, api kube.API[kube.Object], object *kube.Object) (*kube.Object, error) {
	return api.Edit(ctx, object, func(object *kube.Object) (*kube.Patch, error) {
		change, err := e.course.change(object, e.retype)
		if err != nil {
			return nil, err
		}
		if len(change.Edits) == 0 {
			return nil, plan.ErrUnchanged
		}
		patch := patchFor(object, change.Edits)
		if e.retype {
			if err := e.refuseServed(ctx, object); err != nil {
				return nil, err
			}
			patch.Pin()
		}
		stripped, err := e.bypass.stripped(ctx, e.machines, object)
		if stripped {
			patch.Annotate(machine.BypassAnnotation, "true")
		}
		return patch, err
	})
}
