package hetzner

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// CheckOnSale returns an error unless servers of the type can be ordered in the location,
// which is a name, an ID, or empty for anywhere.
func (p *Project) CheckOnSale(ctx context.Context, serverType, location string) error {
	all, err := p.serverTypes.get(ctx, p, "list server types", p.client.ServerType.All)
	if err != nil {
		return err
	}
	var onSale []string
	for _, candidate := range all {
		if slices.ContainsFunc(candidate.Locations, func(offer hcloud.ServerTypeLocation) bool { return sells(offer, location) }) {
			onSale = append(onSale, candidate.Name)
		}
	}
	if slices.Contains(onSale, serverType) {
		return nil
	}
	where := cmp.Or(location, "any location")
	problem := plan.Failf("ServerTypeUnavailable", "server type %s is not on sale in %s", serverType, where)
	if len(onSale) == 0 {
		return problem.Thenf("check the location with `hcloud location list`: nothing is on sale there")
	}
	slices.Sort(onSale)
	return problem.Thenf("choose one of %s", strings.Join(onSale, ", "))
}

func sells(offer hcloud.ServerTypeLocation, location string) bool {
	here := location == "" || strings.EqualFold(offer.Location.Name, location) || strconv.FormatInt(offer.Location.ID, 10) == location
	retired := offer.IsDeprecated() && time.Now().After(offer.UnavailableAfter())
	return here && offer.Available && !retired
}
