package fakehetzner

import (
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// newCatalogue returns a small catalogue: cx22 is retired, cx23, cx33 and the ARM type cax11 are sold in
// Europe, and cpx11 in ash.
func newCatalogue() []schema.ServerType {
	europe := []string{"fsn1", "nbg1", "hel1"}
	types := []schema.ServerType{
		{ID: 1, Name: "cx22", Architecture: "x86", Cores: 2, Memory: 4, Disk: 40, Locations: soldIn(europe...)},
		{ID: 2, Name: "cx23", Architecture: "x86", Cores: 2, Memory: 4, Disk: 40, Locations: soldIn(europe...)},
		{ID: 3, Name: "cx33", Architecture: "x86", Cores: 4, Memory: 8, Disk: 80, Locations: soldIn(europe...)},
		{ID: 4, Name: "cpx11", Architecture: "x86", Cores: 2, Memory: 2, Disk: 40, Locations: soldIn("ash")},
		{ID: 5, Name: "cax11", Architecture: "arm", Cores: 2, Memory: 4, Disk: 40, Locations: soldIn(europe...)},
	}
	for i := range types {
		types[i].CPUType = "shared"
	}
	for i := range types[0].Locations {
		types[0].Locations[i].Available = false
		types[0].Locations[i].Deprecation = deprecation(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	}
	return types
}

func soldIn(names ...string) []schema.ServerTypeLocation {
	var offers []schema.ServerTypeLocation
	for _, name := range names {
		id := int64(slices.Index(locations(), name) + 1)
		offers = append(offers, schema.ServerTypeLocation{ID: id, Name: name, Available: true})
	}
	return offers
}

// deprecation is announced three months before the end of sales.
func deprecation(end time.Time) *schema.DeprecationInfo {
	return &schema.DeprecationInfo{Announced: end.AddDate(0, -3, 0), UnavailableAfter: end}
}

// SellOut makes a type unavailable in these locations, or in all if none is named. It does not deprecate it.
func (p *Project) SellOut(serverType string, locations ...string) {
	p.editOffers(serverType, locations, func(offer *schema.ServerTypeLocation) { offer.Available = false })
}

// Retire announces the end of a type's sales in these locations, or in all if none is named.
// It leaves the availability as it is, even for an end in the past.
func (p *Project) Retire(serverType string, end time.Time, locations ...string) {
	p.editOffers(serverType, locations, func(offer *schema.ServerTypeLocation) { offer.Deprecation = deprecation(end) })
}

// Unlist drops a type from the catalogue, as Hetzner does with a retired one.
func (p *Project) Unlist(serverType string) {
	defer p.lock()()
	p.serverTypes = slices.DeleteFunc(p.serverTypes, func(t schema.ServerType) bool { return t.Name == serverType })
}

func (p *Project) editOffers(name string, locations []string, edit func(*schema.ServerTypeLocation)) {
	defer p.lock()()
	for _, serverType := range p.serverTypes {
		for i, offer := range serverType.Locations {
			if serverType.Name == name && (len(locations) == 0 || slices.Contains(locations, offer.Name)) {
				edit(&serverType.Locations[i])
			}
		}
	}
}

// locations are in the order of their IDs.
func locations() []string { return []string{"fsn1", "nbg1", "hel1", "ash"} }

func networkZone(location string) string {
	if location == "ash" {
		return "us-east"
	}
	return "eu-central"
}

func (p *Project) listServerTypes(r *http.Request) answer {
	return page(r, "server_types", p.serverTypes)
}

// onSale returns the type of that name if it can be ordered in the location, or else nil.
func (p *Project) onSale(name, location string) *schema.ServerType {
	for _, serverType := range p.serverTypes {
		for _, offer := range serverType.Locations {
			retired := offer.Deprecation != nil && offer.Deprecation.UnavailableAfter.Before(time.Now())
			if serverType.Name == name && offer.Name == location && !retired {
				return &serverType
			}
		}
	}
	return nil
}
