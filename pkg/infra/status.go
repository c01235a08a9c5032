package infra

import (
	"net/netip"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Status is the cloud's part of a cluster's status. Scripts read it as JSON.
type Status struct {
	Servers      []Billed     `json:"servers"`
	LoadBalancer *Billed      `json:"loadBalancer,omitempty"`
	MonthlyCost  hetzner.Cost `json:"monthlyCost"`
}

// Billed is a server or the load balancer.
type Billed struct {
	Name        string       `json:"name"`
	ID          int64        `json:"id"`
	Pool        string       `json:"pool,omitempty"`
	Type        string       `json:"type"`
	Location    string       `json:"location"`
	Status      string       `json:"status,omitempty"`
	PublicIP    netip.Addr   `json:"publicIP,omitzero"`
	PrivateIP   netip.Addr   `json:"privateIP,omitzero"`
	MonthlyCost hetzner.Cost `json:"monthlyCost"`
}

// Status lists what is billed.
func (s *State) Status(file *clusterfile.Hetzner, prices hetzner.Prices) *Status {
	var network int64
	if found := s.NetworkOf(file); found != nil {
		network = found.ID
	}
	status := &Status{Servers: []Billed{}, MonthlyCost: s.Cost(prices)}
	for _, server := range s.Servers {
		status.Servers = append(status.Servers, Billed{
			Name:        server.Name,
			ID:          server.ID,
			Pool:        server.Pool(),
			Type:        server.Type,
			Location:    server.Location,
			Status:      server.Status,
			PublicIP:    server.IPv4,
			PrivateIP:   server.Private[network],
			MonthlyCost: prices.Server(server.Type, server.Location),
		})
	}
	if b := s.Balancer; b != nil {
		cost := prices.Balancer(b.Type, b.Location)
		status.LoadBalancer = &Billed{Name: b.Name, ID: b.ID, Type: b.Type, Location: b.Location, PrivateIP: b.Private[network], MonthlyCost: cost}
		if b.Public {
			status.LoadBalancer.PublicIP = b.IPv4
		}
	}
	return status
}

// Faults says in what the cloud differs from the file.
func (s *State) Faults(file *clusterfile.Cluster) (faults plan.Faults) {
	const apply = "run `kubectl machines cluster apply`"
	self := plan.Target{Kind: "Cluster", Name: s.Cluster}
	if s.Destroying() {
		faults.Add(self, plan.Failf(reason.Destroying, "a destroy has begun").Thenf("finish it with `kubectl machines cluster destroy`"))
		return faults
	}
	if len(s.Servers) == 0 {
		faults.Add(self, plan.Failf(reason.NoCluster, "it has no servers in %s", s.Project).Thenf("check the token, or %s", apply))
		return faults
	}
	if s.lacksBalancer(file) {
		faults.Add(self, plan.Failf(reason.NotBalanced, "its load balancer is missing").Thenf(apply))
	}
	changes := s.Compare(file.Hetzner)
	for _, server := range changes.Add {
		target := plan.Target{Kind: string(hetzner.KindServer), Name: server.Name}
		faults.Add(target, plan.Failf(reason.ServersDiffer, "it is in the file, and does not exist").Thenf(apply))
	}
	for _, server := range changes.Finish {
		faults.Add(server.Target(), plan.Failf(reason.NotJoined, "it has been created, and has not joined").Thenf(apply))
	}
	for _, removal := range changes.Removals() {
		faults.Add(removal.Target(), plan.Failf(reason.ServersDiffer, "%s", removal.Why).Thenf("%s with --delete-servers, or change the file", apply))
	}
	for _, server := range s.Servers {
		if s.Firewall == nil || !server.Firewalls[s.Firewall.ID] && !server.IsNew() {
			faults.Add(server.Target(), plan.Failf(reason.ServersDiffer, "it is not behind the cluster's firewall").Thenf(apply))
		}
	}
	return faults
}
