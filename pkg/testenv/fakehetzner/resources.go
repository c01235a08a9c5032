package fakehetzner

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/labels"
)

// resource is what all kinds have in common, so that one handler lists, reads, labels or deletes each of them.
type resource struct {
	collection string
	id         int64
	name       string
	labels     map[string]string
	protected  bool
	// filters are further values that a list can ask for, such as an image's architecture.
	filters map[string]string
	// body returns it as the API shows it now.
	body func() any
	// remove is optional. It answers a DELETE in place of the plain 204.
	remove func() answer
	// running counts its actions. While there is one, it is locked.
	running int
}

// add gives a new resource its ID.
func (p *Project) add(collection, name string, labels map[string]string) *resource {
	p.api.lastID++
	r := &resource{collection: collection, id: p.api.lastID, name: name, labels: map[string]string{}}
	maps.Copy(r.labels, labels)
	p.resources = append(p.resources, r)
	return r
}

func (p *Project) drop(r *resource) {
	p.resources = slices.DeleteFunc(p.resources, func(other *resource) bool { return other == r })
}

func (p *Project) exists(r *resource) bool { return slices.Contains(p.resources, r) }

// find returns the resource with that name or ID, or nil.
func (p *Project) find(collection, nameOrID string) *resource {
	for _, r := range slices.Concat(p.public, p.resources) {
		if r.collection == collection && (r.name == nameOrID || strconv.FormatInt(r.id, 10) == nameOrID) {
			return r
		}
	}
	return nil
}

// checkNew refuses a name that is taken, and labels that are not valid. Hetzner documents the same syntax for them as Kubernetes has.
func (p *Project) checkNew(collection, name string, wanted *map[string]string) (labels.Set, *answer) {
	if p.find(collection, name) != nil {
		return nil, new(failure(http.StatusConflict, "uniqueness_error", "name is already used"))
	}
	if wanted == nil {
		return nil, nil
	}
	if _, err := labels.ValidatedSelectorFromSet(*wanted); err != nil {
		return nil, new(invalid("labels"))
	}
	return *wanted, nil
}

func invalid(field string) answer {
	return failure(http.StatusUnprocessableEntity, "invalid_input", "invalid input in field '"+field+"'")
}

func notFound() answer { return failure(http.StatusNotFound, "not_found", "not found") }

func locked() answer { return failure(http.StatusLocked, "locked", "an action is running on it") }

// withBody is a handler for a request that has a body.
func withBody[T any](handler func(*Project, T) answer) func(*Project, *http.Request) answer {
	return func(p *Project, r *http.Request) answer {
		var body T
		if json.NewDecoder(r.Body).Decode(&body) != nil {
			return failure(http.StatusBadRequest, "json_error", "invalid JSON")
		}
		return handler(p, body)
	}
}

// withResource is a handler for a request about the resource of its path.
func withResource(handler func(*Project, *resource, *http.Request) answer) func(*Project, *http.Request) answer {
	return func(p *Project, r *http.Request) answer {
		found := p.find(strings.Split(r.URL.Path, "/")[2], r.PathValue("id"))
		if found == nil {
			return notFound()
		}
		return handler(p, found, r)
	}
}

// asAction is a handler for a request that starts an action, which a locked resource refuses.
func asAction[T any](handler func(*Project, int64, T) answer) func(*Project, *http.Request) answer {
	return withResource(func(p *Project, found *resource, r *http.Request) answer {
		var body T
		_ = json.NewDecoder(r.Body).Decode(&body) // Some have none, and the others check their fields.
		if found.running > 0 {
			return locked()
		}
		return handler(p, found.id, body)
	})
}

func (p *Project) list(r *http.Request) answer {
	collection := r.PathValue("collection")
	selector, err := labels.Parse(r.FormValue("label_selector"))
	if err != nil {
		return invalid("label_selector")
	}
	var found []*resource
	for _, item := range slices.Concat(p.public, p.resources) {
		matches := item.collection == collection && selector.Matches(labels.Set(item.labels))
		for filter, value := range labels.Merge(item.filters, labels.Set{"name": item.name}) {
			matches = matches && (r.FormValue(filter) == "" || r.FormValue(filter) == value)
		}
		if matches {
			found = append(found, item)
		}
	}
	return page(r, collection, found)
}

// MarshalJSON writes it as the API shows it now.
func (r *resource) MarshalJSON() ([]byte, error) { return json.Marshal(r.body()) }

func (r *resource) shown(status int) answer {
	return answer{status, map[string]any{strings.TrimSuffix(r.collection, "s"): r}}
}

