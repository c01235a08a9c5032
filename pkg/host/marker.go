package host

import (
	"encoding/json"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

const markerFormat = 1

// ProgressMarker is our note on a host: which cluster it belongs to, and what we last began there.
// It tells our half-made member from someone's stopped one, and our worker from a stranger's when no control plane answers.
type ProgressMarker struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	Stage   Stage  `json:"stage"`
	// Etcd is set if /var/lib/etcd belongs to the cluster.
	Etcd bool `json:"etcd,omitempty"`
	// CAHash is the cluster's identity. It is missing during an init, and on hosts of the first release.
	CAHash string `json:"caHash,omitempty"`
	// Restored is the ID of the cluster's last restore. It tells a lost control plane that comes back from a member.
	Restored string `json:"restored,omitempty"`
	// NodeIP is set only while the host is set aside, so that it comes back with the addresses that it had.
	NodeIP string `json:"nodeIP,omitempty"`
}

// Stage is the last thing that was begun on a host.
type Stage string

// The stages.
const (
	Initializing Stage = "init"
	Joining      Stage = "join"
	Upgrading    Stage = "upgrade"
	Resetting    Stage = "reset"
	Restoring    Stage = "restore"
	Done         Stage = "done"
)

// At returns the content of the marker's file at a stage.
func (m ProgressMarker) At(stage Stage) string {
	m.Format = markerFormat
	m.Stage = stage
	text, _ := json.Marshal(m) // Plain structs always marshal.
	return string(text) + "\n"
}

// Write returns the script that stores the marker at a stage.
func (m ProgressMarker) Write(stage Stage) remote.Script {
	return script.New("record the cluster on the host", `mark "$marker"`, script.Vars{"marker": m.At(stage)})
}

// parseMarker returns an empty marker if the host has none, or if someone has since put the host into another cluster.
func parseMarker(output script.Output, caHash string) (marker ProgressMarker, err error) {
	if len(output["mark"]) == 0 {
		return ProgressMarker{}, nil
	}
	err = json.Unmarshal(output.File("mark"), &marker)
	if err != nil || marker.Format != markerFormat {
		return ProgressMarker{}, plan.Failf(reason.UnknownFormat, "/var/lib/kubectl-machines/host.json is broken, or from a later release").
			Thenf("update the plugin")
	}
	if marker.CAHash != "" && caHash != "" && marker.CAHash != caHash {
		return ProgressMarker{}, nil
	}
	return marker, nil
}
