package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/charts"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// serversState is what an apply of a hetzner section has seen.
type serversState struct {
	*infra.Survey
	// phase is empty if the hosts were not looked at, since the firewall has to change first.
	phase cluster.Phase
	// clusterErr is why no server can join or leave now.
	clusterErr error
	// hostsPlan is the apply of the servers that exist. It is nil if there is none.
	hostsPlan *plan.Plan
	// lostPlan removes the Nodes whose servers someone has deleted. It is nil if there are none.
	lostPlan *plan.Plan
	// obstacles has what is known against a server's removal, by its name.
	obstacles map[string]error
	// backup is the one before a control plane's replacement, as it would be now. It is nil if there is none, or the hosts were not looked at.
	backup *plan.Task
}

// survey compares the project with the file. It returns the spec with the administrators' keys.
func (r serversRun) survey(ctx context.Context) (*infra.Survey, cluster.Spec, error) {
	cloud, err := cluster.ObserveCloud(ctx, r.session, r.spec)
	if err != nil {
		return nil, r.spec, err
	}
	// ssh_config is asked about an address that no rule for one host would name.
	own, err := r.session.Dialer.PublicKeys(ctx, r.spec.RouteAsRoot("0.0.0.0", r.session.Login))
	if err != nil {
		return nil, r.spec, err
	}
	keys, err := cloud.ReadKeys(r.spec.File, own)
	if err != nil {
		return nil, r.spec, err
	}
	r.spec.Keys = &keys
	survey, err := cloud.Survey(ctx, r.spec.File, keys)
	return survey, r.spec, err
}

// hasHosts reports whether any server has got far enough to hold a cluster.
func hasHosts(cloud *infra.State) bool {
	return slices.ContainsFunc(cloud.Servers, func(server infra.Server) bool { return !server.IsNew() })
}

func (r serversRun) observe(ctx context.Context) (seen serversState, _ cluster.Spec, err error) {
	seen.Survey, r.spec, err = r.survey(ctx)
	if err != nil {
		return seen, r.spec, err
	}
	switch {
	case !hasHosts(seen.State):
		seen.phase = cluster.Absent
		seen.clusterErr = r.checkBeforeBuying(ctx, seen.State)
	case !seen.ChangesSSHAccess():
		seen.clusterErr = r.observeCluster(ctx, &seen)
	}
	return seen, r.spec, nil
}

// checkBeforeBuying finds what would stop a new cluster only once its servers are billed.
func (r serversRun) checkBeforeBuying(ctx context.Context, cloud *infra.State) error {
	var problems plan.Problems
	_, err := charts.Read(r.spec.File)
	problems.Add(err)
	_, err = r.spec.Logins.Into(r.spec.Cluster.Nodes.Egress)
	problems.Add(err)
	for _, pool := range cmp.Or(r.spec.File.Addons.Autoscaler, &clusterfile.Autoscaler{}).Pools {
		problems.Add(cloud.Project.CheckOnSale(ctx, pool.ServerType, pool.Location))
	}
	return problems.Err()
}

// checkManifests fetches and renders the add-ons, as the new cluster will later.
func (r serversRun) checkManifests(ctx context.Context) error {
	request := r.request
	request.File = r.spec.File
	_, err := addons.Template(ctx, nil, request, false, func(string) {})
	return err
}

// observeCluster fills in what the hosts and the API say.
func (r serversRun) observeCluster(ctx context.Context, seen *serversState) error {
	spec, state, err := cluster.ObserveServers(ctx, r.session, r.spec, seen.State, namesOf(seen.Changes.Remove)...)
	if err != nil {
		return err
	}
	seen.phase = state.Phase
	if state.Phase == cluster.Running {
		lost, err := lostServers(ctx, state)
		if err != nil {
			return err
		}
		state.Going = slices.Concat(state.Going, lost)
		seen.obstacles = r.forecastRemovals(ctx, state, seen.Changes.Removals())
		if slices.ContainsFunc(seen.Changes.Replace, r.backsUpBefore) {
			seen.backup = backupFirst(ctx, r.session, spec, state)
		}
		if len(lost) > 0 {
			seen.lostPlan, err = r.planLoss(ctx, state, lost)
		}
		if err != nil {
			return err
		}
	}
	if len(state.Hosts.ControlPlanes()) > 0 || state.Phase == cluster.Running {
		seen.hostsPlan, err = Apply(ctx, r.session, spec, state, r.request)
	}
	switch {
	case err != nil || state.Phase.IsNew():
		return err
	case state.Phase == cluster.Running && len(seen.Changes.NewServers()) > 0:
		return checkVersion(spec, state)
	default:
		return state.Err
	}
}

