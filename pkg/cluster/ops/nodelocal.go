package ops

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const localListsStage = "Update the Nodes' HAProxies"

// finalLocalList returns what the Nodes' own HAProxies should serve once the joins have ended.
func (a *apply) finalLocalList() endpoint.Backends {
	return a.serving.With(a.state.Hosts.ControlPlanes().Where(a.joins).Backends())
}

// planLocalLists has each host fetch the list that it lacks now. Its timer would take up to a minute.
func (a *apply) planLocalLists(initialized *plan.Task) {
	if !a.wanted.IsNodeLocal() {
		return
	}
	var tasks []*plan.Task
	for _, h := range a.state.Hosts.Where(a.findings.Clear) {
		present := h.LocalBackends()
		if h.NeedsJoin() || !h.RunsLocalBalancer() {
			present = a.serving
		}
		if h.Spec.IsNode() && !present.SameAs(a.finalLocalList()) {
			tasks = append(tasks, a.localListTask(h, initialized, a.lastTask[h]))
		}
	}
	a.plan.Add(localListsStage, tasks...)
}

func (d draft) localListTask(h *cluster.Host, needs ...*plan.Task) *plan.Task {
	fetch := func(ctx context.Context) error {
		if err := d.runUnlocked(h, endpoint.UpdateLocal())(ctx); err != nil {
			return plan.Failf(plan.ReasonOf(err), "%w", err).
				Thenf("a running host fetches the list by itself each minute, and the next `kubectl machines cluster apply` checks that it has")
		}
		return nil
	}
	return hostTask(h, plan.Update, "have its own HAProxy fetch the list of control planes", fetch, needs...)
}

// planLocalLists tells the hosts that stay, and the autoscaler's pools, of control planes that have left.
func (r *remove) planLocalLists(removals []*plan.Task) {
	if !r.wanted.IsNodeLocal() || len(removals) == 0 {
		return
	}
	var tasks []*plan.Task
	for _, name := range slices.Sorted(maps.Keys(r.state.Record.Hosts)) {
		leaves := r.seen.leaving.Any(func(h *cluster.Host) bool { return h.NodeName == name })
		if !leaves && r.state.Nodes.Named(name) != nil {
			tasks = append(tasks, r.localListTask(&cluster.Host{Spec: r.state.HostOfNode(name, r.session.Login)}, removals[0]))
		}
	}
	r.plan.Add(localListsStage, tasks...)
	if len(r.seen.pools) == 0 {
		return
	}
	step := plan.Step{Target: plan.Target{Kind: "Addons", Name: r.wanted.Name}, Action: plan.Update, Detail: "the pools' user data"}
	r.plan.AddLater("Renew the user data", &plan.Task{Step: step, Needs: removals[:1]}, func(ctx context.Context) (*plan.Plan, error) {
		p, err := addons.RenewUserData(ctx, r.session.API(), r.session.Cloud, r.session.Concurrency)
		if err != nil {
			return nil, err
		}
		return r.underLease(*p), nil
	})
}
