package ops

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Remove plans to take Nodes out of a cluster from ObserveAPI. With Drain.NodeUnreachable it leaves their hosts alone.
// A server that we have created is deleted.
func Remove(ctx context.Context, session *cluster.Session, state cluster.State, namesOrAddresses []string, options RemoveOptions) (*plan.Plan, error) {
	state, err := withCloud(ctx, session, state)
	if err != nil {
		return nil, err
	}
	seen, err := observeRemove(ctx, session, state, namesOrAddresses, options)
	if err != nil {
		return nil, err
	}
	p := planRemove(session, seen, options.Drain)
	for _, h := range seen.leaving {
		if server, found := state.ServerOf(h.NodeName); found {
			p.Warn("the next `cluster apply` replaces the server, unless you lower the count of the pool " + server.Pool() + " in the file")
		}
	}
	return p, nil
}

// removeState is what a removal has seen, beyond the Nodes.
type removeState struct {
	cluster.State
	// leaving are the hosts to remove, each under its Node's name. They are not classified: only their Node says whose they are.
	leaving cluster.Hosts
	// drains are by Node.
	drains map[string]node.DrainForecast
	// serverErrs say why a Node's server may not be deleted.
	serverErrs map[string]error
	// pools are the autoscaler's.
	pools []string
	// controlPlaneErr is why no control plane can be removed.
	controlPlaneErr error
	// endpointAddresses are those that the endpoint's name has for a control plane that stays.
	endpointAddresses []string
}

func observeRemove(ctx context.Context, session *cluster.Session, state cluster.State, namesOrAddresses []string, options RemoveOptions) (seen removeState, err error) {
	drain := options.Drain
	names, err := nodeNames(state.Nodes, namesOrAddresses)
	if err != nil {
		return seen, err
	}
	seen.State = state
	spec := cluster.Spec{Cluster: state.Cluster}
	stays := func(n *corev1.Node) bool { return node.IsControlPlane(n) && !slices.Contains(names, n.Name) }
	if !slices.ContainsFunc(state.Nodes, stays) {
		seen.controlPlaneErr = plan.Failf(reason.LastControlPlane, "no control plane would be left").
			Thenf("add another first, or end the cluster with `kubectl machines cluster reset`")
	} else if slices.ContainsFunc(names, func(name string) bool { return mayBeEtcdMember(state, name, drain) }) {
		seen.State, seen.controlPlaneErr = cluster.ObserveControlPlane(ctx, session, spec, state, names)
	}
	if survivor := seen.HealthyControlPlane; survivor != nil {
		seen.endpointAddresses, seen.controlPlaneErr = session.On(survivor).Resolve(ctx, state.Cluster.EndpointHost())
	}

	seen.leaving = observeLeaving(ctx, session, spec, state, names, drain)
	seen.drains = map[string]node.DrainForecast{}
	for _, h := range seen.leaving {
		if h.Node != nil {
			seen.drains[h.NodeName] = drain.Forecast(ctx, session.API(), h.NodeName)
		}
	}
	seen.serverErrs, err = options.checkServers(ctx, session, state, names)
	if err != nil {
		return seen, err
	}
	seen.pools, err = addons.PoolNames(ctx, session.API())
	return seen, err
}

