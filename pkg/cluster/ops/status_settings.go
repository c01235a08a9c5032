package ops

import (
	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// checkSettingsOf compares a joined host's own files with the cluster file.
func (d draft) checkSettingsOf(h *cluster.Host) error {
	if isHalfChanged(h) {
		return plan.Failf(reason.SettingsDrift, "a change of the settings of %s has stopped halfway", h.Facts.HalfChanged).Thenf(runApply)
	}
	if d.spec.Settings == nil || d.spec.SettingsErr != nil || d.state.Phase != cluster.Running {
		return nil
	}
	d.wanted = withFileSettings(d.wanted, d.spec, d.state)
	wanted, err := d.settingsOf(h)
	if err != nil {
		return err
	}
	changes, err := wanted.Changes(h.Facts)
	var keys []string
	for _, change := range changes {
		for _, difference := range change.Differences {
			keys = append(keys, difference.Key)
		}
	}
	if len(changes) == 0 {
		return err
	}
	return plan.Failf(reason.SettingsDrift, "it differs from the file in %s", plan.Listed(keys, ", ")).Thenf(runApply)
}

// checkWayToAPI returns an error if a joined host does not reach the API as the others do.
func (d draft) checkWayToAPI(h *cluster.Host) error {
	switch {
	case d.wanted.IsNodeLocal() && !h.RunsLocalBalancer():
		return plan.Failf(reason.NotBalanced, "its own HAProxy does not run").Thenf(runApply)
	case d.usesFormerEndpoint(h):
		return plan.Failf(reason.SettingsDrift, "it still uses the endpoint %s", h.Facts.Endpoint).Thenf(runApply)
	default:
		return nil
	}
}

// OutdatedNode is a Node of the autoscaler's. It has no SSH, so only a new server brings it up to date.
type OutdatedNode struct {
	Name    string `json:"name"`
	Pool    string `json:"pool"`
	Version string `json:"version"`
	// BehindIn has version, settings or both.
	BehindIn []string `json:"behindIn"`
}

// outdatedNodes also warns of them. They work, so they are no problem.
func (d draft) outdatedNodes() (outdated []OutdatedNode) {
	live := d.state.Cluster
	// A Node of an earlier release has no label, and none of the settings.
	unlabelledIsBehind := !live.Nodes.IsZero() || len(d.state.Record.FormerEndpoints) > 0
	for _, n := range d.state.Nodes {
		found := OutdatedNode{Name: n.Name, Pool: n.Labels[addons.PoolLabel], Version: n.Status.NodeInfo.KubeletVersion}
		if found.Version != live.Version {
			found.BehindIn = append(found.BehindIn, "version")
		}
		if digest := n.Labels[kubeadm.SettingsLabel]; digest != live.SettingsDigest() && (digest != "" || unlabelledIsBehind) {
			found.BehindIn = append(found.BehindIn, "settings")
		}
		if found.Pool != "" && len(found.BehindIn) > 0 {
			outdated = append(outdated, found)
		}
	}
	if len(outdated) > 0 {
		d.findings.Warnf("to replace an outdated Node, run `kubectl machines cluster apply`, which renews its pool's user data, and then " +
			"`kubectl drain NODE --ignore-daemonsets`: the autoscaler deletes its server, unless the pool is at its min")
	}
	return outdated
}
