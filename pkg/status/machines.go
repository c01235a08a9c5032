package status

import (
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// machines returns the parts for Machines and for their migrations.
func machines(found *fleet.Fleet, err error) (Part, Part) {
	all, migrations := Part{Name: "machines"}, Part{Name: "migrations", Count: found.Pending}
	var withNode, provisioning, missing int
	for item := range found.All() {
		all.warnings = append(all.warnings, item.Warnings...)
		for _, problem := range item.Problems {
			switch problem.Reason {
			case reason.Held, reason.Paused:
				migrations.faults = append(migrations.faults, problem)
			case reason.NotReady: // The part for Nodes has it.
			case reason.MachinesMissing:
				missing += item.Replicas.Wanted - item.Replicas.Current
				all.faults = append(all.faults, problem)
			default:
				all.faults = append(all.faults, problem)
			}
		}
		if item.Replicas != nil {
			continue
		}
		all.Count++
		if item.Node != "" {
			withNode++
		}
		if item.State == fleet.Provisioning {
			provisioning++
		}
	}

	all.Summary = fmt.Sprintf("%d of %d have a Node", withNode, all.Count)
	if missing > 0 {
		all.Summary += fmt.Sprintf("; %s missing", plan.Count(missing, "Machine"))
	}
	if provisioning > 0 {
		all.State = Pending
	}
	// What was found wrong stands, but without these reads the rest cannot be called healthy.
	if len(found.Unread) > 0 {
		all.State = Unknown
		all.Summary += "; not all could be checked: " + found.Unread.Error()
	}
	if found.Unchecked != "" {
		all.Summary += "; " + found.Unchecked
	}

	switch halfDone := len(migrations.faults); {
	case found.Pending+halfDone > 0:
		migrations.State = Pending
		migrations.Summary = fmt.Sprintf("%d to migrate, %d half done; run `kubectl machines migrate`", found.Pending, halfDone)
	case found.Served:
		migrations.State, migrations.Summary = Healthy, "all up to date"
	}
	return all.judged(err), migrations.judged(err)
}
