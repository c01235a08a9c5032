package fakehetzner

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/labels"
)

// resource is something that is only ever looked up.
type resource struct {
	id                             int64
	collection, name, architecture string
	labels                         labels.Set
	body                           any
}

func (p *Project) add(r resource, body func(id int64) any) {
	p.api.mu.Lock()
	defer p.api.mu.Unlock()
	p.api.lastID++
	r.id, r.body = p.api.lastID, body(p.api.lastID)
	p.resources = append(p.resources, r)
}

// AddNetwork adds a network with one subnet.
func (p *Project) AddNetwork(name, ipRange, subnet string) {
	p.add(resource{collection: "networks", name: name}, func(id int64) any {
		return schema.Network{ID: id, Name: name, IPRange: ipRange, Subnets: []schema.NetworkSubnet{{Type: "cloud", IPRange: subnet, NetworkZone: "eu-central"}}}
	})
}

// AddFirewall adds a firewall.
func (p *Project) AddFirewall(name string) {
	p.add(resource{collection: "firewalls", name: name}, func(id int64) any { return schema.Firewall{ID: id, Name: name} })
}

// AddSSHKey adds a key.
func (p *Project) AddSSHKey(name string) {
	p.add(resource{collection: "ssh_keys", name: name}, func(id int64) any { return schema.SSHKey{ID: id, Name: name} })
}

// AddSnapshot adds a snapshot, which has labels and no name.
func (p *Project) AddSnapshot(architecture string, snapshotLabels map[string]string) {
	p.add(resource{collection: "images", architecture: architecture, labels: snapshotLabels}, func(id int64) any {
		return schema.Image{ID: id, Type: "snapshot", Architecture: architecture, Labels: snapshotLabels}
	})
}

// public is what every project has.
func public() []resource {
	var all []resource
	for i, name := range locations() {
		location := schema.Location{ID: int64(i + 1), Name: name, NetworkZone: networkZone(name)}
		all = append(all, resource{id: location.ID, collection: "locations", name: name, body: location})
	}
	for i, name := range []string{"ubuntu-24.04", "debian-12"} {
		image := schema.Image{ID: int64(i + 1), Name: &name, Type: "system", Architecture: "x86"}
		all = append(all, resource{id: image.ID, collection: "images", name: name, architecture: image.Architecture, body: image})
	}
	return all
}

func (p *Project) lookUp(r *http.Request) answer {
	collection := strings.Split(r.URL.Path, "/")[2]
	selector, err := labels.Parse(r.FormValue("label_selector"))
	if err != nil {
		return failure(http.StatusUnprocessableEntity, "invalid_input", "invalid label selector")
	}
	asked := func(filter, value string) bool { return filter == "" || filter == value }
	var found []any
	for _, item := range slices.Concat(public(), p.resources) {
		if item.collection == collection && selector.Matches(item.labels) && asked(r.PathValue("id"), strconv.FormatInt(item.id, 10)) &&
			asked(r.FormValue("name"), item.name) && asked(r.FormValue("architecture"), item.architecture) {
			found = append(found, item.body)
		}
	}
	switch {
	case r.PathValue("id") == "":
		return page(r, collection, found)
	case len(found) == 0:
		return failure(http.StatusNotFound, "not_found", "not found")
	default:
		return answer{http.StatusOK, map[string]any{strings.TrimSuffix(collection, "s"): found[0]}}
	}
}
