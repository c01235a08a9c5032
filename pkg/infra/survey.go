package infra

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/once"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Survey is all that an apply has to know of the cloud before it plans.
type Survey struct {
	*State
	File    *clusterfile.Cluster
	Changes Changes
	Keys    Keys
	Prices  hetzner.Prices
	// Warnings are about the servers to create.
	Warnings []string

	// zone is that of hetzner.location. It is empty if nothing has to be created.
	zone string
	// images has the ID of each pool's image, and refusals why a new server cannot be created, by its name.
	images   map[string]int64
	refusals map[string]error
}

// Survey compares the state with the file, and asks Hetzner about whatever has to be created.
// Servers of a retired type or image run on, so those are looked up only for new ones.
func (s *State) Survey(ctx context.Context, file *clusterfile.Cluster, keys Keys) (*Survey, error) {
	if s.Destroying() {
		return nil, plan.Failf(reason.Destroying, "a destroy of the cluster %s has begun", s.Cluster).
			Thenf("finish it with `kubectl machines cluster destroy`")
	}
	survey := &Survey{State: s, File: file, Keys: keys, Changes: s.Compare(file.Hetzner), images: map[string]int64{}, refusals: map[string]error{}}
	if err := cmp.Or(survey.checkNetwork(), survey.checkBalancerKind()); err != nil {
		return nil, err
	}
	creates := s.lacksBalancer(file) || survey.network() == nil || len(survey.Changes.NewServers()) > 0
	if creates || len(survey.Changes.Removals()) > 0 {
		survey.readPrices(ctx)
	}
	if !creates {
		return survey, nil
	}
	var err error
	survey.zone, err = s.Project.ZoneOf(ctx, file.Hetzner.Location)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(survey.checkZone(), survey.checkRoom(), survey.checkNames()); err != nil {
		return nil, err
	}
	var offers once.Map[struct{}]
	for _, server := range survey.Changes.NewServers() {
		_, err := offers.Get(server.Pool.Name+" "+server.Location, func() (struct{}, error) { return struct{}{}, survey.checkOffer(ctx, server) })
		survey.refusals[server.Name] = cmp.Or(err, survey.checkNamesOf(server), keys.CheckAdmitsUser())
	}
	return survey, nil
}

// readPrices only warns: a missing price must not stop a run.
func (s *Survey) readPrices(ctx context.Context) {
	var err error
	s.Prices, err = s.Project.Prices(ctx)
	if err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the plan has no prices: %v", err))
	}
}

// network returns the one that the servers are in, or will be. It is nil if it has yet to be created.
func (s *Survey) network() *hetzner.Network {
	if s.File.Hetzner.Network.Existing != "" {
		return s.NetworkOf(s.File.Hetzner)
	}
	return s.ownOrLeftNetwork()
}

// checkNetwork refuses a network that is missing, or that is not the one which the cluster's Nodes have their addresses in.
func (s *Survey) checkNetwork() error {
	wanted, network := s.File.Hetzner.Network, s.network()
	if network == nil && wanted.Existing != "" {
		return plan.Failf(reason.NotInProject, "there is no network %q in %s", wanted.Existing, s.Project).Thenf("see `hcloud network list`")
	}
	outside := s.Servers.Where(func(server Server) bool {
		return !server.IsNew() && !server.IsLeaving() && (network == nil || !server.Private[network.ID].IsValid())
	})
	if len(outside) > 0 {
		return plan.Failf(reason.FixedSetting, "the file's network lacks %s, and a Node cannot change its address", plan.Listed(outside.Names(), ", ")).
			Thenf("set hetzner.network back; or attach each with `hcloud server attach-to-network`, at the address that its Node has")
	}
	if network == nil {
		return nil
	}
	if wanted.Range != "" && wanted.Range != network.Range.String() {
		return plan.Failf(reason.FixedSetting, "hetzner.network.range is %s, and the %s has %s", wanted.Range, network, network.Range).
			Thenf("set it back in the file")
	}
	for _, subnet := range network.Subnets {
		if key := s.File.Network.Overlap(subnet); key != "" {
			return plan.Failf(reason.RangeOverlap, "the subnet %s of the %s overlaps %s", subnet, network, key).Thenf("choose another CIDR there")
		}
	}
	return nil
}

func isNodeLocal(file *clusterfile.Cluster) bool { return file.Balancer == clusterfile.NodeLocal }

func (s *State) lacksBalancer(file *clusterfile.Cluster) bool {
	return s.Balancer == nil && !isNodeLocal(file)
}

// checkBalancerKind refuses a change between Hetzner's load balancer and the Nodes' own.
func (s *Survey) checkBalancerKind() error {
	endpoint := s.Endpoint(s.network())
	if len(s.Servers) == 0 || !endpoint.IsValid() || endpoint.IsLoopback() == isNodeLocal(s.File) {
		return nil
	}
	return plan.Failf(reason.FixedSetting, "with a hetzner section, the key balancer cannot change once there are servers").
		Thenf("set it back in the file; to move, make a cluster of another name")
}

