package list

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
)

// table has a row for each deployment, followed by its Machines. No cell of ours has a space inside, so awk can split it.
func table(found *fleet.Fleet, wide bool, now time.Time) (headers []string, rows [][]string) {
	headers = []string{"NAMESPACE", "NAME", "STATE", "NODE", "TYPE", "LOCATION", "VERSION", "PROBLEMS"}
	if wide {
		headers = append(headers, "AGE", "PROVIDER", "SET", "ADDRESSES")
	}
	for item := range found.All() {
		name := item.Name()
		if item.Set != "" {
			name = "  " + name
		}
		row := []string{
			item.Target.Namespace, name, state(item), item.Node,
			item.Type, item.Location, item.Version, reasons(item, len(found.Unread) > 0),
		}
		if wide {
			row = append(row, duration.HumanDuration(now.Sub(item.Created)), item.Provider, item.Set, strings.Join(item.Addresses, ","))
		}
		rows = append(rows, row)
	}
	return headers, rows
}

// state is a Machine's state, or how many of a deployment's replicas are ready.
func state(item *fleet.Item) string {
	if item.Replicas == nil {
		return string(item.State)
	}
	text := fmt.Sprintf("%d/%d", item.Replicas.Ready, item.Replicas.Wanted)
	if item.Paused {
		text += ",Paused"
	}
	return text
}

func reasons(item *fleet.Item, incomplete bool) string {
	var codes []string
	for _, fault := range slices.Concat(item.Problems, item.Warnings) {
		codes = append(codes, fault.Reason)
	}
	if len(codes) == 0 && incomplete {
		return "<unknown>"
	}
	return strings.Join(codes, ",")
}
