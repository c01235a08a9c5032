package ops

import (
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// planRecord stores the way to each host, and what the node commands need of the file, unless all that is stored.
func (a *apply) planRecord(needs ...*plan.Task) *plan.Task {
	edit := func(stored *record.Record) {
		a.recordRoutes(stored)
		if a.spec.File != nil {
			a.recordFile(stored)
		}
	}
	task := a.recordTask("the way to the hosts, and what is set on them", edit, needs...)
	a.plan.Add("Record", task)
	return task
}

// recordTask returns the step that edits the cluster's record, or nil if that would change nothing.
func (d draft) recordTask(detail string, edit func(*record.Record), needs ...*plan.Task) *plan.Task {
	if !d.state.Record.ChangedBy(edit) {
		return nil
	}
	return configMapTask(record.Name, detail, d.editRecord(edit), needs...)
}

func (d draft) editRecord(edit func(*record.Record)) work {
	return func(ctx context.Context) error {
		return kube.RetryTransient(ctx, func(ctx context.Context) error { return record.Edit(ctx, d.session.API(), edit) })
	}
}

func (a *apply) recordRoutes(stored *record.Record) {
	for _, h := range a.state.Hosts {
		if !h.Spec.IsNode() || !a.findings.Clear(h) {
			continue
		}
		stored.Removed = slices.DeleteFunc(stored.Removed, func(name string) bool { return name == h.NodeName })
		if !sameAddress(stored.Hosts[h.NodeName], h.RouteFromAnywhere()) {
			stored.Hosts[h.NodeName] = h.RouteFromAnywhere()
		}
		if h.Spec.ServerID != 0 {
			stored.Servers[h.NodeName] = h.Spec.ServerID
		}
	}
}

func (a *apply) recordFile(stored *record.Record) {
	stored.Name = a.wanted.Name
	stored.Packages = a.wanted.Packages
	// This comes before any host has them, so that a later run knows them as ours.
	if a.spec.Settings != nil {
		stored.Settings = stored.Settings.With(a.wanted.Settings)
	}
	if a.state.Phase.IsNew() {
		stored.Nodes = a.wanted.Nodes
	}
	if a.moves() {
		stored.NoteMove(a.state.Cluster.Endpoint)
	}
	// A wrong record stays for as long as a Node needs repair because of it.
	stored.ExternalCloud = a.state.ExternalCloud || len(a.leftWaitingInVain()) > 0
	if a.state.Balancer == nil {
		// With an endpoint of the user's own, a load balancer that is left out of the file is no longer ours to keep.
		stored.Balancer = nil
		return
	}
	route := a.state.Balancer.RouteFromAnywhere()
	if stored.Balancer == nil || !sameAddress(*stored.Balancer, route) {
		stored.Balancer = &route
	}
}

// sameAddress compares routes without their login and key, since another administrator's are no reason to write.
func sameAddress(a, b remote.Target) bool {
	return a.Address == b.Address && a.Port == b.Port && a.HostKey == b.HostKey
}
