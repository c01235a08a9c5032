package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Server is what we keep of a Hetzner server. The whole answer holds a price list for each.
type Server struct {
	Resource
	Type, Location string
	// Status is running, off, or a word such as initializing for a state in between.
	Status string

	// IPv4 and IPv6 are public. Either is invalid if the server has none.
	IPv4 netip.Addr
	IPv6 netip.Prefix
	// Private has its address in each network, by the network's ID.
	Private map[int64]netip.Addr
	// Firewalls has each by its ID, and is true once it is in force.
	Firewalls map[int64]bool
	// Volumes counts those that are attached.
	Volumes int
}

func newServer(s *hcloud.Server) *Server {
	server := &Server{
		Resource:  Resource{KindServer, s.ID, s.Name, s.Labels, s.Protection.Delete},
		Type:      s.ServerType.Name,
		Location:  nameOf(s.Location),
		Status:    string(s.Status),
		IPv4:      addressOf(s.PublicNet.IPv4.IP),
		IPv6:      prefixOf(s.PublicNet.IPv6.Network),
		Private:   map[int64]netip.Addr{},
		Firewalls: map[int64]bool{},
		Volumes:   len(s.Volumes),
	}
	for _, private := range s.PrivateNet {
		server.Private[private.Network.ID] = addressOf(private.IP)
	}
	for _, applied := range s.PublicNet.Firewalls {
		server.Firewalls[applied.Firewall.ID] = applied.Status == hcloud.FirewallStatusApplied
	}
	return server
}

// IsOff reports whether the server is powered off.
func (s *Server) IsOff() bool { return s.Status == string(hcloud.ServerStatusOff) }

func (s *Server) String() string { return fmt.Sprintf("server %s (%d)", s.Name, s.ID) }

// Runs reports whether the Node is this server, by its provider ID or else by an address.
func (s *Server) Runs(node *corev1.Node) bool {
	if id, ok := ServerID(node.Spec.ProviderID); ok {
		return id == s.ID
	}
	return slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		ip, err := netip.ParseAddr(address.Address)
		return err == nil && (ip == s.IPv4 || s.IPv6.Contains(ip) || slices.Contains(slices.Collect(maps.Values(s.Private)), ip))
	})
}

// Servers is a project's servers, as they were when first asked for.
type Servers struct {
	byName      map[string]*Server
	providerIDs map[string]*Server
	byLabel     map[[2]string][]*Server
}

// Named returns the server of that name, or nil. Names are unique in a project.
func (s *Servers) Named(name string) *Server { return s.byName[name] }

// WithID returns the server that has that ID, or nil.
func (s *Servers) WithID(id int64) *Server { return s.providerIDs[fmt.Sprint(cloudPrefix, id)] }

// All yields the servers in no order.
func (s *Servers) All() iter.Seq[*Server] { return maps.Values(s.byName) }

// Of returns a Node's server, or nil. It looks as the cloud controller does: by the provider ID, or else by the name.
func (s *Servers) Of(node *corev1.Node) *Server {
	if node.Spec.ProviderID == "" {
		return s.byName[node.Name]
	}
	return s.providerIDs[node.Spec.ProviderID]
}

// Has reports whether a Node has a server.
func (s *Servers) Has(node *corev1.Node) bool { return s.Of(node) != nil }

// Labelled returns the servers that have the label.
func (s *Servers) Labelled(key, value string) []*Server { return s.byLabel[[2]string{key, value}] }

// Servers lists the project once, at fifty servers a request.
func (p *Project) Servers(ctx context.Context) (*Servers, error) {
	return listOnce(ctx, p, &p.seen.Load().servers, "list servers", p.listServers)
}

// listServers sorts by ID, so a server created meanwhile lands on the last page. A deletion moves a
// server back onto a page that has been read, so then it starts again.
func (p *Project) listServers(ctx context.Context) (*Servers, error) {
	servers, total := &Servers{providerIDs: map[string]*Server{}, byName: map[string]*Server{}, byLabel: map[[2]string][]*Server{}}, 0
	for options := (hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{Page: 1, PerPage: 50}, Sort: []string{"id"}}); options.Page != 0; {
		page, response, err := p.client.Server.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, listed := range page {
			servers.add(newServer(listed))
		}
		paging := cmp.Or(response.Meta.Pagination, &hcloud.Pagination{})
		if paging.TotalEntries < total {
			return p.listServers(ctx)
		}
		options.Page, total = paging.NextPage, paging.TotalEntries
	}
	return servers, nil
}

func (s *Servers) add(server *Server) {
	if s.byName[server.Name] != nil {
		return
	}
	s.byName[server.Name], s.providerIDs[fmt.Sprint(cloudPrefix, server.ID)] = server, server
	for key, value := range server.Labels {
		s.byLabel[[2]string{key, value}] = append(s.byLabel[[2]string{key, value}], server)
	}
}

// HasServer reports whether there is a server of that name now. Unlike Servers, it asks each time.
func (p *Project) HasServer(ctx context.Context, name string) (bool, error) {
	server, _, err := p.client.Server.GetByName(ctx, name)
	if err != nil {
		return false, p.explain("look up the server "+name, err)
	}
	return server != nil, nil
}

// Relabel sets one label and keeps the others, if allow accepts the label's present value. An empty value removes the label.
func (p *Project) Relabel(ctx context.Context, server *Server, key, value string, allow func(old string) error) error {
	_, err := p.EditLabels(ctx, server.Resource, func(labels map[string]string) error {
		old := labels[key]
		if old == value {
			return nil
		}
		setOrDelete(labels, map[string]string{key: value})
		return allow(old)
	})
	if hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
		return plan.Failf(reason.ServerNotFound, "%s was deleted after the plan was made", server).Thenf(plan.RunAgain)
	}
	return err
}
