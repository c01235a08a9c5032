// Package migrate brings a cluster's machine-controller objects up to date, and replaces no machine.
package migrate

import (
	"context"
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Options says what to migrate, and how.
type Options struct {
	Rules     machine.Rules
	Selection Selection
	// Backup is the file for the objects as they were. Empty means a name with the time in it.
	Backup string
	// AssumeRetagged vouches for the tags of held Machines in clouds that we cannot write to.
	AssumeRetagged bool
	// AssumeSuspended vouches that no GitOps tool will undo the changes.
	AssumeSuspended bool
	// Note tells the user what is going on.
	Note func(string)
}

// Job is a plan, and what has to be said once it has run.
type Job struct {
	Plan    *plan.Plan
	halfway *halfway
}

// HalfMigrated returns the deployments that this run or an earlier one has paused and not finished with.
func (j Job) HalfMigrated() []HalfMigrated { return j.halfway.list() }

// migration is one run: what it has read, and the plan that it is building.
type migration struct {
	Options
	course course
	// saved is what an undo goes back to. It is empty in a run that goes forward.
	saved  *Archive
	client *kube.Client
	cloud  *hetzner.Cloud

	legacy, machines, sets, deployments kube.API[kube.Object]

	plan       plan.Plan
	backup     backup
	managers   *kube.Managers
	settings   *settings
	bypass     bypass
	controller controller
	halfway    halfway
	setIndex   setIndex
	findings   findings
	// unreadable holds a task for each kind that could not be listed.
	unreadable []*plan.Task
}

func newMigration(client *kube.Client, cloud *hetzner.Cloud, options Options) *migration {
	return &migration{
		Options:     options,
		saved:       &Archive{},
		client:      client,
		cloud:       cloud,
		legacy:      kube.For[kube.Object](client, machine.LegacyKind(), "machines"),
		machines:    kube.For[kube.Object](client, machine.Kind(machine.KindMachine), "machines"),
		sets:        kube.For[kube.Object](client, machine.Kind(machine.KindSet), "machinesets"),
		deployments: kube.For[kube.Object](client, machine.Kind(machine.KindDeployment), "machinedeployments"),
		managers:    client.Managers(),
		settings:    newSettings(client),
		controller:  controller{client: client, note: options.Note},
	}
}

// Plan reads the cluster, and the cloud where need be, and returns what there is to do. What
// cannot be read or converted is in the plan too, as tasks with a problem.
func Plan(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud, options Options) Job {
	m := newMigration(client, cloud, options)
	m.course = forward{m}
	fleet := m.observe(ctx)
	moves, removal := m.planLegacy(ctx, fleet)
	templates := m.planTemplates(ctx, fleet)

	m.plan.Add("Look-ups", m.lookUpProblems()...)
	m.plan.Add("Legacy Machines", moves...)
	m.plan.Add("Machines", fleet.machineTasks...)
	m.plan.Add("Deployments and sets", templates...)
	m.plan.Add("Machines with no server", fleet.followers...)
	m.plan.Add("Legacy API", removal...)
	m.warnOfWhatIsMissing(fleet)
	m.warnOfOldFiles()
	m.warnOfServerTypes(ctx)
	m.plan.Prepare = func(ctx context.Context) error { return m.saveBackup(ctx, "machines-backup", headerFor(m.Rules)) }
	return Job{Plan: &m.plan, halfway: &m.halfway}
}

func (m *migration) lookUpProblems() []*plan.Task {
	if len(m.unreadable) > 0 {
		return m.unreadable // A name that was not found may be in what could not be read.
	}
	return m.Selection.notFound()
}

// refuseManaged returns a problem if a tool would change the object back.
func (m *migration) refuseManaged(ctx context.Context, object *kube.Object) error {
	if m.AssumeSuspended {
		return nil
	}
	manager, err := m.managers.Active(ctx, object)
	if err != nil {
		return fmt.Errorf("tell whether its GitOps tool is suspended (--assume-suspended skips this): %w", err)
	}
	if manager == nil {
		return nil
	}
	return plan.Skipf(reason.Managed, "%s would change it back", manager.Name).
		Thenf("%s, migrate, `kubectl machines convert` the source, and resume; if it is held back already, add --assume-suspended", manager.Suspend)
}

// patchFor turns a conversion's edits into a patch.
func patchFor(object *kube.Object, edits []machine.Edit) *kube.Patch {
	patch := kube.NewPatch(object)
	for _, edit := range edits {
		switch edit.Op {
		case machine.Set:
			patch.Set(edit.Value, edit.Path...)
		case machine.Remove:
			patch.Remove(edit.Path...)
		case machine.Rename:
			patch.Move(edit.Path, edit.Renamed())
		case machine.Nest:
			panic("only a legacy Machine is nested, and that is created anew")
		}
	}
	return patch
}

// converted returns a copy of the object with the edits made.
func converted(object *kube.Object, edits []machine.Edit) *kube.Object {
	object = object.DeepCopy()
	machine.Apply(object.Object, edits)
	return object
}

func terminating(object *kube.Object) bool { return object.GetDeletionTimestamp() != nil }
