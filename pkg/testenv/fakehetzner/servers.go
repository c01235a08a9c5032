package fakehetzner

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/labels"
)

// AddServer creates a server, and returns its ID.
func (p *Project) AddServer(name, address string, serverLabels map[string]string) int64 {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	p.api.lastID++
	server := &schema.Server{ID: p.api.lastID, Name: name, Status: "running", Labels: map[string]string{}}
	server.PublicNet.IPv4.IP = address
	maps.Copy(server.Labels, serverLabels)
	p.servers = append(p.servers, server)
	return server.ID
}

// Attach puts a server into a network, at that address.
func (p *Project) Attach(server, network, address string) {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	i := slices.IndexFunc(p.resources, func(r resource) bool { return r.collection == "networks" && r.name == network })
	attached := p.named(server)
	attached.PrivateNet = append(attached.PrivateNet, schema.ServerPrivateNet{Network: p.resources[i].id, IP: address})
}

// SetIPv6 gives a server its public /64.
func (p *Project) SetIPv6(server, cidr string) {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	p.named(server).PublicNet.IPv6.IP = cidr
}

// Labels returns the labels of the server with that name.
func (p *Project) Labels(name string) map[string]string {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	return maps.Clone(p.named(name).Labels)
}

// SetLabel sets one label of the server with that name.
func (p *Project) SetLabel(name, key, value string) {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	p.named(name).Labels[key] = value
}

// DeleteServer removes a server.
func (p *Project) DeleteServer(name string) {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	p.servers = slices.DeleteFunc(p.servers, func(s *schema.Server) bool { return s.Name == name })
}

func (p *Project) named(name string) *schema.Server {
	return p.servers[slices.IndexFunc(p.servers, func(s *schema.Server) bool { return s.Name == name })]
}

func (p *Project) listServers(r *http.Request) answer {
	// Hetzner documents the same syntax for selectors as Kubernetes has.
	selector, err := labels.Parse(r.FormValue("label_selector"))
	if err != nil {
		return failure(http.StatusBadRequest, "invalid_input", "invalid label selector")
	}
	name := r.FormValue("name")
	return page(r, "servers", slices.DeleteFunc(slices.Clone(p.servers), func(s *schema.Server) bool {
		return !selector.Matches(labels.Set(s.Labels)) || (name != "" && name != s.Name)
	}))
}

func (p *Project) server(r *http.Request) *schema.Server {
	for _, server := range p.servers {
		if strconv.FormatInt(server.ID, 10) == r.PathValue("id") {
			return server
		}
	}
	return nil
}

func (p *Project) getServer(r *http.Request) answer {
	server := p.server(r)
	if server == nil {
		return failure(http.StatusNotFound, "not_found", "server not found")
	}
	return answer{http.StatusOK, schema.ServerGetResponse{Server: *server}}
}

// updateServer replaces the whole set of labels.
func (p *Project) updateServer(r *http.Request) answer {
	var update schema.ServerUpdateRequest
	if json.NewDecoder(r.Body).Decode(&update) != nil {
		return failure(http.StatusBadRequest, "json_error", "invalid JSON")
	}
	if server := p.server(r); server != nil && update.Labels != nil {
		if _, err := labels.ValidatedSelectorFromSet(*update.Labels); err != nil {
			return failure(http.StatusUnprocessableEntity, "invalid_input", "invalid input in field 'labels'")
		}
		server.Labels = *update.Labels
	}
	return p.getServer(r)
}
