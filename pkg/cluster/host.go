package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// HostState is what a host is to the cluster. Scripts read these words in JSON.
type HostState string

// The states of a host.
const (
	Unknown         HostState = "Unknown"
	Fresh           HostState = "Fresh"
	HalfInitialized HostState = "HalfInitialized"
	HalfJoined      HostState = "HalfJoined"
	HalfReset       HostState = "HalfReset"
	Joined          HostState = "Joined"
	// SetAside is a control plane that a restore has stopped. It keeps its pods and its Node, and has to join again.
	SetAside HostState = "SetAside"
	// Foreign is a host of another cluster.
	Foreign HostState = "Foreign"
	// Balancing is a load balancer that is no Node.
	Balancing HostState = "Balancing"
)

// Host is one machine: what is wanted of it, what it has said, and what follows from the two.
type Host struct {
	Spec HostSpec
	// Facts are empty unless Reached is set. Err is why the host was not reached, if it was tried.
	Facts   host.Facts
	Reached bool
	Err     error

	State HostState
	// NodeName is the name that the host has, or will get, in the cluster.
	NodeName string
	// IP has its addresses for the cluster's own traffic, one of each family, with a comma between.
	IP string
	// Node is the one of that name, Member its member of etcd, and Server its Hetzner server. Each may be nil.
	// Only a host that has yet to join has a Server.
	Node   *corev1.Node
	Member *etcd.Member
	Server *hetzner.Server
}

// Target names the host as the user did.
func (h *Host) Target() plan.Target {
	return plan.Target{Kind: "Host", Name: cmp.Or(h.Spec.Name, h.Spec.Address, "localhost")}
}

func (h *Host) String() string { return h.Target().Name }

// IsCalled reports whether a user could mean the host by that name or address.
func (h *Host) IsCalled(name string) bool {
	_, address, _ := strings.Cut(h.Spec.Address, "@")
	means := func(own string) bool { return own != "" && strings.EqualFold(own, name) }
	return slices.ContainsFunc([]string{h.String(), h.Spec.Address, address, h.NodeName, kubeadm.FirstIP(h.IP)}, means)
}

// NeedsJoin reports whether the host has yet to become a Node.
func (h *Host) NeedsJoin() bool {
	return h.Spec.IsNode() && slices.Contains([]HostState{Fresh, HalfInitialized, HalfJoined, HalfReset, SetAside}, h.State)
}

// Problem returns what keeps every command off the host: it has not answered, or is another cluster's.
func (h *Host) Problem() error {
	if h.State != Foreign {
		return h.Err
	}
	return h.OtherCluster()
}

// OtherCluster returns the error for a host that has another cluster on it.
func (h *Host) OtherCluster() error {
	var cause string
	switch facts := h.Facts; {
	case facts.OtherDistribution != "":
		cause = "it runs " + facts.OtherDistribution
	case !facts.HasCluster():
		cause = "it is the load balancer of the cluster " + endpoint.BlockIn(facts.HAProxy).Cluster
	default:
		cause = fmt.Sprintf("it belongs to another cluster: name %s, endpoint %s, CA %s",
			cmp.Or(facts.Marker.Cluster, "unknown"), cmp.Or(facts.Endpoint, "unknown"), cmp.Or(facts.CAHash, "unknown"))
	}
	return plan.Failf(reason.OtherCluster, "%s", cause).
		Thenf("check the address, and the name in your file; only if the host is free to use, take that cluster off it")
}

// CheckServices returns an error if the kubelet or containerd is stopped. Its Node shows that only a minute later, and not why.
func (h *Host) CheckServices() error {
	stopped := h.Facts.Stopped
	if len(stopped) == 0 {
		return nil
	}
	return plan.Failf(reason.NotReady, "it does not run %s", strings.Join(stopped, " and ")).
		Thenf("run `sudo systemctl start %s` on %s; if that fails, see `journalctl -u %s` there", strings.Join(stopped, " "), h, stopped[0])
}

// RouteFromAnywhere returns the way to the host for a later command, which may run on another computer.
func (h *Host) RouteFromAnywhere() remote.Target {
	route := h.Spec.Route
	route.Address = cmp.Or(route.Address, kubeadm.FirstIP(h.IP))
	return route
}

// Backend returns the control plane as a load balancer has to know it.
func (h *Host) Backend() endpoint.Backend {
	if h.State == Joined {
		return endpoint.Backend{Name: h.NodeName, IP: h.Facts.ControlPlane.AdvertiseAddress()}
	}
	return endpoint.Backend{Name: h.NodeName, IP: kubeadm.FirstIP(h.IP)}
}

// LocalBackends returns the control planes that the host's own HAProxy serves.
func (h *Host) LocalBackends() endpoint.Backends {
	return endpoint.BlockIn(h.Facts.LocalHAProxy).Backends
}

// RunsLocalBalancer reports whether that HAProxy is set up, and answers.
func (h *Host) RunsLocalBalancer() bool { return len(h.Facts.LocalHAProxy.Statistics) > 0 }

// Hosts is a list of hosts, in the user's order.
type Hosts []*Host

// Where returns the hosts of which something holds.
func (hosts Hosts) Where(holds func(*Host) bool) Hosts {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return !holds(h) })
}

// Any reports whether something holds of any host.
func (hosts Hosts) Any(holds func(*Host) bool) bool { return slices.ContainsFunc(hosts, holds) }

// ControlPlanes returns the hosts that are wanted as control planes.
func (hosts Hosts) ControlPlanes() Hosts {
	return hosts.Where(func(h *Host) bool { return h.Spec.IsControlPlane() })
}

// JoinedControlPlanes returns those of them that are members, and are set to run an API server.
func (hosts Hosts) JoinedControlPlanes() Hosts {
	return hosts.ControlPlanes().Where(func(h *Host) bool { return h.State == Joined && h.Facts.RunsAPIServer() })
}

// Backends returns them as a load balancer has to know them.
func (hosts Hosts) Backends() (backends endpoint.Backends) {
	for _, h := range hosts {
		backends = append(backends, h.Backend())
	}
	return backends
}

// Names returns the hosts as the user has named them.
func (hosts Hosts) Names() (names []string) {
	for _, h := range hosts {
		names = append(names, h.String())
	}
	return names
}
