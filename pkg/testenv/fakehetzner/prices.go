package fakehetzner

import (
	"fmt"
	"net/http"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// listPrices answers with made-up, round prices: 2 EUR for each core, 0.50 for an address, 6 for a load balancer and 0.05 for a gigabyte.
// It has no floating IPs, on which hcloud-go's own reader panics.
func (p *Project) listPrices(*http.Request) answer {
	price := func(net float64) schema.Price {
		return schema.Price{Net: fmt.Sprintf("%.10f", net), Gross: fmt.Sprintf("%.16f", net*1.19)}
	}
	prices := schema.Pricing{Currency: "EUR", VATRate: "19.000000", Volume: schema.PricingVolume{PricePerGBPerMonth: price(0.05)}}
	for _, serverType := range p.serverTypes {
		listed := schema.PricingServerType{ID: serverType.ID, Name: serverType.Name}
		for _, location := range serverType.Locations {
			listed.Prices = append(listed.Prices, schema.PricingServerTypePrice{Location: location.Name, PriceMonthly: price(2 * float64(serverType.Cores))})
		}
		prices.ServerTypes = append(prices.ServerTypes, listed)
	}
	addresses, balancers := schema.PricingPrimaryIP{Type: "ipv4"}, schema.PricingLoadBalancerType{Name: "lb11"}
	for _, location := range locations() {
		addresses.Prices = append(addresses.Prices, schema.PricingPrimaryIPTypePrice{Location: location, PriceMonthly: price(0.5)})
		balancers.Prices = append(balancers.Prices, schema.PricingLoadBalancerTypePrice{Location: location, PriceMonthly: price(6)})
	}
	prices.PrimaryIPs = []schema.PricingPrimaryIP{addresses}
	prices.LoadBalancerTypes = []schema.PricingLoadBalancerType{balancers}
	return answer{http.StatusOK, schema.PricingGetResponse{Pricing: prices}}
}
