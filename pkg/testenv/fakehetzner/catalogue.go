package fakehetzner

import (
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// serverTypes is a small catalogue: cx22 is retired, cx23 and cx33 are sold in Europe, and
// cpx11 in ash.
func serverTypes() []schema.ServerType {
	offers := func(retired bool, names ...string) []schema.ServerTypeLocation {
		var offers []schema.ServerTypeLocation
		for _, name := range names {
			offer := schema.ServerTypeLocation{ID: int64(slices.Index(locations(), name) + 1), Name: name, Available: !retired}
			if retired {
				offer.Deprecation = &schema.DeprecationInfo{
					Announced:        time.Date(2025, time.October, 1, 0, 0, 0, 0, time.UTC),
					UnavailableAfter: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
				}
			}
			offers = append(offers, offer)
		}
		return offers
	}
	return []schema.ServerType{
		{ID: 1, Name: "cx22", Architecture: "x86", Locations: offers(true, "fsn1", "nbg1", "hel1")},
		{ID: 2, Name: "cx23", Architecture: "x86", Locations: offers(false, "fsn1", "nbg1", "hel1")},
		{ID: 3, Name: "cx33", Architecture: "x86", Locations: offers(false, "fsn1", "nbg1", "hel1")},
		{ID: 4, Name: "cpx11", Architecture: "x86", Locations: offers(false, "ash")},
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

func (*Project) listServerTypes(r *http.Request) answer {
	return page(r, "server_types", serverTypes())
}
