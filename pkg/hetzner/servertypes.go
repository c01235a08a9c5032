package hetzner

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// mostSimilar is how many alternatives an Offer names.
const mostSimilar = 3

// Offer looks up a server type in a location. Each is a name or an ID, and an empty location stands for any.
// It fails only if the list of types cannot be read, which happens once for a project.
func (p *Project) Offer(ctx context.Context, serverType, location string) (Offer, error) {
	types, err := p.catalogue(ctx)
	if err != nil {
		return Offer{}, err
	}
	return types.offer(serverType, location, time.Now()), nil
}

// CheckOnSale returns an error if the type is off sale in the location. A temporary shortage is not an error.
func (p *Project) CheckOnSale(ctx context.Context, serverType, location string) error {
	offer, err := p.Offer(ctx, serverType, location)
	if err != nil {
		return err
	}
	return offer.Err()
}

// Size returns a server type's cores and gigabytes of memory. Both are 0 for a type that Hetzner does not list.
func (p *Project) Size(ctx context.Context, serverType string) (cores int, memory float32, err error) {
	types, err := p.catalogue(ctx)
	if found := types.find(serverType); found != nil {
		return found.Cores, found.Memory, nil
	}
	return 0, 0, err
}

// catalogue is Hetzner's list of server types.
type catalogue []*hcloud.ServerType

func (p *Project) catalogue(ctx context.Context) (catalogue, error) {
	return listOnce(ctx, p, &p.serverTypes, "list server types", p.client.ServerType.All)
}

// find returns the type of that name or ID, or nil.
func (c catalogue) find(nameOrID string) *hcloud.ServerType {
	for _, serverType := range c {
		if isCalled(nameOrID, serverType.Name, serverType.ID) {
			return serverType
		}
	}
	return nil
}

func isCalled(nameOrID, name string, id int64) bool {
	return strings.EqualFold(nameOrID, name) || nameOrID == strconv.FormatInt(id, 10)
}

func (c catalogue) offer(name, location string, now time.Time) Offer {
	offer := Offer{ServerType: name, Location: location, Availability: Unknown}
	model := c.find(name)
	if model != nil {
		offer.Availability, offer.Retirement = availability(model, location, now)
	} else {
		model = c.closestByName(name)
	}
	if model != nil {
		offer.Architecture = string(model.Architecture)
	}
	offer.Similar = c.similar(name, model, location, now)
	return offer
}

// availability returns the best that the type has in the matching locations, and the end of its sales there.
func availability(serverType *hcloud.ServerType, location string, now time.Time) (Availability, time.Time) {
	var soldOut, deprecated bool
	var end time.Time
	for _, place := range serverType.Locations {
		if location != "" && !isCalled(location, place.Location.Name, place.Location.ID) {
			continue
		}
		switch {
		case place.IsDeprecated():
			deprecated = true
			if place.UnavailableAfter().After(end) {
				end = place.UnavailableAfter()
			}
		case place.Available:
			return OnSale, time.Time{}
		default:
			soldOut = true
		}
	}
	switch {
	case soldOut:
		return SoldOut, time.Time{}
	case !deprecated:
		return NotOffered, time.Time{}
	case now.After(end):
		return Retired, end
	default:
		return Retiring, end
	}
}

// closestByName returns the type of the same family with the nearest number, or nil: cx23 for cx22.
// It stands in for a type that Hetzner no longer lists.
func (c catalogue) closestByName(name string) *hcloud.ServerType {
	family, number := splitName(name)
	var closest *hcloud.ServerType
	least := math.MaxInt
	for _, candidate := range c {
		candidateFamily, candidateNumber := splitName(candidate.Name)
		gap := max(candidateNumber-number, number-candidateNumber)
		if candidateFamily == family && gap < least {
			closest, least = candidate, gap
		}
	}
	return closest
}

// splitName turns cx22 into cx and 22.
func splitName(name string) (family string, number int) {
	family = strings.TrimRight(name, "0123456789")
	number, _ = strconv.Atoi(name[len(family):]) // A name with no number counts as 0.
	return strings.ToLower(family), number
}

// similar returns the types on sale that could replace the named one, which is like the model.
// Without a model it returns all that are on sale.
func (c catalogue) similar(name string, model *hcloud.ServerType, location string, now time.Time) []string {
	candidates := slices.DeleteFunc(slices.Clone(c), func(candidate *hcloud.ServerType) bool {
		state, _ := availability(candidate, location, now)
		otherArchitecture := model != nil && candidate.Architecture != model.Architecture
		return state != OnSale || otherArchitecture || isCalled(name, candidate.Name, candidate.ID)
	})
	slices.SortFunc(candidates, func(a, b *hcloud.ServerType) int { return strings.Compare(a.Name, b.Name) })
	if model != nil {
		slices.SortStableFunc(candidates, func(a, b *hcloud.ServerType) int {
			return cmp.Compare(distance(model, a), distance(model, b))
		})
		candidates = candidates[:min(len(candidates), mostSimilar)]
	}
	var names []string
	for _, candidate := range candidates {
		names = append(names, candidate.Name)
	}
	return names
}

// distance measures how badly a candidate replaces the model, in doublings of cores and memory.
// A smaller type counts as far away, since the pods may not fit, and so does another kind of CPU, for its price.
func distance(model, candidate *hcloud.ServerType) float64 {
	const smaller, otherCPU, otherFamily = 10, 3, 0.5
	cores := math.Log2(float64(candidate.Cores) / float64(model.Cores))
	memory := math.Log2(float64(candidate.Memory / model.Memory))
	total := math.Abs(cores) + math.Abs(memory)
	if cores < 0 || memory < 0 {
		total += smaller
	}
	if candidate.CPUType != model.CPUType {
		total += otherCPU
	}
	modelFamily, _ := splitName(model.Name)
	candidateFamily, _ := splitName(candidate.Name)
	if candidateFamily != modelFamily {
		total += otherFamily
	}
	return total
}
