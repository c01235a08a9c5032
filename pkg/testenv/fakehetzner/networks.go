package fakehetzner

import (
	"net/http"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const mostNetworkMembers = 100

type network struct {
	*resource
	subnet netip.Prefix
	zone   string
}

// AddNetwork adds a network with one subnet.
func (p *Project) AddNetwork(name, ipRange, subnet string) {
	defer p.lock()()
	p.addNetwork(name, ipRange, schema.NetworkSubnet{Type: "cloud", IPRange: subnet, NetworkZone: "eu-central"}, nil)
}

func (p *Project) addNetwork(name, ipRange string, subnet schema.NetworkSubnet, labels map[string]string) *network {
	n := &network{resource: p.add("networks", name, labels), subnet: netip.MustParsePrefix(subnet.IPRange), zone: subnet.NetworkZone}
	p.networks[n.id] = n
	n.body = func() any {
		body := schema.Network{ID: n.id, Name: name, IPRange: ipRange, Subnets: []schema.NetworkSubnet{subnet}, Labels: n.labels}
		body.Protection.Delete = n.protected
		for _, m := range p.membersOf(n) {
			if m.collection == "servers" {
				body.Servers = append(body.Servers, m.id)
			} else {
				body.LoadBalancers = append(body.LoadBalancers, m.id)
			}
		}
		return body
	}
	// Hetzner deletes a network that is in use, and detaches its members.
	n.remove = func() answer {
		for _, m := range p.membersOf(n) {
			delete(m.private, n)
		}
		p.drop(n.resource)
		return answer{status: http.StatusNoContent}
	}
	return n
}

func (p *Project) createNetwork(request schema.NetworkCreateRequest) answer {
	labels, refusal := p.checkNew("networks", request.Name, request.Labels)
	if refusal != nil {
		return *refusal
	}
	whole, err := netip.ParsePrefix(request.IPRange)
	if err != nil || !whole.Addr().IsPrivate() || whole.Bits() > 24 || len(request.Subnets) != 1 {
		return invalid("ip_range")
	}
	return p.addNetwork(request.Name, request.IPRange, request.Subnets[0], labels).shown(http.StatusCreated)
}

func (p *Project) membersOf(n *network) []*member {
	return slices.DeleteFunc(slices.Clone(p.liveMembers()), func(m *member) bool { return !m.private[n].IsValid() })
}

// freeAddress returns the wanted address, or else the lowest free one after the gateway's. It is invalid if that cannot be had.
func (p *Project) freeAddress(n *network, location string, wanted netip.Addr) netip.Addr {
	if n == nil || !p.exists(n.resource) || n.zone != networkZone(location) {
		return netip.Addr{}
	}
	members := p.membersOf(n)
	for address := n.subnet.Addr().Next().Next(); n.subnet.Contains(address.Next()) && len(members) < mostNetworkMembers; address = address.Next() {
		taken := slices.ContainsFunc(members, func(m *member) bool { return m.private[n] == address })
		if !taken && (!wanted.IsValid() || wanted == address) {
			return address
		}
	}
	return netip.Addr{}
}

func noAddress() answer {
	return failure(http.StatusUnprocessableEntity, "ip_not_available", "the network has no such address to spare")
}

// Attach puts a server into a network, at that address.
func (p *Project) Attach(server, network, address string) {
	defer p.lock()()
	p.servers[p.named("servers "+server).id].private[p.networks[p.named("networks "+network).id]] = netip.MustParseAddr(address)
}
