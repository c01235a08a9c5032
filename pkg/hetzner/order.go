package hetzner

import (
	"context"
	"errors"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ServerOrder is all that a new server gets in its one request. Hetzner applies the firewall before the server starts.
type ServerOrder struct {
	Resource
	Type, Location, UserData                string
	Image, SSHKey, Network, Firewall, Group int64
}

// CreateServer orders a server, and returns it with the actions that start it. They are nil if the answer was lost.
func (p *Project) CreateServer(ctx context.Context, order ServerOrder) (server *Server, starting Actions, err error) {
	options := hcloud.ServerCreateOpts{
		Name:           order.Name,
		Labels:         order.Labels,
		ServerType:     &hcloud.ServerType{Name: order.Type},
		Location:       &hcloud.Location{Name: order.Location},
		Image:          &hcloud.Image{ID: order.Image},
		SSHKeys:        []*hcloud.SSHKey{{ID: order.SSHKey}},
		Networks:       []*hcloud.Network{{ID: order.Network}},
		Firewalls:      []*hcloud.ServerCreateFirewall{{Firewall: hcloud.Firewall{ID: order.Firewall}}},
		PlacementGroup: &hcloud.PlacementGroup{ID: order.Group},
		UserData:       order.UserData,
	}
	order.ID, starting, err = p.create(ctx, order.Resource, func(ctx context.Context) (int64, Actions, error) {
		result, _, err := p.writer.Server.Create(ctx, options)
		if err != nil {
			return 0, nil, err
		}
		server = newServer(result.Server)
		return server.ID, append(result.NextActions, result.Action), nil
	})
	if refusal, _ := errors.AsType[hcloud.Error](err); hcloud.IsError(err, hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError) {
		return nil, nil, plan.Failf(reason.ServerTypeSoldOut, "Hetzner has no %s to spare in %s now: %w", order.Type, order.Location, refusal).
			Thenf("%s later, or give the pool another serverType or location", plan.RunAgain)
	}
	if err == nil && server == nil {
		server, err = p.ReadServer(ctx, order.Resource)
	}
	return server, starting, err
}

// FindServer returns the server with that ID as it is now, or nil. Unlike a list, it never lags behind a create.
func (p *Project) FindServer(ctx context.Context, id int64) (*Server, error) {
	live, _, err := p.client.Server.GetByID(ctx, id)
	if err != nil {
		return nil, p.explain(fmt.Sprint("read server ", id), err)
	}
	if live == nil {
		return nil, nil
	}
	return newServer(live), nil
}

// ReadServer is FindServer for one that has to exist.
func (p *Project) ReadServer(ctx context.Context, server Resource) (*Server, error) {
	live, err := p.FindServer(ctx, server.ID)
	if live == nil && err == nil {
		err = plan.Failf(reason.ServerNotFound, "%s does not exist any more", server).Thenf(plan.RunAgain)
	}
	return live, err
}

// RunningActions returns what Hetzner is doing to a server.
func (p *Project) RunningActions(ctx context.Context, server Resource) (Actions, error) {
	running, err := p.client.Server.Action.AllFor(ctx, &hcloud.Server{ID: server.ID}, onlyRunning())
	if err != nil {
		return nil, p.explain("read "+server.String(), err)
	}
	return running, nil
}

// PowerOn starts a server.
func (p *Project) PowerOn(ctx context.Context, server Resource) error {
	return p.change(ctx, "start "+server.String(), func(ctx context.Context) (Actions, error) {
		return one(p.writer.Server.Poweron(ctx, &hcloud.Server{ID: server.ID}))
	})
}

// AttachServer puts a server into a network.
func (p *Project) AttachServer(ctx context.Context, server Resource, network int64) error {
	options := hcloud.ServerAttachToNetworkOpts{Network: &hcloud.Network{ID: network}}
	return p.change(ctx, "attach "+server.String()+" to the network", func(ctx context.Context) (Actions, error) {
		return one(p.writer.Server.AttachToNetwork(ctx, &hcloud.Server{ID: server.ID}, options))
	}, hcloud.ErrorCodeServerAlreadyAttached)
}

// Group is a placement group, whose servers run on different machines.
type Group struct {
	Resource
	Servers []int64
}

func newGroup(g *hcloud.PlacementGroup) *Group {
	return &Group{Resource: Resource{Kind: KindGroup, ID: g.ID, Name: g.Name, Labels: g.Labels}, Servers: g.Servers}
}

// CreateGroup makes a placement group, and returns its ID.
func (p *Project) CreateGroup(ctx context.Context, wanted Resource) (int64, error) {
	options := hcloud.PlacementGroupCreateOpts{Name: wanted.Name, Labels: wanted.Labels, Type: hcloud.PlacementGroupTypeSpread}
	id, actions, err := p.create(ctx, wanted, func(ctx context.Context) (int64, Actions, error) {
		result, _, err := p.writer.PlacementGroup.Create(ctx, options)
		if err != nil {
			return 0, nil, err
		}
		return result.PlacementGroup.ID, Actions{result.Action}, nil
	})
	if err != nil {
		return 0, err
	}
	return id, p.Await(ctx, "create "+wanted.String(), actions)
}

// SSHKey is a public key that Hetzner gives to new servers.
type SSHKey struct {
	Resource
	// PublicKey is a line of authorized_keys.
	PublicKey string
}

func newSSHKey(k *hcloud.SSHKey) *SSHKey {
	return &SSHKey{Resource: Resource{Kind: KindSSHKey, ID: k.ID, Name: k.Name, Labels: k.Labels}, PublicKey: k.PublicKey}
}

// CreateSSHKey uploads a key, and returns its ID.
func (p *Project) CreateSSHKey(ctx context.Context, wanted Resource, publicKey string) (int64, error) {
	id, _, err := p.create(ctx, wanted, func(ctx context.Context) (int64, Actions, error) {
		key, _, err := p.writer.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: wanted.Name, Labels: wanted.Labels, PublicKey: publicKey})
		if err != nil {
			return 0, nil, err
		}
		return key.ID, nil, nil
	})
	return id, err
}