func (s *Survey) checkZone() error {
	network := s.network()
	if network == nil || len(network.CloudSubnets) > 0 && slices.Contains(network.Zones, s.zone) {
		return nil
	}
	return plan.Failf(reason.InvalidSetting, "%s is in the zone %s, where the %s has no subnet for servers", s.File.Hetzner.Location, s.zone, network).
		Thenf("choose a location in the network's zone, or see `hcloud network add-subnet`")
}

// checkRoom refuses servers that would leave no place in the network for the load balancer and a replacement.
func (s *Survey) checkRoom() error {
	network := s.network()
	if network == nil {
		return nil // The file's own check covers a new one.
	}
	ours := len(s.Servers.Where(func(server Server) bool { return server.Private[network.ID].IsValid() }))
	if s.Balancer != nil && s.Balancer.Private[network.ID].IsValid() {
		ours++
	}
	others := network.Members - ours
	// New servers come before old ones go.
	most := len(s.Servers) - len(s.Changes.Discard) + len(s.Changes.Add)
	final := most - len(s.Changes.Remove)
	needed := max(most, final+1) + 1
	if room := roomIn(network.CloudSubnets); others+needed > room {
		return plan.Failf(reason.NetworkFull, "the %s has room for %d members and %d are not the file's, but the servers, the load balancer and one replacement need %d",
			network, room, others, needed).Thenf("lower a count, or change one pool at a time")
	}
	return nil
}

// roomIn leaves out each subnet's first two addresses and its last.
func roomIn(subnets []netip.Prefix) (room int) {
	for _, subnet := range subnets {
		room += max(1<<min(subnet.Addr().BitLen()-subnet.Bits(), 16)-3, 0)
	}
	return min(room, clusterfile.MaxNetworkMembers)
}

func (s *Survey) checkNames() error {
	var problems plan.Problems
	if s.network() == nil {
		problems.Add(checkNameIsFree(s.All.Networks, s.Cluster))
	}
	if s.ownOrLeftFirewall() == nil {
		problems.Add(checkNameIsFree(s.All.Firewalls, s.Cluster))
	}
	if s.lacksBalancer(s.File) {
		problems.Add(checkNameIsFree(s.All.Balancers, s.balancerName()))
	}
	return problems.Err()
}

func (s *State) balancerName() string { return s.Cluster + "-api" }

func (s *Survey) checkNamesOf(server NewServer) error {
	if holder := s.All.Servers.Named(server.Name); holder != nil {
		return hetzner.NameTaken(holder.Resource)
	}
	if s.group(server.Group) == nil {
		return checkNameIsFree(s.All.Groups, server.Group)
	}
	return nil
}

// group returns the cluster's placement group of that name, or nil.
func (s *State) group(name string) *hetzner.Group {
	for _, group := range s.Groups {
		if group.Name == name {
			return group
		}
	}
	return nil
}

// checkOffer finds out whether such a server can be ordered, and notes its image. A shortage is only a hint, so it is a warning.
func (s *Survey) checkOffer(ctx context.Context, server NewServer) error {
	pool := server.Pool
	if err := s.checkLocation(ctx, server.Location); err != nil {
		return err
	}
	offer, err := s.Project.Offer(ctx, pool.ServerType, server.Location)
	if err := cmp.Or(err, offer.Err()); err != nil {
		return err
	}
	if warning := offer.Warning(); warning != "" {
		s.Warnings = append(s.Warnings, warning)
	}
	cores, memory, err := s.Project.Size(ctx, pool.ServerType)
	if err != nil {
		return err
	}
	if pool.Host.Is(clusterfile.ControlPlane) && (cores < 2 || memory < 2) {
		return plan.Failf(reason.UnfitHost, "%s has %s and %g GB, and a control plane needs 2 of each", pool.ServerType, plan.Count(cores, "core"), memory).
			Thenf("choose a larger serverType")
	}
	s.images[pool.Name], err = s.Project.ImageID(ctx, pool.Image, pool.ServerType)
	return err
}

func (s *Survey) checkLocation(ctx context.Context, location string) error {
	if location == s.File.Hetzner.Location {
		return nil
	}
	zone, err := s.Project.ZoneOf(ctx, location)
	if err != nil || zone == s.zone {
		return err
	}
	return plan.Failf(reason.InvalidSetting, "%s is in the zone %s, and the cluster's network in %s", location, zone, s.zone).
		Thenf("choose a location in %s", s.zone)
}

// Refusal returns why a new server cannot be created, or nil.
func (s *Survey) Refusal(server NewServer) error { return s.refusals[server.Name] }
