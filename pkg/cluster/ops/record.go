package ops

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// planRecord stores the way to each host, and what the node commands need of the file, unless all that is stored.
func (a *apply) planRecord(needs ...*plan.Task) {
	edit := func(stored *record.Record) {
		a.recordRoutes(stored)
		if a.spec.File != nil {
			a.recordFile(stored)
		}
	}
	if !a.state.Record.ChangedBy(edit) {
		return
	}
	target := plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: record.Name}
	a.plan.Add("Record", &plan.Task{
		Step:  plan.Step{Target: target, Action: plan.Update, Detail: "how to reach the hosts"},
		Needs: plan.NonNil(needs...),
		Do:    func(ctx context.Context) error { return record.Edit(ctx, a.session.API(), edit) },
	})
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