// nodeNames returns each Node's name once. What is no Node's is kept, since it may be left from an earlier run.
func nodeNames(nodes node.List, namesOrAddresses []string) (names []string, err error) {
	for _, given := range namesOrAddresses {
		found, err := nodes.Find(given)
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(given)
		if found != nil {
			name = found.Name
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// observeLeaving looks at those of the hosts that are to be reset.
func observeLeaving(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, names []string, drain node.Drain) cluster.Hosts {
	var toReset []cluster.HostSpec
	var leaving cluster.Hosts
	for _, name := range names {
		wanted := state.HostOfNode(name, session.Login)
		if state.Nodes.Named(name) != nil && !drain.NodeUnreachable {
			toReset = append(toReset, wanted)
		} else {
			leaving = append(leaving, &cluster.Host{Spec: wanted, State: cluster.Unknown})
		}
	}
	leaving = append(leaving, session.GatherFacts(ctx, spec, toReset...)...)
	for _, h := range leaving {
		h.NodeName = h.Spec.Name
		h.Node = state.Nodes.Named(h.Spec.Name)
	}
	slices.SortFunc(leaving, func(a, b *cluster.Host) int { return slices.Index(names, a.NodeName) - slices.Index(names, b.NodeName) })
	return leaving
}

// mayBeEtcdMember is also true of a name with no Node: a failed join, or kubectl delete node, leaves the member of etcd.
func mayBeEtcdMember(state cluster.State, name string, drain node.Drain) bool {
	if n := state.Nodes.Named(name); n != nil {
		return node.IsControlPlane(n)
	}
	_, recorded := state.Record.Hosts[name]
	return (recorded || drain.NodeUnreachable) && !slices.Contains(state.Record.Removed, name)
}

// remove is the draft of a removal.
type remove struct {
	draft
	seen  removeState
	drain node.Drain
	// members and backends are what is left after the removals that are planned so far.
	members  etcd.Members
	backends endpoint.Backends
}

// departure is what one Node has to leave besides the API.
type departure struct {
	member   *etcd.Member
	balanced bool
}

func planRemove(session *cluster.Session, seen removeState, drain node.Drain) *plan.Plan {
	r := &remove{draft: newDraft(session, cluster.Spec{Cluster: seen.Cluster}, seen.State), seen: seen, drain: drain, members: seen.EtcdMembers}
	r.backends, _ = r.endpoint().Backends()
	var settled, workers, controlPlanes, servers []*plan.Task
	for _, h := range seen.leaving {
		leaves := r.check(h)
		task := r.failedTask(h, plan.Remove)
		if task == nil {
			task = r.removalTask(h, leaves)
			r.count(h, leaves)
		}
		task.Target = node.Target(h.NodeName)
		if server, found := seen.ServerOf(h.NodeName); found && task.Problem == nil {
			servers = append(servers, r.deletionTask(server, task))
		}
		switch {
		case !task.HasWork():
			settled = append(settled, task)
		case h.Spec.IsControlPlane() || leaves != departure{}:
			controlPlanes = append(controlPlanes, task)
		default:
			workers = append(workers, task)
		}
	}
	r.plan.Add("Check", settled...)
	r.plan.Add("Remove workers", workers...)
	r.plan.AddSerial("Remove control planes", controlPlanes...)
	r.planLocalLists(controlPlanes)
	r.plan.Add("Delete servers", servers...)
	return r.withWarnings()
}

// count has the checks of the next Nodes reckon without this one.
func (r *remove) count(h *cluster.Host, leaves departure) {
	if leaves.member != nil {
		r.members = r.members.Without(*leaves.member)
	}
	r.backends = slices.DeleteFunc(slices.Clone(r.backends), func(backend endpoint.Backend) bool { return backend.Name == h.NodeName })
}

// removalTask deletes the Node as late as it can, since that is how a rerun finds whatever is left.
func (r *remove) removalTask(h *cluster.Host, leaves departure) *plan.Task {
	name := h.NodeName
	_, recorded := r.state.Record.Hosts[name]
	server, hasServer := r.state.ServerOf(name)
	s := &sequence{}
	if h.Reached {
		s.add(r.session.On(h).Lock)
	}
	// A full etcd refuses the cordon, and cannot be defragmented while it has a dead member.
	if leaves.member != nil && !leaves.member.Healthy && r.state.EtcdMembers.HasAlarm(etcd.NoSpace) {
		s.add(r.removeFromEtcd(*leaves.member))
	}
	if h.Node != nil {
		drain := r.drain
		// A kubelet that an earlier run has stopped confirms nothing.
		drain.NodeUnreachable = !h.Facts.Bootstrapped()
		evict := func(ctx context.Context) error { return drain.Run(ctx, r.session.API(), name, node.ForRemoval) }
		s.add(evict, "evict "+plan.Count(r.seen.drains[name].Pods, "pod"))
	}
	// The mark comes after the drain, so that a blocked one commits the user to nothing.
	if hasServer {
		s.add(func(ctx context.Context) error { return r.state.Cloud.MarkLeaving(ctx, server) }, "mark its server as leaving")
	}
	if hasServer && h.Reached {
		s.add(func(ctx context.Context) error { return node.AwaitDetached(ctx, r.session.API(), name) })
	}
	if leaves.balanced {
		front := r.endpoint()
		s.add(func(ctx context.Context) error { return front.Remove(ctx, name) }, "leave the load balancer")
	}
	if leaves.member != nil {
		s.add(r.removeFromEtcd(*leaves.member), "remove "+leaves.member.String()+" from etcd")
	}
	if h.Reached {
		s.add(r.reset(h), "reset the host "+h.Spec.Address)
	}
	s.add(r.editRecord(func(stored *record.Record) { stored.NoteRemoval(name) }))
	if h.Node != nil {
		s.add(func(ctx context.Context) error { return node.Delete(ctx, r.session.API(), h.Node) }, "delete the Node")
	}
	switch {
	case hasServer:
	case h.Node == nil && (recorded || len(s.details) > 0):
		s.add(r.forget(name), "forget it")
	default:
		s.add(r.forget(name))
	}

	task := s.task(h, plan.Remove)
	if task == nil {
		return hostTask(h, plan.Remove, "", nil) // An earlier run has removed it.
	}
	if r.serverIsGone(name) {
		task.Detail += "; its server has been deleted"
	} else if !h.Reached && !hasServer {
		task.Detail += "; the host itself is not reset"
	}
	return task
}

// serverIsGone reports whether we have created a server for the Node, and that does not exist any more.
func (r *remove) serverIsGone(name string) bool {
	_, exists := r.state.ServerOf(name)
	return r.state.Record.Servers[name] != 0 && !exists
}

func (r *remove) forget(name string) work {
	return r.editRecord(func(stored *record.Record) {
		delete(stored.Hosts, name)
		delete(stored.Servers, name)
		delete(stored.Rebooting, name)
	})
}
