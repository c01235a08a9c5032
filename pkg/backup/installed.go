package backup

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// overdueAfter leaves time for a large backup, and for other control planes to step in.
const overdueAfter = time.Hour

// Installed is what a control plane has of a schedule, and how that is doing. The zero value is that of a host with none.
type Installed struct {
	// Schedule has only its keys if an install was cut short.
	Schedule
	// Running is set if the timer is active, and starts with the host.
	Running bool
	// Failure is what the last run said, if it failed.
	Failure string
	// Newest is the last archive that the host has seen in the store, without its size. Due is when the next should follow.
	Newest Stored
	Due    time.Time

	filesDigest string
}

// ObserveSchedule reads the schedule of a host that has RunnerPath.
func ObserveSchedule(ctx context.Context, controlPlane Host) (Installed, error) {
	text, err := controlPlane.Run(ctx, script.New("look at the backups' schedule", "observe_schedule", nil, calendarLibrary, timerLibrary))
	if err != nil {
		return Installed{}, err
	}
	output := script.Parse(text)
	seen := Installed{
		Running:     output.Text("running") != "",
		Failure:     string(output.File("failure")),
		Due:         unixTime(output.Text("due")),
		filesDigest: output.Text("digest"),
	}
	if json.Unmarshal(output.File("settings"), &seen.Schedule) != nil {
		seen.Schedule = Schedule{}
	}
	seen.keys = string(output.File("keys"))
	if made, location, found := strings.Cut(output.Text("newest"), " "); found {
		seen.Newest = Stored{Location: location, Created: unixTime(made), Scheduled: true}
	}
	return seen, nil
}

// unixTime returns the zero time for what is no number.
func unixTime(seconds string) time.Time {
	if number := numberIn(seconds); number > 0 {
		return time.Unix(number, 0).UTC()
	}
	return time.Time{}
}

// Follows reports whether the host's timer runs with the settings of that schedule.
func (i Installed) Follows(s Schedule) bool { return i.Running && i.settings() == s.settings() }

// IsCurrent reports whether installing that schedule would change nothing: also not its keys, or its script.
func (i Installed) IsCurrent(s Schedule) bool {
	return i.Follows(s) && i.filesDigest == s.digest() && i.keys == s.keys
}

// CheckLastRun returns an error if the host's last scheduled backup failed.
func (i Installed) CheckLastRun() error {
	if i.Failure == "" {
		return nil
	}
	return plan.Failf(reason.ScheduleFailing, "its last scheduled backup failed:%s", plan.LastLines(i.Failure)).
		Thenf("fix the cause, then run `sh %s` on it as root; `cluster apply` installs new keys or settings", RunnerPath)
}

// CheckOverdue returns an error if, by all that the hosts know, a period has begun long ago and has no archive.
func CheckOverdue(hosts []Installed, now time.Time) error {
	var due time.Time
	for _, h := range hosts {
		if h.Due.After(due) {
			due = h.Due
		}
	}
	if due.IsZero() || now.Sub(due) < overdueAfter {
		return nil
	}
	return plan.Failf(reason.BackupOverdue, "the backup that was due at %s has not been made", due.Format(time.RFC3339)).
		Thenf("see `journalctl -u kubectl-machines-backup` on the control planes; `sh %s` there makes it now", RunnerPath)
}
