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
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Remove plans to take Nodes out of a cluster from ObserveAPI. With drain.NodeUnreachable it leaves their hosts alone.
func Remove(ctx context.Context, session *cluster.Session, state cluster.State, namesOrAddresses []string, drain node.Drain) (*plan.Plan, error) {
	seen, err := observeRemove(ctx, session, state, namesOrAddresses, drain)
	if err != nil {
		return nil, err
	}
	return planRemove(session, seen, drain), nil
}

// removeState is what a removal has seen, beyond the Nodes.
type removeState struct {
	cluster.State
	// leaving are the hosts to remove, each under its Node's name. They are not classified: only their Node says whose they are.
	leaving cluster.Hosts
	// drains are by Node.
	drains map[string]node.DrainForecast
	// pools are the autoscaler's.
	pools []string
	// controlPlaneErr is why no control plane can be removed.
	controlPlaneErr error
	// endpointAddresses are those that the endpoint's name has for a control plane that stays.
	endpointAddresses []string
}

func observeRemove(ctx context.Context, session *cluster.Session, state cluster.State, namesOrAddresses []string, drain node.Drain) (seen removeState, err error) {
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
	var settled, workers, controlPlanes []*plan.Task
	for _, h := range seen.leaving {
		leaves := r.check(h)
		task := r.failedTask(h, plan.Remove)
		if task == nil {
			task = r.removalTask(h, leaves)
			r.count(h, leaves)
		}
		task.Target = node.Target(h.NodeName)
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
	s := &sequence{}
	if h.Reached {
		s.add(r.session.On(h).Lock)
	}
	if h.Node != nil {
		drain := r.drain
		// A kubelet that an earlier run has stopped confirms nothing.
		drain.NodeUnreachable = !h.Facts.Bootstrapped()
		evict := func(ctx context.Context) error { return drain.Run(ctx, r.session.API(), name, node.ForRemoval) }
		s.add(evict, "evict "+plan.Count(r.seen.drains[name].Pods, "pod"))
	}
	if leaves.balanced {
		front := r.endpoint()
		s.add(func(ctx context.Context) error { return front.Remove(ctx, name) }, "leave the load balancer")
	}
	if leaves.member != nil {
		s.add(r.removeFromEtcd(*leaves.member), "remove "+leaves.member.String()+" from etcd")
	}
	if h.Reached {
		s.add(r.run(h, kubeadm.Reset(r.wanted, h.Facts)), "reset the host "+h.Spec.Address)
	}
	s.add(r.editRecord(func(stored *record.Record) { stored.NoteRemoval(name) }))
	if h.Node != nil {
		s.add(func(ctx context.Context) error { return node.Delete(ctx, r.session.API(), h.Node) }, "delete the Node")
	}
	forget := r.editRecord(func(stored *record.Record) { delete(stored.Hosts, name) })
	if h.Node == nil && (recorded || len(s.details) > 0) {
		s.add(forget, "forget it")
	} else {
		s.add(forget)
	}

	task := s.task(h, plan.Remove)
	if task == nil {
		return hostTask(h, plan.Remove, "", nil) // An earlier run has removed it.
	}
	if !h.Reached {
		task.Detail += "; the host itself is not reset"
	}
	return task
}

func (r *remove) editRecord(edit func(*record.Record)) work {
	return func(ctx context.Context) error {
		return kube.RetryTransient(ctx, func(ctx context.Context) error { return record.Edit(ctx, r.session.API(), edit) })
	}
}
