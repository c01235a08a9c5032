package ops

import (
	"context"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// BackupStatus is the backups' part of a Status.
type BackupStatus struct {
	Schedule string `json:"schedule,omitempty"`
	// Newest is the location of the last archive, and Created its time. With a schedule, only scheduled ones count.
	Newest  string    `json:"newest,omitempty"`
	Created time.Time `json:"created,omitzero"`
}

func (s *BackupStatus) note(archive backup.Stored) {
	if archive.Created.After(s.Created) {
		s.Newest = archive.Location
		s.Created = archive.Created
	}
}

// backupsState is what a status has seen of backups. The hosts tell about a schedule, so the store is listed only without one.
type backupsState struct {
	scheduleState
	listed  []backup.Stored
	listErr error
}

func observeBackups(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) backupsState {
	seen := backupsState{scheduleState: observeSchedule(ctx, session, spec, state)}
	if spec.File.Backups != nil && !spec.File.Backups.IsScheduled() {
		bounded, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		seen.listed, seen.listErr = ListBackups(bounded, session, spec, "")
	}
	return seen
}

// backupStatus returns nil for a cluster without backups. It adds each host's problems to the findings, and returns the cluster's own.
func (d draft) backupStatus(seen backupsState, now time.Time) (*BackupStatus, error) {
	installed := seen.of(d.state.Hosts)
	if d.spec.File.Backups == nil && len(installed)+len(seen.unread) == 0 {
		return nil, nil
	}
	s := &BackupStatus{}
	if seen.listErr != nil {
		d.findings.Warnf("the newest backup is unknown: %v", seen.listErr)
	}
	for _, archive := range seen.listed {
		s.note(archive)
	}
	for _, schedule := range installed {
		s.Schedule = schedule.Backups.Schedule
		s.note(schedule.Newest)
	}
	for _, h := range d.state.Hosts.JoinedControlPlanes() {
		d.findings.AddProblem(h, d.checkTimer(h, seen.scheduleState))
		d.findings.AddProblem(h, seen.installed[h.String()].CheckLastRun())
	}
	return s, backup.CheckOverdue(installed, now)
}

func (d draft) checkTimer(h *cluster.Host, seen scheduleState) error {
	installed, has := seen.installed[h.String()]
	hasFile := d.spec.Cluster.Name != ""
	switch {
	case seen.unread[h.String()] != nil:
		return seen.unread[h.String()]
	case !has && seen.wanted == nil:
		return nil
	case !has:
		return plan.Failf(reason.NotScheduled, "it has no timer for backups").Thenf(runApply)
	case !installed.Running:
		return plan.Failf(reason.NotScheduled, "its timer for backups is stopped or disabled").Thenf(runApply)
	case hasFile && (seen.wanted == nil || !installed.Follows(*seen.wanted)):
		return plan.Failf(reason.NotScheduled, "its schedule for backups is not the file's").Thenf(runApply)
	default:
		return nil
	}
}
