package ops

import (
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// scheduleState is what the control planes have of scheduled backups, and what they should have.
type scheduleState struct {
	// installed and unread are by the host's name. A host with no schedule is in neither.
	installed map[string]backup.Installed
	unread    map[string]error
	// wanted is nil for no schedule. wantedErr is why it cannot be installed.
	wanted    *backup.Schedule
	wantedErr error
}

// observeSchedule reads the hosts that have a schedule. Without a file, the wanted one is that of the cluster's healthy control plane.
func observeSchedule(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) scheduleState {
	seen := scheduleState{installed: map[string]backup.Installed{}, unread: map[string]error{}}
	hosts := state.Hosts
	model := state.HealthyControlPlane
	if spec.File == nil && model != nil {
		hosts = append(slices.Clone(hosts), model)
	}
	for _, h := range hosts.Where(hasSchedule) {
		bounded, cancel := context.WithTimeout(ctx, session.Timeout)
		installed, err := backup.ObserveSchedule(bounded, session.On(h))
		cancel()
		if err != nil {
			seen.unread[h.String()] = err
		} else {
			seen.installed[h.String()] = installed
		}
	}
	switch {
	case spec.File != nil && spec.File.Backups.IsScheduled():
		wanted, err := backup.NewSchedule(spec.File, seen.of(hosts))
		seen.wanted = &wanted
		seen.wantedErr = err
	case spec.File == nil && model != nil && hasSchedule(model):
		seen.wanted = new(seen.installed[model.String()].Schedule)
		if !seen.wanted.IsScheduled() {
			seen.wantedErr = plan.Failf(reason.NotScheduled, "the backups' schedule on %s cannot be read, to copy it", model).Thenf(runApply)
		}
	}
	return seen
}

func hasSchedule(h *cluster.Host) bool {
	return h.State != cluster.Foreign && slices.Contains(h.Facts.Files, backup.RunnerPath)
}

// of returns the schedules of those hosts that have one, in their order.
func (s scheduleState) of(hosts cluster.Hosts) (all []backup.Installed) {
	for _, h := range hosts {
		if installed, has := s.installed[h.String()]; has {
			all = append(all, installed)
		}
	}
	return all
}

// planSchedule goes one host at a time, so that the first makes this period's archive and the others find it.
func (a *apply) planSchedule() {
	var tasks []*plan.Task
	for _, h := range a.state.Hosts.Where(a.findings.Clear) {
		switch {
		case a.seen.schedule.wanted != nil && h.Spec.IsControlPlane():
			tasks = append(tasks, a.scheduleTask(h))
		case a.spec.File != nil && hasSchedule(h):
			step := plan.Step{Target: scheduleTarget(h), Action: plan.Stop, Detail: "since the file has none for this host; the archives stay"}
			tasks = append(tasks, &plan.Task{Step: step, Do: a.run(h, backup.Unschedule())})
		}
	}
	a.plan.AddOneByOne("Schedule backups", tasks...)
}

func scheduleTarget(h *cluster.Host) plan.Target {
	return plan.Target{Kind: "BackupSchedule", Name: h.String()}
}

func (a *apply) scheduleTask(h *cluster.Host) *plan.Task {
	seen := a.seen.schedule
	task := &plan.Task{
		Step:  plan.Step{Target: scheduleTarget(h), Action: plan.Install, Detail: seen.wanted.String()},
		Needs: plan.NonNil(a.lastTask[h]),
	}
	if hasSchedule(h) {
		task.Action = plan.Update
	}
	task.Problem = a.checkSchedulable(h)
	if task.Problem == nil && !seen.installed[h.String()].IsCurrent(*seen.wanted) {
		task.Do = a.run(h, seen.wanted.Install(a.wanted.Packages))
	}
	return task
}

func (a *apply) checkSchedulable(h *cluster.Host) error {
	switch seen := a.seen.schedule; {
	case seen.unread[h.String()] != nil:
		return seen.unread[h.String()]
	case !a.wanted.HasStackedEtcd():
		return plan.Failf(reason.EtcdNotStacked, "etcd does not run on the control planes").Thenf("back it up where it runs, and remove backups.schedule")
	case !h.Facts.Has("age") && (a.wanted.Packages.Preinstalled || !h.Facts.CanInstallPackages()):
		return plan.Failf(reason.MissingPackages, "a schedule needs the program age on the host").Thenf("install it there, then %s", plan.RunAgain)
	default:
		return seen.wantedErr
	}
}
