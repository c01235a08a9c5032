package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// planWithServers first makes what a hetzner section lacks. It deletes and replaces no server: that is left to an apply.
func (r restoreRun) planWithServers(ctx context.Context) (*plan.Plan, error) {
	if err := checkSource(r.spec, r.source, r.isolated); err != nil {
		return nil, err
	}
	servers := serversRun{session: r.session, request: r.request, spec: r.spec}
	survey, spec, err := servers.survey(ctx)
	if err != nil {
		return nil, err
	}
	r.spec, servers.spec = spec, spec

	d := &serversDraft{serversRun: servers, seen: serversState{Survey: survey}, plan: &plan.Plan{}}
	d.describe()
	refused := d.planRefusals()
	if len(survey.Changes.Add) > 0 {
		refused = append(refused, d.planManifestCheck())
	}
	d.foundation = survey.PlanFoundation(d.plan, d.serversToOrder(), refused...)
	ready := slices.Concat(refused, d.foundation.Tasks())
	ready = append(ready, d.planAdditions(ready)...)
	if !d.plan.HasWork() && len(refused) == 0 {
		return r.planOnHosts(ctx)
	}

	if err := r.checkBeforeBuying(ctx, d.seen); err != nil {
		return nil, err
	}
	task := &plan.Task{
		Step:  plan.Step{Target: d.clusterTarget(), Action: plan.Restore, Detail: "from " + r.source.Name + ", once the steps above have run"},
		Along: r.announceRemovals(survey.Servers.Names()),
		Needs: ready,
	}
	d.plan.AddLater("Restore the cluster", task, r.planOnHosts)
	return d.plan, nil
}

// checkBeforeBuying refuses what can be told from the servers that exist, and from this computer.
func (r restoreRun) checkBeforeBuying(ctx context.Context, servers serversState) error {
	seen := restoreState{source: r.source}
	if hasHosts(servers.State) {
		_, state, err := cluster.ObserveServers(ctx, r.session, r.spec, servers.State)
		if err != nil {
			return err
		}
		seen.State = state
	}
	seen = r.resumed(seen)
	if err := checkHolders(seen); err != nil {
		return err
	}
	if !r.isolated {
		return checkGone(r.source, r.findCluster(ctx, nil, seen.addressesOutside()))
	}
	// They may be the real cluster's, whose firewall a drill must not change.
	for _, h := range seen.Hosts {
		if h.Err != nil {
			return fmt.Errorf("%s: %w", h, h.Err)
		}
	}
	return nil
}

// announceRemovals names the Nodes of the data that have no server now.
func (r restoreRun) announceRemovals(servers []string) []plan.Step {
	gone := slices.DeleteFunc(slices.Clone(r.source.Nodes), func(name string) bool { return slices.Contains(servers, name) })
	return []plan.Step{{
		Target: nodesTarget(r.spec.Cluster.Name),
		Action: plan.Remove,
		Detail: "those whose servers are gone, of " + plan.Listed(gone, ", "),
	}}
}
