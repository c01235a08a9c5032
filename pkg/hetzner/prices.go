package hetzner

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// Cost is an amount for each month, without VAT.
type Cost struct {
	Amount   float64 `json:"amount"`
	Currency string  `json:"currency"`
	// Incomplete is set if Hetzner's price list lacks a part of it.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Plus returns the sum.
func (c Cost) Plus(other Cost) Cost {
	const precision = 1e4
	sum := math.Round((c.Amount+other.Amount)*precision) / precision
	return Cost{Amount: sum, Currency: max(c.Currency, other.Currency), Incomplete: c.Incomplete || other.Incomplete}
}

func (c Cost) String() string {
	amount := fmt.Sprintf("%.2f %s", c.Amount, c.Currency)
	switch {
	case !c.Incomplete:
		return amount
	case c.Amount == 0:
		return "an unknown price"
	default:
		return "at least " + amount
	}
}

// Prices is Hetzner's price list. The zero value knows no price.
type Prices struct{ list schema.Pricing }

// Prices reads the list, once in a run. hcloud-go's own reader panics on one with fewer floating than primary IPs.
func (p *Project) Prices(ctx context.Context) (Prices, error) {
	return listOnce(ctx, p, &p.prices, "read the prices", func(ctx context.Context) (Prices, error) {
		var answer schema.PricingGetResponse
		err := call(ctx, p.client, http.MethodGet, "/pricing", nil, &answer)
		return Prices{answer.Pricing}, err
	})
}

// Nothing is a cost of zero, in the list's currency.
func (p Prices) Nothing() Cost { return Cost{Currency: p.list.Currency} }

// Server returns the cost of a server with its IPv4 address.
func (p Prices) Server(serverType, location string) Cost {
	var found schema.Price
	for _, listed := range p.list.ServerTypes {
		for _, price := range listed.Prices {
			if isCalled(serverType, listed.Name, listed.ID) && price.Location == location {
				found = price.PriceMonthly
			}
		}
	}
	return p.cost(found, 1).Plus(p.IPv4(location))
}

// IPv4 returns the cost of a public address.
func (p Prices) IPv4(location string) Cost {
	var found schema.Price
	for _, listed := range p.list.PrimaryIPs {
		for _, price := range listed.Prices {
			if listed.Type == "ipv4" && price.Location == location {
				found = price.PriceMonthly
			}
		}
	}
	return p.cost(found, 1)
}

// Balancer returns the cost of a load balancer.
func (p Prices) Balancer(balancerType, location string) Cost {
	var found schema.Price
	for _, listed := range p.list.LoadBalancerTypes {
		for _, price := range listed.Prices {
			if listed.Name == balancerType && price.Location == location {
				found = price.PriceMonthly
			}
		}
	}
	return p.cost(found, 1)
}

// Volume returns the cost of a volume.
func (p Prices) Volume(gigabytes int) Cost {
	return p.cost(p.list.Volume.PricePerGBPerMonth, gigabytes)
}

func (p Prices) cost(price schema.Price, units int) Cost {
	each, err := strconv.ParseFloat(price.Net, 64)
	return p.Nothing().Plus(Cost{Amount: each * float64(units), Incomplete: err != nil})
}
