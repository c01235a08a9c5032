package clusterfile

import (
	"fmt"
	"net/netip"
	"strings"
)

// Ranges parses one range, or one of each family with a comma.
func Ranges(text string) ([]netip.Prefix, error) {
	if text == "" {
		return nil, nil
	}
	var ranges []netip.Prefix
	for part := range strings.SplitSeq(text, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(part))
		switch {
		case err != nil:
			return nil, fmt.Errorf("%.80q is not a range such as %s", part, DefaultPodCIDR)
		case prefix != prefix.Masked():
			return nil, fmt.Errorf("%s has host bits set; the range is %s", prefix, prefix.Masked())
		case len(ranges) == 2, len(ranges) == 1 && ranges[0].Addr().Is4() == prefix.Addr().Is4():
			return nil, fmt.Errorf("%.120q has two ranges of one family", text)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}

// NodesIn returns how many Nodes a pod range serves. Each gets a /24, or in IPv6 a /64.
func NodesIn(pods netip.Prefix) int {
	spare := nodeBits(pods) - pods.Bits()
	if spare < 0 {
		return 0
	}
	return 1 << min(spare, 30)
}

func nodeBits(pods netip.Prefix) int {
	if pods.Addr().Is4() {
		return 24
	}
	return 64
}

func (c *checker) ranges(path string, text *string) []netip.Prefix {
	ranges, err := Ranges(*text)
	if err != nil {
		c.refuse(path, "%v", err)
	}
	*text = strings.ReplaceAll(*text, " ", "")
	return ranges
}

func (c *checker) network(network *Network) {
	pods, services := c.ranges("network.podCIDR", &network.PodCIDR), c.ranges("network.serviceCIDR", &network.ServiceCIDR)
	for _, prefix := range pods {
		if spare := nodeBits(prefix) - prefix.Bits(); spare < 0 || spare > 16 {
			c.refuse("network.podCIDR", "%s has to be between /%d and /%d", prefix, nodeBits(prefix)-16, nodeBits(prefix))
		}
	}
	for i, prefix := range services {
		if bits := prefix.Addr().BitLen(); prefix.Bits() < bits-20 || prefix.Bits() > bits-4 {
			c.refuse("network.serviceCIDR", "%s has to be between /%d and /%d", prefix, bits-20, bits-4)
		}
		switch {
		case len(pods) == 0:
		case len(pods) != len(services) || pods[i].Addr().Is4() != prefix.Addr().Is4():
			c.refuse("network.serviceCIDR", "it needs the same families as podCIDR, in the same order")
			return
		case pods[i].Overlaps(prefix):
			c.refuse("network.serviceCIDR", "%s overlaps the pod range %s", prefix, pods[i])
		}
	}
}
