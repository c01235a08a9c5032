package hetzner

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Network is a private network.
type Network struct {
	Resource
	Range   netip.Prefix
	Subnets []netip.Prefix
	// CloudSubnets are those that servers and load balancers get their addresses from.
	CloudSubnets []netip.Prefix
	// Zones are those in which it has a subnet.
	Zones []string
	// Members counts its servers and load balancers.
	Members int
}

func newNetwork(n *hcloud.Network) *Network {
	network := &Network{
		Resource: Resource{KindNetwork, n.ID, n.Name, n.Labels, n.Protection.Delete},
		Range:    prefixOf(n.IPRange),
		Members:  len(n.Servers) + len(n.LoadBalancers),
	}
	for _, subnet := range n.Subnets {
		network.Subnets = append(network.Subnets, prefixOf(subnet.IPRange))
		network.Zones = append(network.Zones, string(subnet.NetworkZone))
		if subnet.Type != hcloud.NetworkSubnetTypeVSwitch {
			network.CloudSubnets = append(network.CloudSubnets, prefixOf(subnet.IPRange))
		}
	}
	network.Zones = slices.Compact(slices.Sorted(slices.Values(network.Zones)))
	return network
}

// IsCalled reports whether the text is the network's name or ID.
func (n *Network) IsCalled(nameOrID string) bool { return isCalled(nameOrID, n.Name, n.ID) }

// Network looks up a network by name or ID, once. It returns nil for no name.
func (p *Project) Network(ctx context.Context, name string) (*Network, error) {
	if name == "" {
		return nil, nil
	}
	return p.seen.Load().networks.Get(name, func() (*Network, error) { return p.ReadNetwork(ctx, name) })
}

// ReadNetwork returns a network as it is now.
func (p *Project) ReadNetwork(ctx context.Context, name string) (*Network, error) {
	found, err := find(ctx, p, "network", name, p.client.Network.Get)
	if err != nil {
		return nil, err
	}
	return newNetwork(found), nil
}

// CreateNetwork makes a network with one subnet, and returns its ID.
func (p *Project) CreateNetwork(ctx context.Context, wanted Resource, whole, subnet netip.Prefix, zone string) (int64, error) {
	options := hcloud.NetworkCreateOpts{
		Name:    wanted.Name,
		Labels:  wanted.Labels,
		IPRange: ipNetOf(whole),
		Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, IPRange: ipNetOf(subnet), NetworkZone: hcloud.NetworkZone(zone)}},
	}
	id, _, err := p.create(ctx, wanted, func(ctx context.Context) (int64, Actions, error) {
		network, _, err := p.writer.Network.Create(ctx, options)
		if err != nil {
			return 0, nil, err
		}
		return network.ID, nil, nil
	})
	return id, err
}
