package migrate

import (
	"encoding/json"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// The comments in a backup that --undo reads. Later releases must still read them.
// The first release wrote only serverLine.
const (
	// rulesPrefix begins a backup, and is followed by recordedRules as JSON.
	rulesPrefix = "# Migration: "
	// undoLine begins the file that an undo saves, which is no backup of a migration.
	undoLine = "# Undo: these objects are as kubectl machines migrate --undo found them."
	// serverLine gives a server's ID and labels.
	serverLine = "# Hetzner server %d had the labels %q"
	// endLine shows that the file is whole.
	endLine = "# End of the backup."
)

// recordedRules are the rules of the run that wrote a backup.
type recordedRules struct {
	Legacy       bool              `json:"legacy"`
	ProviderSpec bool              `json:"providerSpec"`
	Location     bool              `json:"location"`
	Datacenters  map[string]string `json:"datacenters,omitempty"`
	ServerTypes  map[string]string `json:"serverTypes,omitempty"`
}

func headerFor(rules machine.Rules) string {
	encoded, _ := json.Marshal(recordedRules{ // It holds only text and booleans.
		Legacy: rules.Legacy, ProviderSpec: rules.ProviderSpec, Location: rules.Location,
		Datacenters: rules.Datacenters, ServerTypes: rules.ServerTypes,
	})
	return "# To go back, give this file to kubectl machines migrate --undo. Do not apply it: that replaces machines.\n" +
		rulesPrefix + string(encoded) + "\n"
}

func parseRules(text string) (machine.Rules, error) {
	var recorded recordedRules
	err := json.Unmarshal([]byte(text), &recorded)
	return machine.Rules{
		Legacy: recorded.Legacy, ProviderSpec: recorded.ProviderSpec, Location: recorded.Location,
		Datacenters: recorded.Datacenters, ServerTypes: recorded.ServerTypes,
	}, err
}