// lostServers names the Nodes whose servers are gone. It asks for each by its ID, since a list may lack one that exists.
func lostServers(ctx context.Context, state cluster.State) (names []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(state.Record.Servers)) {
		id := state.Record.Servers[name]
		if state.Cloud.All.Servers.WithID(id) != nil {
			continue
		}
		server, err := state.Cloud.Project.FindServer(ctx, id)
		if err != nil {
			return nil, err
		}
		if server != nil {
			return nil, plan.Failf(reason.CloudError, "Hetzner's list of servers lacks %s, which exists", server).Thenf(plan.RunAgain)
		}
		names = append(names, name)
	}
	return names, nil
}

// planLoss needs no flag and spares no pod, since all that it deletes went with the server.
func (r serversRun) planLoss(ctx context.Context, state cluster.State, names []string) (*plan.Plan, error) {
	drain := node.Drain{NodeUnreachable: true, Force: true, DeleteEmptyDirData: true, DisableEviction: true}
	seen, err := observeRemove(ctx, r.session, state, names, RemoveOptions{Drain: drain})
	if err != nil {
		return nil, err
	}
	return planRemove(r.session, seen, drain), nil
}

// forecastRemovals finds what would stop a removal, before its replacement is bought.
func (r serversRun) forecastRemovals(ctx context.Context, state cluster.State, removals []infra.Removal) map[string]error {
	obstacles := map[string]error{}
	if len(removals) == 0 {
		return obstacles
	}
	volumes, err := node.ReadVolumes(ctx, r.session.API())
	for _, removal := range removals {
		if n := state.Nodes.Named(removal.Name); n != nil && !removal.IsNew() {
			drainErr := r.options.Drain.Forecast(ctx, r.session.API(), n.Name).Err
			obstacles[removal.Name] = cmp.Or(err, r.options.checkVolumes(volumes, state.Nodes, n, removal.Server), drainErr)
		}
	}
	return obstacles
}

// planHosts looks at the servers as they are by now, and plans the cluster on them.
func (r serversRun) planHosts(ctx context.Context, going []string) (*plan.Plan, error) {
	spec, state, err := cluster.ObserveFile(ctx, r.session, r.spec, going...)
	if err != nil {
		return nil, err
	}
	if len(state.Hosts.ControlPlanes()) == 0 && state.Phase.IsNew() {
		return nil, plan.Skipf(reason.NoControlPlane, "no control plane's server is ready").Thenf("fix that first, then %s", plan.RunAgain)
	}
	if len(state.Hosts.ControlPlanes()) == 0 && state.Phase != cluster.Running {
		return nil, state.Err
	}
	return Apply(ctx, r.session, spec, state, r.request)
}

// planRemoval looks at the cluster as it is by now, and plans to take the servers out of it and delete them.
func (r serversRun) planRemoval(ctx context.Context, names []string) (*plan.Plan, error) {
	_, state, err := cluster.ObserveFile(ctx, r.session, r.spec, names...)
	if err := cmp.Or(err, state.Err); err != nil {
		return nil, err
	}
	seen, err := observeRemove(ctx, r.session, state, names, r.options)
	if err != nil {
		return nil, err
	}
	return planRemove(r.session, seen, r.options.Drain), nil
}

func namesOf(removals []infra.Removal) (names []string) {
	for _, removal := range removals {
		names = append(names, removal.Name)
	}
	return names
}
