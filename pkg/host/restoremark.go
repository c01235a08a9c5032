package host

import (
	"encoding/json"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// RestoreMark is on the control plane that a restore starts from, from before anything stops until all is done.
// A rerun follows it, and every other change refuses.
type RestoreMark struct {
	Format int `json:"format"`
	// ID is the time at which the restore began, so a later one sorts after it.
	ID string `json:"id"`
	// Source is the archive or directory as the user has named it, and Snapshot tells it from any other.
	Source   string `json:"source"`
	Snapshot string `json:"snapshot"`
	Endpoint string `json:"endpoint"`
	Isolated bool   `json:"isolated,omitempty"`
	// Recovers is set if the snapshot is a survivor's, and no backup.
	Recovers bool         `json:"recovers,omitempty"`
	Stage    RestoreStage `json:"stage"`
}

// RestoreStage is the last thing that a restore has finished on that host.
type RestoreStage string

// The stages, in their order.
const (
	// Staged means that the data has been unpacked beside etcd's own, and that control planes may have stopped.
	Staged RestoreStage = "staged"
	// Installed means that it has taken the place of the old data. It is never restored again, since it may have been written to.
	Installed RestoreStage = "installed"
	// Started means that the host serves the cluster.
	Started RestoreStage = "started"
)

// At returns the content of the mark's file at a stage.
func (m RestoreMark) At(stage RestoreStage) string {
	m.Format = markerFormat
	m.Stage = stage
	text, _ := json.Marshal(m) // Plain structs always marshal.
	return string(text) + "\n"
}

// Command returns the one that finishes the restore.
func (m RestoreMark) Command() string {
	switch {
	case m.Recovers:
		return "kubectl machines cluster recover"
	case m.Isolated:
		return "kubectl machines cluster restore " + m.Source + " --isolated"
	default:
		return "kubectl machines cluster restore " + m.Source
	}
}

// parseRestoreMark returns an empty mark if the host has none.
func parseRestoreMark(output script.Output) (mark RestoreMark, err error) {
	if len(output["restore"]) == 0 {
		return RestoreMark{}, nil
	}
	err = json.Unmarshal(output.File("restore"), &mark)
	if err != nil || mark.Format != markerFormat {
		return RestoreMark{}, plan.Failf(reason.UnknownFormat, "/var/lib/kubectl-machines/restore.json is broken, or from a later release").
			Thenf("update the plugin")
	}
	return mark, nil
}
