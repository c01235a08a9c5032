package cluster

import (
	"net/netip"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// checkNetwork finds out whether a joining host has the addresses and routes that a Node needs.
func (c Checker) checkNetwork(h *Host) {
	services, _ := clusterfile.Ranges(c.Wanted.ServiceCIDR)
	pods, _ := clusterfile.Ranges(c.Wanted.PodCIDR)
	if !c.checkDefaultRoutes(h, services) {
		return
	}
	addresses := addressing.Parse(h.IP)
	sameFamily := func(address netip.Addr, cidr netip.Prefix) bool { return address.Is4() == cidr.Addr().Is4() }
	if !slices.EqualFunc(addresses, services, sameFamily) {
		c.AddProblem(h, plan.Failf(reason.NoAddress, "it needs an address of each family in %s, and has %q", c.Wanted.ServiceCIDR, h.IP).
			Thenf("give it a nodeIP with one of each, in that order"))
	}
	for _, address := range addresses {
		if !slices.Contains(h.Facts.Addresses, address) {
			c.AddProblem(h, plan.Failf(reason.NoAddress, "%s is none of its addresses, which are %v", address, h.Facts.Addresses).
				Thenf("check its nodeIP; a private network may take a minute to appear"))
		}
	}
	if h.State == Fresh {
		c.checkOverlap(h, slices.Concat(pods, services))
	}
	c.checkCloudAddress(h)
}

func (c Checker) checkOverlap(h *Host, cidrs []netip.Prefix) {
	for _, cidr := range cidrs {
		address := slices.IndexFunc(h.Facts.Addresses, cidr.Contains)
		route := slices.IndexFunc(h.Facts.Routes, cidr.Overlaps)
		if address >= 0 {
			c.AddProblem(h, plan.Failf(reason.RangeOverlap, "its address %s is inside the cluster's CIDR %s", h.Facts.Addresses[address], cidr).
				Thenf("choose another podCIDR or serviceCIDR, or another address"))
		} else if route >= 0 {
			const advice = "unless that route is a pod network's, choose another podCIDR or serviceCIDR before the cluster is made"
			c.WarnOf(h, "its route to %s overlaps the cluster's CIDR %s; "+advice, h.Facts.Routes[route], cidr)
		}
	}
}

// checkDefaultRoutes reports whether the host can reach Services of the first family, which the API's own Service has.
// The kernel routes a packet before kube-proxy's rules see it.
func (c Checker) checkDefaultRoutes(h *Host, services []netip.Prefix) bool {
	for i, cidr := range services {
		family := "IPv6"
		if cidr.Addr().Is4() {
			family = "IPv4"
		}
		switch {
		case h.Facts.DefaultOf(cidr).IsValid():
		case i == 0:
			c.AddProblem(h, plan.Failf(reason.NoRoute, "it has no default route for %s", family).
				Thenf("add one, even in an air gap: Services need it"))
			return false
		default:
			c.WarnOf(h, "it has no default route for %s, so the host itself cannot reach Services in %s", family, cidr)
		}
	}
	return true
}

// checkCloudAddress refuses a host whose Node the cloud controller would not initialize, or would cut off from the others.
func (c Checker) checkCloudAddress(h *Host) {
	rules := c.State.Addressing
	switch {
	case !c.State.ExternalCloud:
	case rules.Unknown == nil:
		c.AddProblem(h, rules.CheckJoin(h.NodeName, addressing.Parse(h.IP), h.Server))
	case h.Spec.NodeIP != "":
		c.WarnOf(h, "its address is not checked against the cloud controller: %v", rules.Unknown)
	default:
		c.AddProblem(h, plan.Failf(plan.ReasonOf(rules.Unknown), "cannot tell which address the cloud controller expects of it: %v", rules.Unknown).
			Thenf("fix that, or give the host a nodeIP, which is --node-ip for node add"))
	}
}

// checkInitialization says at once why the cloud controller does not initialize a joined host's Node, if its address is the cause.
func (c Checker) checkInitialization(h *Host) {
	rules := c.State.Addressing
	if rules.Controller == nil || h.Node == nil || !addressing.Uninitialized(h.Node) || rules.Ignores(h.Node.Name) {
		return
	}
	if server := rules.Controller.Servers.Of(h.Node); server != nil {
		c.AddProblem(h, rules.CheckNode(addressing.Provided(h.Node), server))
	} else {
		c.AddProblem(h, rules.CheckJoin(h.Node.Name, nil, rules.Controller.ServerAt(h.Facts.Addresses)))
	}
}
