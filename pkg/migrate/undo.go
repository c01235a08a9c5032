package migrate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// PlanUndo returns what it takes to put back what the migrations that wrote the backups have changed.
// Of the rules, it takes back only the conversions that they name, and any server type.
func PlanUndo(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud, options Options, saved *Archive) Job {
	m := newMigration(client, cloud, options)
	b := &backward{migration: m}
	m.course, m.saved = b, saved
	m.plan.Warnings = slices.Clone(saved.warnings)
	fleet := m.observe(ctx)
	crd, restores := b.planRestores(ctx, fleet)
	templates := m.planTemplates(ctx, fleet)

	m.plan.Add("Look-ups", slices.Concat(m.unreadable, b.planMissing())...)
	m.plan.Add("Deployments and sets", templates...)
	m.plan.Add("Machines", fleet.followers...)
	m.plan.Add("Legacy API", crd...)
	m.plan.Add("Legacy Machines", restores...)
	b.warnOfWhatStays(fleet)
	m.warnOfServerTypes(ctx)
	m.plan.Prepare = b.prepare
	return Job{Plan: &m.plan, halfway: &m.halfway}
}

// backward is the course of an undo.
type backward struct {
	*migration
	// controllerAsked is set once a change needs machine-controller to be stopped, and controllerProblem is the answer.
	controllerAsked   bool
	controllerProblem error
	// gone names the saved objects that the cluster no longer has.
	gone []string
}

func (*backward) changesTemplates() bool { return true }

func (b *backward) changesTypes() bool { return b.saved.retypes }

// concerns leaves out a Machine that gives way to its legacy one.
func (b *backward) concerns(object *kube.Object) bool {
	return b.saved.objects[object.GetUID()] != nil && !b.givesWay(kube.TargetOf(object))
}

func (b *backward) givesWay(target plan.Target) bool {
	return b.movesLegacy() && target == b.machines.Target(machine.LegacyNamespace, target.Name) && b.saved.legacy[target.Name] != nil
}

// undoScope returns the conversions that the user wants taken back.
func (m *migration) undoScope(retype bool) machine.Undo {
	return machine.Undo{ProviderSpec: m.Rules.ProviderSpec, Location: m.Rules.Location, ServerType: retype}
}

func (b *backward) change(object *kube.Object, retype bool) (machine.Change, error) {
	history := b.saved.history(object)
	if len(history) == 0 {
		return machine.Change{}, nil
	}
	if first := (&kube.Object{Object: history[0].Object}); marked(first) || held(first) {
		return machine.Change{}, needsEarlierBackup()
	}
	return b.undoScope(retype).Revert(object.Object, history)
}

func needsEarlierBackup() error {
	return plan.Failf(reason.BackupIncomplete, "the backups have it only half migrated").
		Thenf("add the backup of the earlier run, which was stopped")
}

func (b *backward) changeOldSet(set *kube.Object) (machine.Change, error) {
	return b.undoScope(true).RevertOldSet(set.Object, b.saved.history(set))
}

// followsTemplate keeps the Machines of a deployment that cannot go back in the form that it has.
func (*backward) followsTemplate(machine.Change) bool { return true }

func (b *backward) vet(ctx context.Context, object *kube.Object, change machine.Change) error {
	// A current controller erases providerConfig, and takes all templates that have it for equal.
	if change.Renamed || (marked(object) && machine.HasProviderConfig(object.Object)) {
		if err := b.refuseController(ctx); err != nil {
			return err
		}
	}
	if object.GetKind() != machine.KindDeployment || len(change.Edits) == 0 {
		return nil
	}
	return b.tryOldForm(ctx, object)
}

func (b *backward) refuseController(ctx context.Context) error {
	if !b.controllerAsked {
		b.controllerAsked, b.controllerProblem = true, b.controller.refuseRunning(ctx)
	}
	return b.controllerProblem
}

// tryOldForm asks admission, in a dry run, whether a deployment may have its old template.
func (b *backward) tryOldForm(ctx context.Context, deployment *kube.Object) error {
	preview, err := b.deployments.DryRun().Edit(ctx, deployment, func(live *kube.Object) (*kube.Patch, error) {
		change, err := b.change(live, true)
		return patchFor(live, change.Edits), err
	})
	const next = "go back to a machine-controller and webhook that take the old form, or keep the new one"
	switch {
	case kube.Denied(err) || apierrors.IsInvalid(err):
		return plan.Failf(reason.OldFormRefused, "the cluster no longer accepts its old form: %w", err).Thenf(next)
	case err == nil && !b.sticks(preview):
		return plan.Failf(reason.OldFormRefused, "the cluster no longer accepts its old form: admission converts it again").Thenf(next)
	default:
		return err
	}
}

// prepare looks for the controller again, since the question may have been on screen for an hour.
func (b *backward) prepare(ctx context.Context) error {
	if b.controllerAsked && b.controllerProblem == nil {
		if err := b.controller.refuseRunning(ctx); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
	}
	return b.saveBackup(ctx, "machines-undo", undoLine+"\n")
}

// planMissing looks for the saved objects that the cluster does not have. It returns a task for each whose name
// another object has, which may mean that this is the wrong cluster.
func (b *backward) planMissing() []*plan.Task {
	if len(b.unreadable) > 0 {
		return nil
	}
	var tasks []*plan.Task
	for uid, versions := range b.saved.objects {
		target := versions[0].target
		live := b.saved.live[target]
		if target.Group != machine.Group || b.saved.objects[live] != nil || b.givesWay(target) ||
			!b.Selection.covers(target.Namespace) || !b.picks(b.saved.earliest(uid)) {
			continue
		}
		// The controller may well make a set of the same name again.
		if live == "" || target.Kind == machine.KindSet {
			b.gone = append(b.gone, target.String())
			continue
		}
		tasks = append(tasks, &plan.Task{Step: plan.Step{Target: target, Action: plan.Convert}, Problem: anotherObject()})
	}
	slices.SortFunc(tasks, func(x, y *plan.Task) int { return x.Target.Compare(y.Target) })
	return tasks
}

func anotherObject() error {
	return plan.Failf(reason.Replaced, "the cluster has another object of this name than the one in the backup").
		Thenf("check that this is the right context and the right backup; an object that was created anew is left as it is")
}

// warnOfWhatStays names what the undo does not put back.
func (b *backward) warnOfWhatStays(f *fleet) {
	slices.Sort(b.gone)
	if gone := slices.Compact(b.gone); len(gone) > 0 {
		b.plan.Warn("these objects of the backup are not in the cluster, and are not created again: " + plan.Listed(gone, ", "))
	}
	if !b.findings.anyPicked && len(b.unreadable) == 0 && !b.Selection.everything() {
		b.plan.Warn("found no object of the backup " + b.Selection.scope())
	}
	if b.findings.changes(func(c machine.Change) bool { return len(c.Edits) > 0 }) {
		b.plan.Warn("if you have converted your files, take that back too")
	}
	if b.findings.changes(func(c machine.Change) bool { return c.Renamed }) && len(f.strangers) > 0 {
		b.plan.Warn("these Machines are not in the backup, so they keep providerSpec: " + plan.Listed(f.strangers, ", "))
	}
}
