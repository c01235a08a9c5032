package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ObserveAPI reads any kubeadm cluster through the session's client, with no file. The state has no hosts yet.
func ObserveAPI(ctx context.Context, session *Session) (State, error) {
	answers := session.askAPI(ctx)
	if answers.APIErr != nil {
		return State{}, answers.APIErr
	}
	return answers.running(), nil
}

// ObserveJoining adds the hosts of the spec to a state from ObserveAPI.
// Workers need nothing but the API. For a control plane it also looks at one that works, and at the load balancer.
func ObserveJoining(ctx context.Context, session *Session, spec Spec, state State) (_ State, err error) {
	state.Hosts = session.GatherFacts(ctx, spec, spec.Hosts...)
	// A host may only now have finished the join of an earlier run.
	state.Nodes, err = node.ReadAll(ctx, session.API())
	if err != nil {
		return State{}, err
	}
	state = state.Classified(spec)
	if len(state.Hosts.ControlPlanes()) == 0 {
		return state, nil
	}
	var joining []string
	for _, h := range state.Hosts {
		if h.Facts.Marker.Stage == host.Joining {
			joining = append(joining, h.NodeName)
		}
	}
	return ObserveControlPlane(ctx, session, spec, state, joining)
}

// ObserveControlPlane adds the load balancer and a control plane that works to a state from ObserveAPI.
// It passes over the named Nodes, and tries ready ones first.
func ObserveControlPlane(ctx context.Context, session *Session, spec Spec, state State, except []string) (State, error) {
	if route := state.Record.Balancer; route != nil {
		wanted := clusterfile.Host{Address: route.Address, Roles: []clusterfile.Role{clusterfile.LoadBalancer}}
		state.Balancer = session.GatherFacts(ctx, spec, HostSpec{Host: wanted, Route: session.Login.over(*route)})[0]
	}
	state.HealthyControlPlane = nil
	var failures []string
	for _, name := range controlPlaneNames(state.Nodes, except) {
		candidate := state
		candidate.Hosts = session.GatherFacts(ctx, spec, state.HostOfNode(name, session.Login))
		h := candidate.Classified(spec).Hosts[0]
		problem := h.Problem()
		if h.State == Joined {
			state.EtcdMembers, state.HealthyControlPlane, problem = session.askEtcd(ctx, state.Cluster, Hosts{h})
		}
		if state.HealthyControlPlane != nil {
			return state.Classified(spec), nil
		}
		failure := fmt.Sprintf("%s is %s", h, h.State)
		if problem != nil {
			failure += ": " + problem.Error()
		}
		failures = append(failures, failure)
	}
	return state.Classified(spec), plan.Failf(reason.NoControlPlane, "this needs SSH to another control plane: %s", plan.Listed(failures, "; ")).
		Thenf("check --ssh-user, --ssh-key and --ssh-jump")
}

// controlPlaneNames returns the ready ones first.
func controlPlaneNames(nodes node.List, except []string) []string {
	var ready, others []string
	for _, n := range nodes {
		switch {
		case !node.IsControlPlane(n) || slices.Contains(except, n.Name):
		case node.NotReady(n) == "":
			ready = append(ready, n.Name)
		default:
			others = append(others, n.Name)
		}
	}
	return slices.Concat(ready, others)
}

// HostOfNode returns a Node's host, with the way to it: the recorded one, or else the Node's address.
func (s State) HostOfNode(name string, login Login) HostSpec {
	n := s.Nodes.Named(name)
	route, recorded := s.Record.Hosts[name]
	if !recorded && n != nil && len(node.InternalIPs(n)) > 0 {
		route.Address = node.InternalIPs(n)[0]
	}
	route.Address = cmp.Or(route.Address, name)
	role := clusterfile.Worker
	if n != nil && node.IsControlPlane(n) {
		role = clusterfile.ControlPlane
	}
	wanted := clusterfile.Host{Name: name, Address: route.Address, Roles: []clusterfile.Role{role}}
	return HostSpec{Host: wanted, Route: login.over(route)}
}

// UsesExternalCloud reports whether new Nodes of a running cluster have to wait for a cloud controller.
// The record alone does not tell: the first release set it even when it then refused hcloud-ccm.
func UsesExternalCloud(ctx context.Context, session *Session, state State) (bool, error) {
	all := func(holds func(*corev1.Node) bool) bool {
		return len(state.Nodes) > 0 && !slices.ContainsFunc(state.Nodes, func(n *corev1.Node) bool { return !holds(n) })
	}
	if state.Record.Isolated {
		return false, nil
	}
	if !state.Record.ExternalCloud {
		return all(addressing.IsHetzner), nil // A cloud controller may have come without us.
	}
	fromTheStart := all(func(n *corev1.Node) bool { return !node.IsControlPlane(n) || addressing.IsExternal(n) })
	if fromTheStart || slices.ContainsFunc(state.Nodes, addressing.IsHetzner) {
		return true, nil
	}
	controller, err := session.API().Deployments().Find(ctx, metav1.NamespaceSystem, addressing.ControllerName)
	return controller != nil, err
}
