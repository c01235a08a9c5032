package hetzner

import (
	"context"
	"net/netip"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// BalancerType is the smallest. It takes 25 targets.
const BalancerType = "lb11"

// APIPort is where the load balancer and each control plane serve the API.
const APIPort = 6443

// Health is what a load balancer says of a target.
type Health string

// Healthy is that of a target that gets traffic. The others are unhealthy and unknown.
const Healthy Health = "healthy"

// Balancer is a load balancer.
type Balancer struct {
	Resource
	Type, Location string
	// Public is set if IPv4 takes connections.
	Public bool
	IPv4   netip.Addr
	// Private has its address in each network, by the network's ID.
	Private map[int64]netip.Addr
	// Targets has those that are single servers, by their IDs.
	Targets map[int64]Health
}

func newBalancer(b *hcloud.LoadBalancer) *Balancer {
	balancer := &Balancer{
		Resource: Resource{KindBalancer, b.ID, b.Name, b.Labels, b.Protection.Delete},
		Type:     b.LoadBalancerType.Name,
		Location: nameOf(b.Location),
		Public:   b.PublicNet.Enabled,
		IPv4:     addressOf(b.PublicNet.IPv4.IP),
		Private:  map[int64]netip.Addr{},
		Targets:  map[int64]Health{},
	}
	for _, private := range b.PrivateNet {
		balancer.Private[private.Network.ID] = addressOf(private.IP)
	}
	for _, target := range b.Targets {
		if target.Server == nil {
			continue
		}
		balancer.Targets[target.Server.Server.ID] = "unknown"
		for _, check := range target.HealthStatus {
			if check.ListenPort == APIPort {
				balancer.Targets[target.Server.Server.ID] = Health(check.Status)
			}
		}
	}
	return balancer
}

// CreateBalancer makes a load balancer for Kubernetes' API, and returns its ID. With the network 0 it joins none.
func (p *Project) CreateBalancer(ctx context.Context, wanted Resource, location string, network int64, public bool) (int64, error) {
	options := hcloud.LoadBalancerCreateOpts{
		Name:             wanted.Name,
		Labels:           wanted.Labels,
		LoadBalancerType: &hcloud.LoadBalancerType{Name: BalancerType},
		Location:         &hcloud.Location{Name: location},
		PublicInterface:  &public,
		Services:         []hcloud.LoadBalancerCreateOptsService{apiService()},
	}
	if network != 0 {
		options.Network = &hcloud.Network{ID: network}
	}
	id, actions, err := p.create(ctx, wanted, func(ctx context.Context) (int64, Actions, error) {
		result, _, err := p.writer.LoadBalancer.Create(ctx, options)
		if err != nil {
			return 0, nil, err
		}
		return result.LoadBalancer.ID, Actions{result.Action}, nil
	})
	if err != nil {
		return 0, err
	}
	return id, p.Await(ctx, "create "+wanted.String(), actions)
}

// apiService passes TLS through. Its check is called http, with TLS on: Hetzner refuses the protocol https here.
func apiService() hcloud.LoadBalancerCreateOptsService {
	return hcloud.LoadBalancerCreateOptsService{
		Protocol:        hcloud.LoadBalancerServiceProtocolTCP,
		ListenPort:      new(APIPort),
		DestinationPort: new(APIPort),
		Proxyprotocol:   new(false),
		HealthCheck: &hcloud.LoadBalancerCreateOptsServiceHealthCheck{
			Protocol: hcloud.LoadBalancerServiceProtocolHTTP,
			Port:     new(APIPort),
			Interval: new(3 * time.Second),
			Timeout:  new(3 * time.Second),
			Retries:  new(2),
			HTTP:     &hcloud.LoadBalancerCreateOptsServiceHealthCheckHTTP{Path: new("/readyz"), StatusCodes: []string{"200"}, TLS: new(true)},
		},
	}
}

// SettledBalancer waits for the actions that an earlier run may have left running, and reads the load balancer.
func (p *Project) SettledBalancer(ctx context.Context, balancer Resource) (*Balancer, error) {
	running, err := p.client.LoadBalancer.Action.AllFor(ctx, &hcloud.LoadBalancer{ID: balancer.ID}, onlyRunning())
	if err != nil {
		return nil, p.explain("read "+balancer.String(), err)
	}
	if err := p.Await(ctx, "create "+balancer.String(), running); err != nil {
		return nil, err
	}
	return p.ReadBalancer(ctx, balancer)
}

func onlyRunning() hcloud.ActionListOpts {
	return hcloud.ActionListOpts{Status: []hcloud.ActionStatus{hcloud.ActionStatusRunning}}
}

// ReadBalancer returns a load balancer as it is now.
func (p *Project) ReadBalancer(ctx context.Context, balancer Resource) (*Balancer, error) {
	live, err := find(ctx, p, KindBalancer.Command(), balancer.Name, func(ctx context.Context, _ string) (*hcloud.LoadBalancer, *hcloud.Response, error) {
		return p.client.LoadBalancer.GetByID(ctx, balancer.ID)
	})
	if err != nil {
		return nil, err
	}
	return newBalancer(live), nil
}

// AttachBalancer puts a load balancer into a network: at that address, or at any if it is invalid.
func (p *Project) AttachBalancer(ctx context.Context, balancer Resource, network int64, address netip.Addr) error {
	options := hcloud.LoadBalancerAttachToNetworkOpts{Network: &hcloud.Network{ID: network}, IP: address.AsSlice()}
	return p.change(ctx, "attach "+balancer.String()+" to the network", func(ctx context.Context) (Actions, error) {
		return one(p.writer.LoadBalancer.AttachToNetwork(ctx, &hcloud.LoadBalancer{ID: balancer.ID}, options))
	}, hcloud.ErrorCodeLoadBalancerAlreadyAttached)
}

// SetPublic turns a load balancer's public interface on or off.
func (p *Project) SetPublic(ctx context.Context, balancer Resource, public bool) error {
	set := p.writer.LoadBalancer.DisablePublicInterface
	if public {
		set = p.writer.LoadBalancer.EnablePublicInterface
	}
	return p.change(ctx, "set the public interface of "+balancer.String(), func(ctx context.Context) (Actions, error) {
		return one(set(ctx, &hcloud.LoadBalancer{ID: balancer.ID}))
	})
}

// AddTarget has a load balancer serve a server, through the private network.
func (p *Project) AddTarget(ctx context.Context, balancer, server Resource) error {
	options := hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: server.ID}, UsePrivateIP: new(true)}
	return p.change(ctx, "add "+server.String()+" to "+balancer.String(), func(ctx context.Context) (Actions, error) {
		return one(p.writer.LoadBalancer.AddServerTarget(ctx, &hcloud.LoadBalancer{ID: balancer.ID}, options))
	}, hcloud.ErrorCodeTargetAlreadyDefined)
}

// RemoveTarget has a load balancer stop serving a server.
func (p *Project) RemoveTarget(ctx context.Context, balancer, server Resource) error {
	return p.change(ctx, "remove "+server.String()+" from "+balancer.String(), func(ctx context.Context) (Actions, error) {
		return one(p.writer.LoadBalancer.RemoveServerTarget(ctx, &hcloud.LoadBalancer{ID: balancer.ID}, &hcloud.Server{ID: server.ID}))
	}, hcloud.ErrorCodeNotFound)
}
