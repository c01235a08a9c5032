// Package addressing compares the addresses that Nodes have, or will have, with what the cloud controller and the CNI need.
//
// hcloud-ccm initializes a Node only if each address of its kubelet is one that the controller reports for its server.
// Flannel and Calico send pod traffic to each Node's own address, so all of those have to be in one network.
package addressing

import (
	"net/netip"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Rules are what one cluster needs of its Nodes' addresses. The zero value needs nothing.
type Rules struct {
	// CNI is flannel or calico, if the plugin installs one.
	CNI string
	// OwnInterface is set if the user has chosen the CNI's interface, which then ignores the Node's address.
	OwnInterface bool
	// Controller is nil if the cluster has no hcloud-ccm.
	Controller *Controller
	// InstallsController is set if this run installs hcloud-ccm, or keeps it up to date.
	InstallsController bool
	// Unknown is why the rules could not be read.
	Unknown error
}

// Controller is hcloud-ccm: its settings, and what it sees in Hetzner.
type Controller struct {
	// Network is nil if it has none. It then reports no private address.
	Network *hetzner.Network
	// IPv4 and IPv6 say which public addresses it reports.
	IPv4, IPv6 bool
	Routes     bool
	// Robot is set if it also looks for dedicated servers, which we cannot see.
	Robot bool
	// Ignored are the Nodes that need no server.
	Ignored []string
	Servers *hetzner.Servers
}

func (r Rules) cniFollowsNodes() bool { return r.CNI != "" && !r.OwnInterface }

// Ignores reports whether the Node does without the controller.
func (r Rules) Ignores(name string) bool {
	return r.Controller != nil && slices.Contains(r.Controller.Ignored, name)
}

// PrivateAddress returns a server's address in the controller's network. It is invalid if there is none.
func (c *Controller) PrivateAddress(server *hetzner.Server) netip.Addr {
	if c.Network == nil {
		return netip.Addr{}
	}
	return server.Private[c.Network.ID]
}

// Reports returns the addresses that the controller gives a server's Node.
func (c *Controller) Reports(server *hetzner.Server) []netip.Addr {
	addresses := []netip.Addr{c.PrivateAddress(server)}
	if c.IPv4 {
		addresses = append(addresses, server.IPv4)
	}
	if c.IPv6 {
		addresses = append(addresses, server.IPv6.Addr().Next())
	}
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !address.IsValid() })
}

// ServerAt returns the server that has one of a host's addresses, or nil.
// Only the controller's own network counts, since other networks repeat its addresses.
func (c *Controller) ServerAt(addresses []netip.Addr) *hetzner.Server {
	var byPrivateAddress *hetzner.Server
	for server := range c.Servers.All() {
		if slices.Contains(addresses, server.IPv4) || slices.ContainsFunc(addresses, server.IPv6.Contains) {
			return server
		}
		if slices.Contains(addresses, c.PrivateAddress(server)) {
			byPrivateAddress = server
		}
	}
	return byPrivateAddress
}

// CheckRanges returns an error if no Node could serve pod ranges of these families.
func (r Rules) CheckRanges(pods []netip.Prefix) error {
	ipv6 := slices.IndexFunc(pods, func(prefix netip.Prefix) bool { return prefix.Addr().Is6() })
	hasNetwork := r.Controller != nil && r.Controller.Network != nil
	switch {
	case ipv6 < 0:
		return nil
	case ipv6 == 0 && len(pods) > 1 && r.cniFollowsNodes():
		return plan.Failf(reason.InvalidSetting, "%s cannot start on a Node whose first address is IPv6", r.CNI).
			Thenf("put the IPv4 range first in network.podCIDR and network.serviceCIDR")
	case hasNetwork && r.cniFollowsNodes():
		return plan.Failf(reason.InvalidSetting, "%s would send the IPv6 traffic of pods through the network %s, and Hetzner's networks carry only IPv4", r.CNI, r.Controller.Network.Name).
			Thenf("leave out hcloud-ccm.network, or use only IPv4 ranges")
	case hasNetwork && r.Controller.Routes:
		return plan.Failf(reason.InvalidSetting, "hcloud-ccm cannot route the IPv6 range %s, and would mark each Node NetworkUnavailable", pods[ipv6]).
			Thenf("set hcloud-ccm.routes to false")
	default:
		return nil
	}
}
