package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// AlarmType is etcd's own word for an alarm.
type AlarmType string

// The types of alarm. One member raises an alarm, and all enforce it until someone clears it.
const (
	// NoSpace leaves only reads and deletes.
	NoSpace AlarmType = "NOSPACE"
	// Corrupt stops deletes too, and makes every member unhealthy.
	Corrupt AlarmType = "CORRUPT"
)

// Alarm is one that is in force. Scripts read it as JSON.
type Alarm struct {
	Type AlarmType `json:"alarm"`
	// MemberID is that of the member that it is about, which may have been removed since.
	MemberID string `json:"memberID"`
}

// raisers names the members that alarms of a type are about.
func (m Members) raisers(kind AlarmType) (names []string) {
	for _, member := range m {
		for _, alarm := range member.Alarms {
			if alarm.Type == kind {
				names = append(names, m.nameOf(alarm.MemberID))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (m Members) nameOf(id string) string {
	for _, member := range m {
		if member.ID == id {
			return member.String()
		}
	}
	return "a former member"
}

// HasAlarm reports whether an alarm of that type is in force.
func (m Members) HasAlarm(kind AlarmType) bool { return len(m.raisers(kind)) > 0 }

// CheckAlarms returns an error if an alarm keeps etcd from taking writes.
func (m Members) CheckAlarms() error {
	if names := m.raisers(Corrupt); len(names) > 0 {
		return plan.Failf(reason.EtcdCorrupt, "etcd has the alarm CORRUPT for %s, and takes no writes", plan.Listed(names, " and ")).
			Thenf("replace that member and clear the alarm, as etcd's manual says under \"Data corruption\", or %s", RestoreAdvice)
	}
	if names := m.raisers(NoSpace); len(names) > 0 {
		return plan.Failf(reason.EtcdFull, "etcd has the alarm NOSPACE, and takes no writes: the database of %s has reached its quota", plan.Listed(names, " and ")).
			Thenf("run `kubectl machines cluster defragment`")
	}
	return nil
}

// ClearAlarms clears every alarm through a control plane, also one of a member that has been removed. It needs a quorum.
func ClearAlarms(ctx context.Context, controlPlane host.Handle) error {
	return clearAlarms(ctx, controlPlane, NoSpace, Corrupt)
}

func clearAlarms(ctx context.Context, controlPlane host.Handle, kinds ...AlarmType) error {
	output, err := controlPlane.Run(ctx, script.New("list etcd's alarms", "list_alarms", nil, Library))
	if err != nil {
		return err
	}
	var answer struct{ Alarms []Alarm }
	if err := json.Unmarshal([]byte(script.Parse(output).Text("alarms")), &answer); err != nil {
		return fmt.Errorf("read etcd's list of alarms: %w", err)
	}
	for _, alarm := range answer.Alarms {
		if !slices.Contains(kinds, alarm.Type) {
			continue
		}
		vars := script.Vars{"member": alarm.MemberID, "alarm": string(alarm.Type)}
		if err := controlPlane.RunLocked(ctx, script.New("clear the alarm "+string(alarm.Type), "clear_alarm", vars, Library)); err != nil {
			return err
		}
	}
	return nil
}
