package infra

import (
	"fmt"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
)

// Cost returns what the cluster's servers and its load balancer cost, at today's list prices.
func (s *State) Cost(prices hetzner.Prices) hetzner.Cost {
	total := prices.Nothing()
	for _, server := range s.Servers {
		total = total.Plus(prices.Server(server.Type, server.Location))
	}
	if s.Balancer != nil {
		total = total.Plus(prices.Balancer(s.Balancer.Type, s.Balancer.Location))
	}
	return total
}

// CostChange says what the cluster costs now, and what it will cost as the file has it. It is empty if nothing is created or deleted.
func (s *Survey) CostChange() string {
	if !s.lacksBalancer(s.File) && len(s.Changes.NewServers())+len(s.Changes.Removals()) == 0 {
		return ""
	}
	file := s.File.Hetzner
	after := s.Prices.Nothing()
	if s.lacksBalancer(s.File) {
		after = s.Prices.Balancer(hetzner.BalancerType, file.Location)
	} else if s.Balancer != nil {
		after = s.Prices.Balancer(s.Balancer.Type, s.Balancer.Location)
	}
	for _, pool := range file.Pools() {
		for i := range pool.Count {
			after = after.Plus(s.Prices.Server(pool.ServerType, pool.Locations[i%len(pool.Locations)]))
		}
	}
	return describeCosts(s.Cost(s.Prices), after)
}

func describeCosts(now, after hetzner.Cost) string {
	change := ""
	if !now.Incomplete && !after.Incomplete {
		change = fmt.Sprintf(" (%+.2f)", after.Amount-now.Amount)
	}
	return fmt.Sprintf("Monthly cost: %s now, %s afterwards%s, at list prices without VAT and traffic", now, after, change)
}
