package cluster

import (
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// LatestRestore returns the ID of the last restore that any of the hosts has taken part in. It is empty if there was none.
func (hosts Hosts) LatestRestore() (id string) {
	for _, h := range hosts {
		id = max(id, h.Facts.Marker.Restored, h.Facts.Restore.ID)
	}
	return id
}

// RestoringFrom returns the control plane that an unfinished restore has started from, or nil.
// The mark of a restore that a later one has overtaken does not count.
func (hosts Hosts) RestoringFrom() *Host {
	latest := hosts.LatestRestore()
	for _, h := range hosts.ControlPlanes() {
		if latest != "" && h.Facts.Restore.ID == latest {
			return h
		}
	}
	return nil
}

// missedRestore reports whether a control plane still has the data from before the cluster's last restore, as a lost one that has come back.
func missedRestore(h *Host, latest string) bool { return h.Facts.Marker.Restored < latest }

// withRestorePhase keeps every other verb off a cluster that is half restored.
func (s State) withRestorePhase() State {
	const unfinished = "a restore of the cluster has stopped halfway"
	isSetAside := func(h *Host) bool { return h.Facts.Marker.Stage == host.Restoring && h.State == SetAside }
	first := s.Hosts.RestoringFrom()
	switch {
	case first != nil:
		s.Err = plan.Failf(reason.RestoreUnfinished, unfinished).Thenf("run `%s` again, as before", first.Facts.Restore.Command())
	case s.Phase != Running && s.Hosts.Any(isSetAside):
		s.Err = plan.Failf(reason.RestoreUnfinished, unfinished).Thenf("run `kubectl machines cluster restore` again")
	default:
		return s
	}
	s.Phase = Restoring
	return s
}
