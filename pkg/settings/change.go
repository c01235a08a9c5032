package settings

import (
	"context"
	_ "embed" // For the shell library.
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed change.sh
var changeLibrary string

// Change is one part of a host getting new settings. If the part does not come back, the host undoes that by itself.
type Change struct {
	// Part is what restarts: containerd, kubelet, or a component of the control plane.
	Part        string
	Differences []Difference
	script      remote.Script
}

// StopsAPI reports whether the host's API server does not answer meanwhile.
func (c Change) StopsAPI() bool {
	return c.Part == string(kubeadm.APIServer) || c.Part == string(kubeadm.Etcd)
}

// rolledBack is what change.sh ends with once the old settings work again.
const rolledBack = "has its old settings again"

// Run makes the change.
func (c Change) Run(ctx context.Context, on host.Handle) error {
	err := on.RunLocked(ctx, c.script)
	if err == nil || !strings.HasSuffix(err.Error(), rolledBack) {
		return err
	}
	return plan.Failf(reason.RolledBack, "%w", err).Thenf("correct the setting in the file, then %s", plan.RunAgain)
}

func changeScript(software host.Software, name, call string, vars script.Vars) remote.Script {
	return software.Script(name, call, vars.With(kubeadm.RestartVars()), kubeadm.RestartLibrary, host.EgressLibrary, changeLibrary)
}

// Host is what a joined host should have.
type Host struct {
	Software host.Software
	// Egress has its logins.
	Egress  host.Egress
	Kubelet clusterfile.KubeletConfig
	// ControlPlane is wanted of the components that the host runs. History tells which of their settings are ours.
	ControlPlane kubeadm.Settings
	History      kubeadm.History
	// Plain are the manifests from RenderPlain. They are needed only if NeedsPlain says so.
	Plain Manifests
}

// NeedsPlain reports whether a flag has to go back to kubeadm's default, which only the host's kubeadm knows.
func (h Host) NeedsPlain(facts host.Facts) bool {
	edits, _ := h.manifestEdits(facts) // Changes reports that.
	return slices.ContainsFunc(edits, func(edit *manifestEdit) bool { return len(edit.removedFlags()) > 0 })
}

func (h Host) manifestEdits(facts host.Facts) (edits []*manifestEdit, err error) {
	if h.ControlPlane.IsZero() && len(h.History) == 0 {
		return nil, nil
	}
	for _, component := range kubeadm.Components() {
		text := facts.ControlPlane.Manifests[string(component)]
		if text == "" {
			continue
		}
		edit := &manifestEdit{component: component, wanted: h.ControlPlane, history: h.History}
		if edit.pod, err = parsePod(component, text); err != nil {
			return nil, err
		}
		if plain, err := parsePod(component, h.Plain[string(component)]); err == nil {
			edit.plain = plain.Spec.Containers[0]
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

// Changes compares the host's own files with what it should have, and returns the changes in the order in which they have to be made.
func (h Host) Changes(facts host.Facts) (changes []Change, err error) {
	if !h.Egress.Equal(facts.Egress) {
		s := changeScript(h.Software, "restart containerd with its new settings", "change_egress", h.Egress.Vars(facts.Egress))
		s.Secrets = slices.Concat(h.Egress.Secrets(), facts.Egress.Secrets())
		changes = append(changes, Change{"containerd", egressDifferences(facts.Egress, h.Egress), s})
	}
	text := kubeadm.KubeletFile(h.Kubelet)
	if changed := differences("kubelet.config.", valuesByPath(facts.KubeletSettings), valuesByPath(text)); len(changed) > 0 {
		s := changeScript(h.Software, "restart the kubelet with its new settings", "change_kubelet", script.Vars{"text": text, "usual_dir": kubeadm.KubeletDir})
		changes = append(changes, Change{"kubelet", changed, s})
	}
	edits, err := h.manifestEdits(facts)
	if err != nil {
		return nil, err
	}
	for _, edit := range edits {
		changed := edit.apply()
		if len(changed) == 0 {
			continue
		}
		text, err := edit.text()
		if err != nil {
			return nil, err
		}
		name := string(edit.component)
		vars := script.Vars{"component": name, "text": text, "planned_from": facts.ControlPlane.Manifests[name], "image": edit.container().Image}
		changes = append(changes, Change{name, changed, changeScript(h.Software, "restart "+name+" with its new settings", "change_component", vars)})
	}
	return changes, nil
}

// RollBack returns the script that undoes a change which has neither ended nor been undone.
func RollBack(software host.Software) remote.Script {
	return changeScript(software, "put the old settings back", "roll_back", nil)
}
