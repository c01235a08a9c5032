package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Server is what we keep of a Hetzner server. The whole answer holds a price list for each.
type Server struct {
	ID     int64
	Name   string
	Labels map[string]string

	addresses []net.IP
	ipv6      *net.IPNet
}

func newServer(s *hcloud.Server) *Server {
	server := &Server{ID: s.ID, Name: s.Name, Labels: s.Labels, ipv6: s.PublicNet.IPv6.Network}
	if !s.PublicNet.IPv4.IsUnspecified() {
		server.addresses = []net.IP{s.PublicNet.IPv4.IP}
	}
	for _, private := range s.PrivateNet {
		server.addresses = append(server.addresses, private.IP)
	}
	return server
}

func (s *Server) String() string { return fmt.Sprintf("server %s (%d)", s.Name, s.ID) }

// Runs reports whether the Node is this server, by its provider ID or else by an address.
func (s *Server) Runs(node *corev1.Node) bool {
	var id int64
	if _, err := fmt.Sscanf(node.Spec.ProviderID, "hcloud://%d", &id); err == nil {
		return id == s.ID
	}
	return slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		ip := net.ParseIP(address.Address)
		return ip != nil && (slices.ContainsFunc(s.addresses, ip.Equal) || (s.ipv6 != nil && s.ipv6.Contains(ip)))
	})
}

// Servers is a project's servers, as they were when first asked for.
type Servers struct {
	byName      map[string]*Server
	providerIDs map[string]bool
	byLabel     map[[2]string][]*Server
}

// Named returns the server of that name, or nil. Names are unique in a project.
func (s *Servers) Named(name string) *Server { return s.byName[name] }

// Has looks for a Node's server as the cloud controller does: by its provider ID, or else by its name.
func (s *Servers) Has(node *corev1.Node) bool {
	return s.providerIDs[node.Spec.ProviderID] || (node.Spec.ProviderID == "" && s.byName[node.Name] != nil)
}

// Labelled returns the servers that have the label.
func (s *Servers) Labelled(key, value string) []*Server { return s.byLabel[[2]string{key, value}] }

// Servers lists the project once, at fifty servers a request.
func (p *Project) Servers(ctx context.Context) (*Servers, error) {
	return p.servers.get(ctx, p, "list servers", p.listServers)
}

// listServers sorts by ID, so a server created meanwhile lands on the last page. A deletion moves a
// server back onto a page that has been read, so then it starts again.
func (p *Project) listServers(ctx context.Context) (*Servers, error) {
	servers, total := &Servers{providerIDs: map[string]bool{}, byName: map[string]*Server{}, byLabel: map[[2]string][]*Server{}}, 0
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
	s.byName[server.Name], s.providerIDs[fmt.Sprintf("hcloud://%d", server.ID)] = server, true
	for key, value := range server.Labels {
		s.byLabel[[2]string{key, value}] = append(s.byLabel[[2]string{key, value}], server)
	}
}

// Relabel sets one label and keeps the others, if allow accepts the label's present value.
// Hetzner replaces the whole set and has no guarded write, so the labels are read just before.
func (p *Project) Relabel(ctx context.Context, server *Server, key, value string, allow func(old string) error) (err error) {
	for range 3 {
		if err = p.relabel(ctx, server, key, value, allow); !hcloud.IsError(err, hcloud.ErrorCodeConflict, hcloud.ErrorCodeLocked) {
			break
		}
	}
	return err
}

func (p *Project) relabel(ctx context.Context, server *Server, key, value string, allow func(old string) error) error {
	live, _, err := p.client.Server.GetByID(ctx, server.ID)
	switch {
	case err != nil:
		return p.explain("read "+server.String(), err)
	case live == nil:
		return plan.Failf("ServerNotFound", "%s was deleted after the plan was made", server).Thenf(plan.RunAgain)
	case live.Labels[key] == value:
		return nil
	}
	if err := allow(live.Labels[key]); err != nil {
		return err
	}
	labels := map[string]string{}
	maps.Copy(labels, live.Labels)
	labels[key] = value
	live, _, err = p.writer.Server.Update(ctx, live, hcloud.ServerUpdateOpts{Labels: labels})
	if err == nil && live.Labels[key] != value {
		err = fmt.Errorf("the answer lacks %s=%s", key, value)
	}
	if err != nil {
		return p.explain("label "+server.String(), err)
	}
	return nil
}
