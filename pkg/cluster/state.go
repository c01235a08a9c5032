package cluster

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Phase is how far a cluster exists. Scripts read these words in JSON.
type Phase string

// The phases. Only in the first two may a cluster be initialized.
const (
	// Absent means that every control plane has answered, and that no host belongs to the cluster.
	Absent Phase = "Absent"
	// Initializing means that our init has stopped halfway.
	Initializing Phase = "Initializing"
	// Running means that the API answers.
	Running Phase = "Running"
	// APIDown means that control planes hold the cluster, but that none of them serves its API.
	APIDown Phase = "APIDown"
	// NoQuorum is APIDown for the reason that most members of etcd are down.
	NoQuorum Phase = "NoQuorum"
	// ControlPlaneLost means that workers belong to the cluster, and that no control plane holds it any more.
	ControlPlaneLost Phase = "ControlPlaneLost"
	// Restoring means that a restore or a recovery has stopped halfway.
	Restoring Phase = "Restoring"
	// PhaseUnknown means that a control plane has not answered, and that no other holds the cluster.
	PhaseUnknown Phase = "Unknown"
)

// IsNew reports whether an apply has to initialize the cluster.
func (p Phase) IsNew() bool { return p == Absent || p == Initializing }

// HasControlPlane reports whether a control plane that has answered holds the cluster.
func (p Phase) HasControlPlane() bool { return p == Running || p == APIDown || p == NoQuorum }

// State is what was seen of a cluster.
type State struct {
	Phase Phase
	// Err says why the API cannot be used. It is nil only in the phase Running.
	Err error
	// Cluster is what the API says. In other phases than Running it has the little that the hosts can tell.
	Cluster kubeadm.Cluster
	Record  record.Record
	Nodes   node.List
	// LocalList has the control planes that each Node's own HAProxy is told to serve, if Nodes have one.
	LocalList endpoint.Backends

	// Hosts are those that the command is about.
	Hosts Hosts
	// Balancer runs the cluster's HAProxy, and may be nil. For the node commands it is not among the Hosts.
	Balancer *Host
	// HealthyControlPlane serves for the cluster's keys and for changes of etcd. It is nil if none was found, or needed.
	HealthyControlPlane *Host
	// EtcdMembers is its list, and EtcdErr why no control plane could give one.
	EtcdMembers etcd.Members
	EtcdErr     error

	// Cloud is nil unless we have created the hosts.
	Cloud *infra.State
	// Going names Nodes that this run removes, and that are therefore not among the Hosts.
	Going []string

	// Addressing is what the add-ons need of the Nodes' addresses.
	Addressing addressing.Rules
	// ExternalCloud is set if new Nodes have to wait for a cloud controller.
	ExternalCloud bool

	Warnings []string
}

// Title is what the cluster is called in a question.
func (s State) Title() string {
	if s.Cluster.Name == "" {
		return "the host " + s.Hosts[0].String()
	}
	return fmt.Sprintf("cluster %q", s.Cluster.Name)
}

// WaitsInVain reports whether a Node waits for a cloud controller only because the first release has recorded one wrongly.
func (s State) WaitsInVain(n *corev1.Node) bool {
	return n != nil && addressing.Uninitialized(n) && s.Record.ExternalCloud && !s.ExternalCloud
}

// UnlistedNodes names the Nodes that neither the Hosts nor the autoscaler account for.
func (s State) UnlistedNodes() (names []string) {
	listed := map[string]bool{}
	for _, name := range s.Going {
		listed[name] = true
	}
	unreached := map[string]bool{}
	for _, h := range s.Hosts {
		listed[h.NodeName] = true
		unreached[h.Spec.Address] = !h.Reached
	}
	for _, n := range s.Nodes {
		route, recorded := s.Record.Hosts[n.Name]
		outOfReach := recorded && unreached[route.Address]
		if !listed[n.Name] && !outOfReach && n.Labels[addons.PoolLabel] == "" {
			names = append(names, n.Name)
		}
	}
	return names
}

// EndpointIsOneControlPlane reports whether the endpoint is one control plane's own address or name, so that no other can serve.
func (s State) EndpointIsOneControlPlane() bool {
	name := s.Cluster.EndpointHost()
	owns := func(n *corev1.Node) bool {
		return node.IsControlPlane(n) && (n.Name == name || node.HasAddress(n, name))
	}
	return s.Cluster.Config.ControlPlaneEndpoint == "" || slices.ContainsFunc(s.Nodes, owns)
}

// LocalBackends returns the LocalList, with the health that a control plane's own HAProxy sees.
func (s State) LocalBackends() endpoint.Backends {
	backends := slices.Clone(s.LocalList)
	for _, h := range s.Hosts.JoinedControlPlanes() {
		for i := range backends {
			seen, _ := h.LocalBackends().Named(backends[i].Name)
			backends[i].Health = cmp.Or(backends[i].Health, seen.Health)
		}
	}
	return backends
}

// NodesOutOfReach names the Nodes that have no host among these.
func (s State) NodesOutOfReach(hosts Hosts, among func(*corev1.Node) bool) (names []string) {
	for _, n := range s.Nodes {
		if among(n) && !hosts.Any(func(h *Host) bool { return h.NodeName == n.Name }) {
			names = append(names, n.Name)
		}
	}
	return names
}
