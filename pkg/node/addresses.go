package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// UsesExternalCloud reports whether new Nodes of a running cluster have to wait for a cloud controller.
// The record alone does not tell: the first release set it even when it then refused hcloud-ccm.
func (f *Fleet) UsesExternalCloud(ctx context.Context) (bool, error) {
	all := func(holds func(*corev1.Node) bool) bool {
		return len(f.Nodes) > 0 && !slices.ContainsFunc(f.Nodes, func(node *corev1.Node) bool { return !holds(node) })
	}
	if !f.Cluster.Record.ExternalCloud {
		// A cloud controller may have come without us.
		return all(func(node *corev1.Node) bool { return strings.HasPrefix(node.Spec.ProviderID, "hcloud://") }), nil
	}
	fromTheStart := all(func(node *corev1.Node) bool { return !IsControlPlane(node) || addressing.IsExternal(node) })
	if fromTheStart || slices.ContainsFunc(f.Nodes, addressing.IsHetzner) {
		return true, nil
	}
	controller, err := f.Client.Deployments().Find(ctx, metav1.NamespaceSystem, addressing.ControllerName)
	return controller != nil, err
}

// WaitsInVain reports whether a Node waits for a cloud controller only because of such a wrong record.
func (f *Fleet) WaitsInVain(node *corev1.Node) bool {
	return node != nil && addressing.Uninitialized(node) && f.Cluster.Record.ExternalCloud && !f.Cluster.ExternalCloud
}

// dropCloudProvider lets such a Node take pods. The taint goes last, since it is how a rerun finds the Node.
func (f *Fleet) dropCloudProvider(ctx context.Context, h *Host) error {
	if err := h.Change(ctx, kubeadm.DropCloudProvider()); err != nil {
		return err
	}
	return editNode(ctx, f.Client, h.NodeName(), func(node *corev1.Node) *kube.Patch {
		return taintPatch(node, nil, []corev1.Taint{{Key: addressing.UninitializedTaint}})
	})
}

// FindServers looks up each host's Hetzner server. A host that has yet to join then gets its private address and its name by default.
func (f *Fleet) FindServers() {
	controller := f.Addressing.Controller
	if controller == nil || !f.Cluster.ExternalCloud {
		return
	}
	for _, h := range f.Hosts {
		if h.Facts == nil || h.State == Joined {
			continue
		}
		if h.server = controller.ServerAt(h.Addresses); h.server != nil {
			h.privateAddress = controller.PrivateAddress(h.server)
			h.Node = f.NodeNamed(h.NodeName())
		}
	}
}

// IP returns the addresses for the cluster's own traffic: those that the host uses or was given,
// or else its address in the cloud controller's network, or on its default route.
func (f *Fleet) IP(h *Host) string {
	if h.State == Joined && h.Node != nil && len(internalIPs(h.Node)) > 0 {
		return strings.Join(internalIPs(h.Node), ",")
	}
	if h.NodeIP != "" || h.Facts == nil {
		return h.NodeIP
	}
	var addresses []string
	ranges, _ := clusterfile.Ranges(f.Cluster.ServiceCIDR)
	for _, family := range ranges {
		address := h.DefaultOf(family)
		if family.Addr().Is4() && h.privateAddress.IsValid() {
			address = h.privateAddress
		}
		if address.IsValid() {
			addresses = append(addresses, address.String())
		}
	}
	return strings.Join(addresses, ",")
}

func (f *Fleet) checkNetwork(h *Host) {
	services, _ := clusterfile.Ranges(f.Cluster.ServiceCIDR)
	pods, _ := clusterfile.Ranges(f.Cluster.PodCIDR)
	if !f.checkDefaultRoutes(h, services) {
		return
	}
	addresses := addressing.Parse(f.IP(h))
	if !slices.EqualFunc(addresses, services, func(address netip.Addr, family netip.Prefix) bool { return address.Is4() == family.Addr().Is4() }) {
		h.Refuse("NoAddress", "give it a nodeIP with one of each, in that order", "it needs an address of each family in %s, and has %q", f.Cluster.ServiceCIDR, f.IP(h))
	}
	for _, address := range addresses {
		if !slices.Contains(h.Addresses, address) {
			h.Refuse("NoAddress", "check its nodeIP; a private network may take a minute to appear", "%s is none of its addresses, which are %v", address, h.Addresses)
		}
	}
	for _, prefix := range slices.Concat(pods, services) {
		if i := slices.IndexFunc(h.Addresses, prefix.Contains); i >= 0 && h.State == Fresh {
			h.Refuse("RangeOverlap", "choose another podCIDR or serviceCIDR, or another address", "its address %s is inside the cluster's range %s", h.Addresses[i], prefix)
		} else if i := slices.IndexFunc(h.Routes, prefix.Overlaps); i >= 0 && h.State == Fresh {
			f.Warnf(h, "its route to %s overlaps the cluster's range %s", h.Routes[i], prefix)
		}
	}
	f.checkCloudAddress(h)
}

// checkDefaultRoutes reports whether the host can reach Services of the first family, which the API's own Service has.
// The kernel routes a packet before kube-proxy's rules see it.
func (f *Fleet) checkDefaultRoutes(h *Host, services []netip.Prefix) bool {
	for i, family := range services {
		name := "IPv6"
		if family.Addr().Is4() {
			name = "IPv4"
		}
		switch {
		case h.DefaultOf(family).IsValid():
		case i == 0:
			h.Refuse("NoRoute", "add one, even in an air gap: Services need it", "it has no default route for %s", name)
			return false
		default:
			f.Warnf(h, "it has no default route for %s, so the host itself cannot reach Services in %s", name, family)
		}
	}
	return true
}

// checkCloudAddress refuses a host whose Node the cloud controller would not initialize, or would cut off from the others.
func (f *Fleet) checkCloudAddress(h *Host) {
	switch unknown := f.Addressing.Unknown; {
	case !f.Cluster.ExternalCloud:
	case unknown != nil && h.NodeIP != "":
		f.Warnf(h, "its address is not checked against the cloud controller: %v", unknown)
	case unknown != nil:
		h.Refuse(plan.ReasonOf(unknown), "fix that, or give the host a nodeIP, which is --node-ip for node add", "cannot tell which address the cloud controller expects of it: %v", unknown)
	default:
		h.Problems.Add(f.Addressing.CheckJoin(h.NodeName(), addressing.Parse(f.IP(h)), h.server))
	}
}

// checkInitialization says at once why the cloud controller does not initialize a joined host's Node, if its address is the cause.
func (f *Fleet) checkInitialization(h *Host) {
	controller := f.Addressing.Controller
	if controller == nil || h.Node == nil || !addressing.Uninitialized(h.Node) || f.Addressing.Ignores(h.Node.Name) {
		return
	}
	if server := controller.Servers.Of(h.Node); server != nil {
		h.Problems.Add(f.Addressing.CheckNode(addressing.Provided(h.Node), server))
	} else {
		h.Problems.Add(f.Addressing.CheckJoin(h.Node.Name, nil, controller.ServerAt(h.Addresses)))
	}
}
