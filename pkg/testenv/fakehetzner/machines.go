package fakehetzner

import (
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// Machines is what runs behind the API: simulated hosts, or those of the lab.
type Machines interface {
	// Boot starts a server for the first time, behind its firewall.
	Boot(Machine) error
	// Filter gives a running server new firewall rules.
	Filter(Machine) error
	// Balance starts a load balancer, or gives it new targets.
	Balance(Balancer) error
	// Healthy reports whether a load balancer's check of a target passes. It must not call the API.
	Healthy(balancer int64, target netip.Addr) bool
	// Remove ends a server or a load balancer, if there is one with that ID.
	Remove(id int64)
}

// Machine is a server, as its hardware sees it.
type Machine struct {
	ID              int64
	Name, UserData  string
	Public, Private netip.Addr
	SSHKeys         []string
	// Rules let traffic in at the public address. They are nil if there is no firewall.
	Rules []schema.FirewallRule
}

// Balancer is a load balancer, as its hardware sees it.
type Balancer struct {
	ID              int64
	Public, Private netip.Addr
	Service         schema.LoadBalancerCreateRequestService
	Targets         []netip.Addr
}

// noMachines runs nothing.
type noMachines struct{}

func (noMachines) Boot(Machine) error             { return nil }
func (noMachines) Filter(Machine) error           { return nil }
func (noMachines) Balance(Balancer) error         { return nil }
func (noMachines) Healthy(int64, netip.Addr) bool { return true }
func (noMachines) Remove(int64)                   {}

// RunOn puts machines behind the project. Public addresses are handed out from the given one upwards.
func (p *Project) RunOn(machines Machines, firstPublic netip.Addr) {
	defer p.lock()()
	p.machines = machines
	p.firstPublic = firstPublic
}

// member is a server or a load balancer: something with addresses.
type member struct {
	*resource
	location string
	public   netip.Addr
	// private has its address in each network.
	private map[*network]netip.Addr
}

// addMember gives it the lowest free public address, since Hetzner soon uses an address again.
func (p *Project) addMember(collection, name, location string, labels map[string]string) *member {
	m := &member{resource: p.add(collection, name, labels), location: location, public: p.firstPublic, private: map[*network]netip.Addr{}}
	for slices.ContainsFunc(p.liveMembers(), func(other *member) bool { return other.public == m.public }) {
		m.public = m.public.Next()
	}
	p.members = append(p.members, m)
	return m
}

func (p *Project) liveMembers() []*member {
	p.members = slices.DeleteFunc(p.members, func(m *member) bool { return !p.exists(m.resource) })
	return p.members
}

// anyPrivate returns its address in some network. It is invalid if it is in none.
func (m *member) anyPrivate() netip.Addr {
	for _, address := range m.private {
		return address
	}
	return netip.Addr{}
}

// removal is the action that deletes it. Until that has ended, its name and its addresses stay in use.
func (p *Project) removal(m *member, command string) answer {
	machines := p.machines
	return p.act(m.resource, step{
		command: command,
		work: func() error {
			machines.Remove(m.id)
			return nil
		},
		done: func() { p.drop(m.resource) },
	})
}
