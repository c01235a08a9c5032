package addressing

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	// UninitializedTaint keeps pods off a Node until a cloud controller has found its server.
	UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// ControllerName is that of hcloud-ccm's Deployment in kube-system.
	ControllerName = "hcloud-cloud-controller-manager"
)

// Uninitialized reports whether a Node waits for a cloud controller.
func Uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == UninitializedTaint })
}

// Provided returns the --node-ip of a kubelet that uses an external cloud provider. Other kubelets do not publish theirs.
func Provided(node *corev1.Node) []netip.Addr {
	return Parse(node.Annotations["alpha.kubernetes.io/provided-node-ip"])
}

// Parse reads addresses with commas between them, and leaves out what is none.
func Parse(text string) (addresses []netip.Addr) {
	for part := range strings.SplitSeq(text, ",") {
		if address, err := netip.ParseAddr(part); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// IsExternal reports whether a Node has registered with an external cloud provider.
func IsExternal(node *corev1.Node) bool {
	return Uninitialized(node) || len(Provided(node)) > 0 || IsHetzner(node)
}

// IsHetzner reports whether hcloud-ccm has initialized a Node, as a cloud server or as a dedicated one.
func IsHetzner(node *corev1.Node) bool {
	_, isCloudServer := hetzner.ServerID(node.Spec.ProviderID)
	return isCloudServer || hetzner.IsDedicated(node.Spec.ProviderID)
}

// CheckJoin returns an error unless a host could take pods as a Node of that name, with those addresses for its kubelet.
// The server is the one that has the host's addresses, or nil.
func (r Rules) CheckJoin(name string, addresses []netip.Addr, server *hetzner.Server) error {
	c := r.Controller
	if c == nil || r.Ignores(name) {
		return nil
	}
	named := c.Servers.Named(name)
	switch {
	case server != nil && server != named:
		return plan.Failf(reason.NodeWithoutServer, "its Node would be called %s, and hcloud-ccm finds its %s only under the server's own name", name, server).
			Thenf("give the server and the host one name, in lower case: set the host's name in the file, or run `hcloud server update %d --name %s`", server.ID, name)
	case named == nil && c.Robot:
		return nil
	case named == nil:
		return plan.Failf(reason.NodeWithoutServer, "no server of the Hetzner project is called %s or has this host's address, so hcloud-ccm would never initialize its Node", name).
			Thenf("use the token of the server's project; for a host that is not in Hetzner Cloud, add %s to hcloud-ccm.ignoreNodes", name)
	}
	if err := r.CheckNode(addresses, named); err != nil {
		return err
	}
	if private := c.PrivateAddress(named); private.IsValid() && r.cniFollowsNodes() && !slices.Contains(addresses, private) {
		return plan.Failf(reason.AddressMismatch, "hcloud-ccm would change its address from %s to %s after %s has started, and its pods would lose the others", join(addresses), private, r.CNI).
			Thenf("leave out its nodeIP, or set it to %s", private)
	}
	return nil
}

// CheckNode returns an error unless the controller would initialize a server's Node whose kubelet has those addresses.
func (r Rules) CheckNode(addresses []netip.Addr, server *hetzner.Server) error {
	c := r.Controller
	if c.Network != nil && !c.PrivateAddress(server).IsValid() && (c.Routes || r.cniFollowsNodes()) {
		return plan.Failf(reason.NotInNetwork, "%s is not in hcloud-ccm's network %s, which carries the traffic of pods", server, c.Network.Name).
			Thenf("run `hcloud server attach-to-network %s --network %d`, or change hcloud-ccm.network", server.Name, c.Network.ID)
	}
	reported := c.Reports(server)
	for _, address := range addresses {
		if slices.Contains(reported, address) {
			continue
		}
		problem := plan.Failf(reason.AddressMismatch, "hcloud-ccm knows %s by %s, so it would never initialize a Node with the address %s", server, join(reported), address)
		for network, private := range server.Private {
			if private == address {
				return problem.Thenf("set hcloud-ccm.network to %d, the ID of the network with that address, or to its name", network)
			}
		}
		return problem.Thenf("set the host's nodeIP, which is the kubelet's --node-ip, to what hcloud-ccm knows")
	}
	return nil
}

func join(addresses []netip.Addr) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	if len(texts) == 0 {
		return "no address"
	}
	return strings.Join(texts, " and ")
}
