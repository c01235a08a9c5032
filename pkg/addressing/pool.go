package addressing

import (
	"net/netip"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Pool is where the autoscaler puts the servers of one pool.
type Pool struct {
	Location, Zone string
	// Network is nil if they join none.
	Network    *hetzner.Network
	PublicIPv4 bool
	// OwnCloudInit is set if the user, and not the plugin, chooses their kubelets' addresses.
	OwnCloudInit bool
}

// CheckPool returns an error unless a pool's servers could be made, and would take pods.
func (r Rules) CheckPool(pool Pool) error {
	switch c := r.Controller; {
	case pool.Network == nil && !pool.PublicIPv4 && (c == nil || !c.IPv6):
		return plan.Failf(reason.InvalidSetting, "its servers would have no IPv4 address").
			Thenf("set cluster-autoscaler.network, or leave out publicIPv4")
	case pool.Network == nil:
		return nil
	case !slices.Contains(pool.Network.Zones, pool.Zone):
		return plan.Failf(reason.InvalidSetting, "%s is in the zone %s, where the network %s has no subnet", pool.Location, pool.Zone, pool.Network.Name).
			Thenf("choose a location in %s", plan.Listed(pool.Network.Zones, " or "))
	case c == nil, c.Network == nil && pool.OwnCloudInit:
		return nil
	case c.Network == nil || c.Network.ID != pool.Network.ID:
		return plan.Failf(reason.AddressMismatch, "its Nodes would have addresses in the network %s, which is not hcloud-ccm's, and would never be initialized", pool.Network.Name).
			Thenf("set hcloud-ccm.network and cluster-autoscaler.network to the same network")
	default:
		return nil
	}
}

// CheckNodeNetwork returns an error if the controller would not initialize Nodes with an address in that range.
func (r Rules) CheckNodeNetwork(nodes netip.Prefix) error {
	c := r.Controller
	if c == nil || !nodes.Addr().IsPrivate() || c.Network != nil && c.Network.Range.Overlaps(nodes) {
		return nil
	}
	return plan.Failf(reason.AddressMismatch, "hcloud-ccm has no network with the range %s, so it would never initialize Nodes with such an address", nodes).
		Thenf("leave out --node-network, or set hcloud-ccm.network to the network of that range")
}