func get(_ *Project, found *resource, _ *http.Request) answer { return found.shown(http.StatusOK) }

// update replaces the whole set of labels.
func update(p *Project, found *resource, r *http.Request) answer {
	return withBody(func(p *Project, body struct{ Labels *map[string]string }) answer {
		wanted, refusal := p.checkNew("", "", body.Labels)
		if refusal != nil {
			return *refusal
		}
		if body.Labels != nil {
			found.labels = wanted
		}
		return found.shown(http.StatusOK)
	})(p, r)
}

func remove(p *Project, found *resource, _ *http.Request) answer {
	switch {
	case found.protected:
		return failure(http.StatusLocked, "protected", "it is protected")
	case found.running > 0:
		return locked()
	case found.remove != nil:
		return found.remove()
	}
	p.drop(found)
	return answer{status: http.StatusNoContent}
}

// Summary has a line for each resource, such as "servers prod-web-1", sorted.
func (p *Project) Summary() (lines []string) {
	defer p.lock()()
	for _, r := range p.resources {
		lines = append(lines, r.collection+" "+r.name)
	}
	slices.Sort(lines)
	return lines
}

// ID returns that of a resource, which is named as in Summary.
func (p *Project) ID(line string) int64 {
	defer p.lock()()
	return p.named(line).id
}

// LabelsOf returns the labels of a resource, which is named as in Summary.
func (p *Project) LabelsOf(line string) map[string]string {
	defer p.lock()()
	return maps.Clone(p.named(line).labels)
}

// Protect turns on the delete protection of a resource, which is named as in Summary.
func (p *Project) Protect(line string) {
	defer p.lock()()
	p.named(line).protected = true
}

// Delete removes a resource at once, as someone would in the console. It is named as in Summary.
func (p *Project) Delete(line string) {
	unlock := p.lock()
	found := p.named(line)
	p.drop(found)
	unlock()
	p.machines.Remove(found.id)
}

func (p *Project) named(line string) *resource {
	collection, name, _ := strings.Cut(line, " ")
	found := p.find(collection, name)
	if found == nil {
		panic("the fake has no " + line)
	}
	return found
}

// AddSnapshot adds a snapshot, which has labels and no name.
func (p *Project) AddSnapshot(architecture string, snapshotLabels map[string]string) {
	defer p.lock()()
	r := p.add("images", "", snapshotLabels)
	r.filters = map[string]string{"architecture": architecture}
	r.body = func() any {
		return schema.Image{ID: r.id, Type: "snapshot", Architecture: architecture, Labels: r.labels}
	}
}

// AddVolume adds a volume that is attached to no server, and returns its ID.
func (p *Project) AddVolume(name string, gigabytes int, volumeLabels map[string]string) int64 {
	defer p.lock()()
	r := p.add("volumes", name, volumeLabels)
	r.body = func() any {
		return schema.Volume{ID: r.id, Name: name, Size: gigabytes, Labels: r.labels, Protection: schema.VolumeProtection{Delete: r.protected}}
	}
	return r.id
}

// KeepAddress sets a server's IPv4 address to outlive it. The fake lists no other primary IPs.
func (p *Project) KeepAddress(server string) {
	defer p.lock()()
	owner := p.servers[p.named("servers "+server).id]
	r := p.add("primary_ips", "address-of-"+server, nil)
	r.body = func() any {
		address := schema.PrimaryIP{ID: r.id, Name: r.name, Type: "ipv4", Location: schema.Location{Name: owner.location}}
		if p.exists(owner.resource) {
			address.AssigneeID = &owner.id
		}
		return address
	}
}

// publicResources are those that every project has. An image exists once for each architecture.
func publicResources() (all []*resource) {
	for i, name := range locations() {
		location := schema.Location{ID: int64(i + 1), Name: name, NetworkZone: networkZone(name)}
		all = append(all, &resource{id: location.ID, collection: "locations", name: name, body: func() any { return location }})
	}
	for i, architecture := range []string{"x86", "arm"} {
		for j, name := range []string{"ubuntu-24.04", "debian-12"} {
			image := schema.Image{ID: int64(10*i + j + 1), Name: &name, Type: "system", Architecture: architecture}
			filters := map[string]string{"architecture": architecture}
			all = append(all, &resource{id: image.ID, collection: "images", name: name, filters: filters, body: func() any { return image }})
		}
	}
	return all
}

func idText(id int64) string { return fmt.Sprint(id) }
