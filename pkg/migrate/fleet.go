package migrate

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// stored is an object as the server sent it. Decoded, 10,000 Machines would take ten times the memory.
type stored []byte

func (s stored) object() *kube.Object {
	if s == nil {
		return nil
	}
	object, _ := kube.Decode[kube.Object](s) // It was decoded when it was listed.
	return object
}

// listing is how the reading of one kind went.
type listing struct {
	served bool
	err    error
}

// fleet is the part of the cluster that a migration is about.
type fleet struct {
	legacy []stored
	// successors are the Machines that have a legacy Machine's name or that we hold, by name.
	successors        map[string]stored
	sets, deployments []stored
	// Machines are many and independent, so each is planned as it is read.
	machineTasks []*plan.Task

	legacyList, machineList, setList, deploymentList listing
}

func (m *migration) observe(ctx context.Context) *fleet {
	f := &fleet{successors: map[string]stored{}}
	legacyNames := map[string]bool{}
	if m.movesLegacy() {
		f.legacyList = m.list(ctx, m.legacy, "", func(object *kube.Object, raw []byte) {
			f.legacy, legacyNames[object.GetName()] = append(f.legacy, raw), true
		})
	}
	f.machineList = m.list(ctx, m.machines, m.Selection.namespace, func(object *kube.Object, raw []byte) {
		if object.GetNamespace() == machine.LegacyNamespace && (legacyNames[object.GetName()] || held(object)) {
			f.successors[object.GetName()] = raw
		}
		if task := m.planMachine(ctx, object, raw); task != nil {
			f.machineTasks = append(f.machineTasks, task)
		}
	})
	if m.convertsTemplates() || len(f.legacy) > 0 || m.Selection.byName() {
		f.setList = m.list(ctx, m.sets, m.Selection.namespace, func(_ *kube.Object, raw []byte) { f.sets = append(f.sets, raw) })
	}
	if m.convertsTemplates() || m.Selection.byName() {
		f.deploymentList = m.list(ctx, m.deployments, m.Selection.namespace, func(_ *kube.Object, raw []byte) {
			f.deployments = append(f.deployments, raw)
		})
	}
	return f
}

func (m *migration) movesLegacy() bool {
	return m.Rules.Legacy && m.Selection.covers(machine.LegacyNamespace)
}

func (m *migration) convertsTemplates() bool {
	return m.Rules.ProviderSpec || m.Rules.Location || len(m.Rules.ServerTypes) > 0
}

func (m *migration) list(ctx context.Context, api kube.API[kube.Object], namespace string, visit func(*kube.Object, []byte)) listing {
	served, err := api.Served(ctx)
	if served {
		err = api.Each(ctx, namespace, "", visit)
	}
	if apierrors.IsNotFound(err) {
		return listing{} // Discovery lags behind the deletion of a CRD.
	}
	if err != nil {
		m.unreadable = append(m.unreadable, &plan.Task{Step: plan.Step{Target: api.Target(namespace, ""), Action: plan.Read}, Problem: err})
	}
	return listing{served: served, err: err}
}

// unknown returns a problem for work that depends on lists, if one of them failed.
func unknown(what string, lists ...listing) error {
	for _, list := range lists {
		if list.err != nil {
			next := plan.RunAgain
			if problem, ok := errors.AsType[*plan.Problem](list.err); ok {
				next = problem.Next
			}
			return plan.Skipf("DependencyFailed", "%s could not be listed", what).Thenf("%s", next)
		}
	}
	return nil
}
