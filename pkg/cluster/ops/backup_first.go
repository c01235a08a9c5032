package ops

import (
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// backupFirst returns the task that makes an archive before a risky change, or nil if the file asks for none.
// If no archive can be made, the task has that as its problem.
func backupFirst(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) *plan.Task {
	if spec.File.Backups == nil {
		return nil
	}
	task, err := observeBackup(ctx, session, spec, state, BackupOptions{})
	if err != nil {
		return refusedBackup(spec, err)
	}
	create := task.Do
	task.Do = func(ctx context.Context) error {
		if err := create(ctx); err != nil {
			return orGoWithout(err)
		}
		return nil
	}
	return task
}

// anyBackup is the step of an archive that has no name yet.
func anyBackup(spec cluster.Spec) plan.Step {
	return plan.Step{Target: plan.Target{Kind: "Backup", Name: spec.File.Name}, Action: plan.Create, Detail: "in " + spec.File.Backups.To}
}

func refusedBackup(spec cluster.Spec, cause error) *plan.Task {
	return &plan.Task{Step: anyBackup(spec), Problem: orGoWithout(cause)}
}

func orGoWithout(cause error) error {
	return plan.Failf(reason.BackupFailed, "the backup that comes first: %w", cause).Thenf("%s; or add --no-backup", plan.NextOf(cause))
}

// startWithBackup makes all the work of a plan depend on a backup, unless that is nil or there is no work.
func startWithBackup(p *plan.Plan, backup *plan.Task) {
	if backup == nil || !p.HasWork() {
		return
	}
	for task := range p.Tasks() {
		if task.HasWork() {
			task.Needs = append(slices.Clone(task.Needs), backup)
		}
	}
	p.Stages = slices.Insert(p.Stages, 0, plan.Stage{Name: "Back up", Tasks: []*plan.Task{backup}})
}

// backupBeforeDestroy returns nil once a destroy has begun, since that has had its backup, and for a cluster that was never built.
func backupBeforeDestroy(ctx context.Context, session *cluster.Session, spec cluster.Spec, cloud *infra.State) *plan.Task {
	if spec.File.Backups == nil || cloud.Destroying() {
		return nil
	}
	spec = spec.OnServers(cloud, cloud.Servers.Where(infra.Server.IsControlPlane), session.Login)
	state, err := cluster.Observe(ctx, session, spec)
	switch {
	case err != nil:
		return refusedBackup(spec, err)
	case state.Phase.IsNew():
		return nil
	default:
		return backupFirst(ctx, session, spec, state)
	}
}

// backsUpBefore reports whether a replacement has to wait for a backup.
func (r serversRun) backsUpBefore(replacement infra.Replacement) bool {
	return r.spec.File.Backups != nil && !r.options.NoBackup && replacement.Old.IsControlPlane()
}

// backupTask is planned late, since the stages before it may remove the control plane that would give the archive now.
func (d *serversDraft) backupTask(needs []*plan.Task) *plan.Task {
	if d.seen.backup != nil && d.seen.backup.Problem != nil {
		return d.seen.backup
	}
	later := func(ctx context.Context) (*plan.Plan, error) {
		spec, state, err := cluster.ObserveFile(ctx, d.session, d.spec)
		if err != nil {
			return nil, err
		}
		p := &plan.Plan{}
		p.Add("Back up", backupFirst(ctx, d.session, spec, state))
		return p, nil
	}
	return &plan.Task{Step: anyBackup(d.spec), Needs: plan.NonNil(needs...), Later: later}
}
