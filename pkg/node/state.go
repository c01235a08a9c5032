package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
)

// State is what a host is to the cluster. Scripts read these words in JSON.
type State string

// The states.
const (
	Unknown         State = "Unknown"
	Fresh           State = "Fresh"
	HalfInitialized State = "HalfInitialized"
	HalfJoined      State = "HalfJoined"
	HalfReset       State = "HalfReset"
	Joined          State = "Joined"
	// Foreign is a host of another cluster.
	Foreign State = "Foreign"
	// Balancing is a load balancer that is no Node.
	Balancing State = "Balancing"
)

// Survey reads the cluster's Nodes.
func (f *Fleet) Survey(ctx context.Context) error {
	f.Nodes = nil
	return f.Client.EachNode(ctx, func(node *corev1.Node) { f.Nodes = append(f.Nodes, node) })
}

// NodeNamed returns the Node of exactly that name, or nil.
func (f *Fleet) NodeNamed(name string) *corev1.Node {
	if i := slices.IndexFunc(f.Nodes, func(node *corev1.Node) bool { return node.Name == name }); i >= 0 {
		return f.Nodes[i]
	}
	return nil
}

// Classify gives each host its state. It has to know etcd's members to tell whether a control plane has joined.
func (f *Fleet) Classify(hosts ...*Host) {
	for _, h := range hosts {
		h.Node = f.NodeNamed(h.NodeName())
		if h.State = f.stateOf(h); h.State == Foreign {
			h.Refuse("OtherCluster", "check the address; if the host is free to use, take that cluster off it first", "%s", h.otherCluster())
		}
	}
}

func (f *Fleet) stateOf(h *Host) State {
	if h.Facts == nil {
		return Unknown
	}
	marked := h.Mark.Cluster == f.Cluster.Name
	switch {
	case h.Is(clusterfile.LoadBalancer) && !slices.Contains([]string{"", f.Cluster.Name}, h.Balancer.Cluster):
		return Foreign
	case !h.IsNode() && h.Balancer.Cluster != "":
		return Balancing
	case !h.IsNode():
		return Fresh
	case h.OtherDistribution != "":
		return Foreign
	case marked && h.Mark.Stage == kubeadm.Resetting:
		return HalfReset
	case !h.HasCluster():
		return Fresh
	case marked && h.Mark.Stage == kubeadm.Initializing && f.Cluster.Pins == nil:
		return HalfInitialized
	case marked && h.Mark.Stage == kubeadm.Joining && h.Pin == "":
		return HalfJoined
	case !slices.Contains(f.Cluster.Pins, h.Pin):
		return Foreign
	case f.hasJoined(h):
		return Joined
	default:
		return HalfJoined
	}
}

func (f *Fleet) hasJoined(h *Host) bool {
	registered := h.Node != nil && h.Node.Status.NodeInfo.MachineID == h.MachineID
	if !h.IsControlPlane() {
		// With the API down, the host's own word has to do.
		return h.Bootstrapped() && (registered || f.Client == nil)
	}
	// A removed member's etcd ends. One that still serves is a member, by whatever name and address.
	const etcdPort = 2379
	if member := f.MemberOf(h); f.Members != nil && (member == nil && !slices.Contains(h.Ports, etcdPort) || member != nil && (member.Learner || member.Name == "")) {
		return false
	}
	// Only our own mark can say that a voting member may be made anew.
	return h.Mark.Stage != kubeadm.Joining || registered && IsControlPlane(h.Node)
}

// MemberOf returns the host's member of etcd, or nil.
func (f *Fleet) MemberOf(h *Host) *kubeadm.Member {
	if h.Facts == nil {
		return nil
	}
	name := "" // That of a host from outside may be another machine's.
	if h.IsControlPlane() && slices.Contains(f.Cluster.Pins, h.Pin) {
		name = h.NodeName()
	}
	return f.Members.Find(name, h.APIFlag("advertise-address"), kubeadm.FirstIP(f.IP(h)))
}

func (h *Host) otherCluster() string {
	switch {
	case h.OtherDistribution != "":
		return "it runs " + h.OtherDistribution
	case !h.HasCluster():
		return "it is the load balancer of the cluster " + h.Balancer.Cluster
	default:
		return fmt.Sprintf("it belongs to another cluster: name %s, endpoint %s, CA %s", cmp.Or(h.Mark.Cluster, "unknown"), cmp.Or(h.Endpoint, "unknown"), cmp.Or(h.Pin, "unknown"))
	}
}

// IsControlPlane goes by kubeadm's label.
func IsControlPlane(node *corev1.Node) bool {
	_, labelled := node.Labels[kubeadm.ControlPlaneRole]
	return labelled
}

func unregistered(node *corev1.Node) string {
	if node == nil {
		return "it has not registered"
	}
	return ""
}

// NotReady says why a Node is not ready, and is empty if it is.
func NotReady(node *corev1.Node) string {
	if node == nil {
		return unregistered(node)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return ""
		} else if condition.Type == corev1.NodeReady {
			return cmp.Or(condition.Message, "it is not ready")
		}
	}
	return "its kubelet has not reported"
}

// TakesNoPods says what keeps all pods off a Node, and is empty if nothing does. A cordon is someone's choice, and does not count.
func TakesNoPods(node *corev1.Node) string {
	if cause := lacksNetwork(node); cause != "" || !addressing.Uninitialized(node) {
		return cause
	}
	return "the cloud controller has not initialized it"
}

// lacksNetwork is TakesNoPods without regard to the cloud controller's taint.
func lacksNetwork(node *corev1.Node) string {
	if cause := NotReady(node); cause != "" {
		return cause
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeNetworkUnavailable && condition.Status == corev1.ConditionTrue {
			return "its network is unavailable: " + cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}

// internalIPs falls back on what the kubelet was told, since with a cloud controller the addresses come later.
func internalIPs(node *corev1.Node) []string {
	var addresses []string
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	if provided := node.Annotations["alpha.kubernetes.io/provided-node-ip"]; provided != "" {
		return strings.Split(provided, ",")
	}
	return addresses
}

func hasAddress(node *corev1.Node, address string) bool {
	return slices.Contains(internalIPs(node), address) ||
		slices.ContainsFunc(node.Status.Addresses, func(own corev1.NodeAddress) bool { return own.Type != corev1.NodeHostName && own.Address == address })
}
