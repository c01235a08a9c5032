package migrate

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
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
	// groups are the selected deployments and lone sets. groupOf finds one by the UID of a set.
	groups  []*group
	groupOf map[types.UID]*group
	// Machines are many, so each is planned as it is read. The followers have to wait for their template.
	machineTasks, followers []*plan.Task
	// strangers are the Machines of the groups that the run is not about.
	strangers []string

	legacyList, machineList, setList, deploymentList listing
}

// observe reads the templates before the Machines, since a selected template takes its Machines along.
func (m *migration) observe(ctx context.Context) *fleet {
	f := &fleet{successors: map[string]stored{}, groupOf: map[types.UID]*group{}}
	legacyNames := sets.KeySet(m.saved.legacy)
	if m.movesLegacy() {
		f.legacyList = m.list(ctx, m.legacy, "", func(object *kube.Object, raw []byte) {
			f.legacy = append(f.legacy, raw)
			legacyNames.Insert(object.GetName())
		})
	}
	if m.course.changesTemplates() || len(f.legacy) > 0 || m.Selection.byName() {
		f.setList = m.list(ctx, m.sets, m.Selection.namespace, func(_ *kube.Object, raw []byte) { f.sets = append(f.sets, raw) })
	}
	if m.course.changesTemplates() || m.Selection.byName() {
		f.deploymentList = m.list(ctx, m.deployments, m.Selection.namespace, func(_ *kube.Object, raw []byte) {
			f.deployments = append(f.deployments, raw)
		})
		m.formGroups(f)
	}
	f.machineList = m.list(ctx, m.machines, m.Selection.namespace, func(object *kube.Object, raw []byte) {
		if object.GetNamespace() == machine.LegacyNamespace && (legacyNames.Has(object.GetName()) || held(object)) {
			f.successors[object.GetName()] = raw
		}
		m.planMachine(ctx, f, object, raw)
	})
	return f
}

func (m *migration) movesLegacy() bool {
	return m.Rules.Legacy && m.Selection.covers(machine.LegacyNamespace)
}

// picks reports whether the user has selected the object.
func (m *migration) picks(object *kube.Object) bool {
	picked := m.Selection.picks(object)
	m.findings.anyPicked = m.findings.anyPicked || picked
	return picked
}

// blind returns a problem for work that has to know the templates, if they could not be read.
func (f *fleet) blind() error {
	return unknown("the deployments and their sets", f.setList, f.deploymentList)
}

func (m *migration) list(ctx context.Context, api kube.API[kube.Object], namespace string, visit func(*kube.Object, []byte)) listing {
	served, err := api.Served(ctx)
	if served {
		err = api.Each(ctx, namespace, "", func(object *kube.Object, raw []byte) {
			m.saved.tickOff(object)
			visit(object, raw)
		})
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
			return plan.Skipf(reason.DependencyFailed, "%s could not be listed", what).Thenf("%s", next)
		}
	}
	return nil
}
