package clusterfile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Hetzner's limits.
const (
	// MaxNetworkMembers counts the servers and load balancers of one network.
	MaxNetworkMembers = 100
	maxSourcesOfARule = 100
	// maxOpenPorts leaves two of a firewall's 50 rules for SSH and ICMP.
	maxOpenPorts = 48
)

func (c *checker) hetzner(cluster *Cluster) {
	h := cluster.Hetzner
	if len(cluster.Hosts) > 0 {
		c.refuse("hetzner", "give either hosts or hetzner, not both")
	}
	if cluster.Endpoint != "" {
		c.refuse("endpoint", "with hetzner it is the load balancer's private address; put a DNS name of your own into certSANs")
	}
	if user := cluster.SSH.User; user != "" && user != "root" {
		c.refuse("ssh.user", "the login of Hetzner's servers is root")
	}
	h.Image = cmp.Or(h.Image, DefaultImage)
	c.cloudName("hetzner.location", &h.Location)
	c.cloudName("hetzner.image", &h.Image)
	c.cloudNetwork(cluster)
	c.firewall(h)
	c.controlPlanes(&h.ControlPlanes)
	c.workers(cluster)
	c.serverCounts(cluster)
	cluster.implyAddons()
	if network := cmp.Or(h.Network.Existing, cluster.Name); cluster.Addons.CCM.Network != network {
		c.refuse("addons.hcloud-ccm.network", "with hetzner it is the servers' network, %s; leave it out", network)
	}
}

// cloudName checks a name of Hetzner's, which also has to fit into a label.
func (c *checker) cloudName(path string, name *string) {
	*name = strings.ToLower(strings.TrimSpace(*name))
	if *name == "" {
		c.refuse(path, "it is needed")
	}
	c.valid(path, *name, validation.IsValidLabelValue(*name))
}

func (c *checker) cloudNetwork(cluster *Cluster) {
	const path, smallest = "hetzner.network.range", 24
	network := &cluster.Hetzner.Network
	if strings.Contains(cluster.Network.PodCIDR, ":") {
		c.refuse("network.podCIDR", "Hetzner's private networks carry only IPv4")
	}
	if network.Existing != "" {
		if network.Range != "" {
			c.refuse("hetzner.network", "give a range or an existing network, not both")
		}
		return
	}
	network.Range = cmp.Or(network.Range, DefaultNetworkRange)
	ranges := c.ranges(path, &network.Range)
	if len(ranges) == 0 {
		return
	}
	if len(ranges) > 1 || !isPrivateIPv4(ranges[0]) || ranges[0].Bits() > smallest {
		c.refuse(path, "%s has to be a /%d or larger inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16", network.Range, smallest)
	}
	if key := cluster.Network.Overlap(ranges[0]); key != "" {
		c.refuse(path, "%s overlaps %s", network.Range, key)
	}
}

func isPrivateIPv4(prefix netip.Prefix) bool {
	return slices.ContainsFunc([]string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}, func(text string) bool {
		private := netip.MustParsePrefix(text)
		return private.Contains(prefix.Addr()) && prefix.Bits() >= private.Bits()
	})
}

// Overlap names the CIDR of the cluster that overlaps the given one, and is empty if none does.
func (n Network) Overlap(other netip.Prefix) string {
	pods, _ := Ranges(n.PodCIDR) // A broken one has its own error.
	services, _ := Ranges(n.ServiceCIDR)
	switch {
	case slices.ContainsFunc(pods, other.Overlaps):
		return "network.podCIDR, which is " + n.PodCIDR
	case slices.ContainsFunc(services, other.Overlaps):
		return "network.serviceCIDR, which is " + n.ServiceCIDR
	default:
		return ""
	}
}

func (c *checker) firewall(h *Hetzner) {
	c.sources("hetzner.allowSSHFrom", h.AllowSSHFrom)
	if len(h.OpenPorts) > maxOpenPorts {
		c.refuse("hetzner.openPorts", "a firewall has room for %d; use ranges", maxOpenPorts)
	}
	for i := range h.OpenPorts {
		open, path := &h.OpenPorts[i], fmt.Sprintf("hetzner.openPorts[%d]", i)
		open.Protocol = cmp.Or(open.Protocol, "tcp")
		c.portRange(path+".port", &open.Port)
		c.sources(path+".from", open.From)
	}
}

func (c *checker) portRange(path string, text *string) {
	from, to, isRange := strings.Cut(strings.ReplaceAll(*text, " ", ""), "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	switch {
	case firstErr != nil || lastErr != nil || first == 0 || last < first:
		c.refuse(path, "%.80q is neither a port nor a range such as 30000-32767", *text)
	case first == last:
		*text = fmt.Sprint(first)
	default:
		*text = fmt.Sprintf("%d-%d", first, last)
	}
}

// sources turns each address into a CIDR, as Hetzner wants it.
func (c *checker) sources(path string, sources []string) {
	if sources != nil && len(sources) == 0 {
		c.refuse(path, "an empty list could mean nobody or anybody; list addresses, or leave the key out to allow all")
	}
	if len(sources) > maxSourcesOfARule {
		c.refuse(path, "a rule has room for %d", maxSourcesOfARule)
	}
	for i, text := range sources {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		switch itemPath := fmt.Sprintf("%s[%d]", path, i); {
		case err != nil:
			c.refuse(itemPath, "%.80q is neither an address nor a CIDR", text)
		case prefix != prefix.Masked():
			c.refuse(itemPath, "%s has host bits set; write %s for the one address, or %s for all", prefix, prefix.Addr(), prefix.Masked())
		default:
			sources[i] = prefix.String()
		}
	}
}

func (c *checker) controlPlanes(planes *ControlPlanes) {
	const path, most = "hetzner.controlPlanes", 9
	c.cloudName(path+".serverType", &planes.ServerType)
	for i := range planes.Locations {
		c.cloudName(fmt.Sprintf("%s.locations[%d]", path, i), &planes.Locations[i])
	}
	if planes.Count != nil && (*planes.Count < 1 || *planes.Count > most) {
		c.refuse(path+".count", "%d is not between 1 and %d; `kubectl machines cluster destroy` deletes a whole cluster", *planes.Count, most)
	}
	c.marks(path, planes.Labels, planes.Taints)
	c.kubelet(path+".kubelet", planes.Kubelet)
}

func (c *checker) workers(cluster *Cluster) {
	seen := map[string]bool{ControlPlanePool: true}
	for i := range cluster.Hetzner.Workers {
		pool, path := &cluster.Hetzner.Workers[i], fmt.Sprintf("hetzner.workers[%d]", i)
		pool.Name = strings.ToLower(pool.Name)
		c.valid(path+".name", pool.Name, validation.IsDNS1123Label(pool.Name))
		if seen[pool.Name] {
			c.refuse(path+".name", "another pool is called %s", pool.Name)
		}
		seen[pool.Name] = true
		c.cloudName(path+".serverType", &pool.ServerType)
		if pool.Location != "" {
			c.cloudName(path+".location", &pool.Location)
		}
		if pool.Image != "" {
			c.cloudName(path+".image", &pool.Image)
		}
		if pool.Count != nil && (*pool.Count < 0 || *pool.Count > MaxNetworkMembers) {
			c.refuse(path+".count", "%d is not between 0 and %d", *pool.Count, MaxNetworkMembers)
		}
		c.marks(path, pool.Labels, pool.Taints)
		c.kubelet(path+".kubelet", pool.Kubelet)
	}
}

// serverCounts checks that every server has a name of its own, and that all fit into the network and the pod CIDR.
func (c *checker) serverCounts(cluster *Cluster) {
	total := 0
	for _, pool := range cluster.Hetzner.Pools() {
		total += pool.Count
		if longest := cluster.Name + "-" + pool.Name + "-100"; len(longest) > validation.DNS1123LabelMaxLength {
			c.refuse("hetzner", "a server could be called %s, and a hostname has at most %d characters", longest, validation.DNS1123LabelMaxLength)
		}
		for i, scaled := range cmp.Or(cluster.Addons.Autoscaler, &Autoscaler{}).Pools {
			ours, theirs := pool.Name+"-", strings.ToLower(scaled.Name)+"-"
			if strings.HasPrefix(ours, theirs) || strings.HasPrefix(theirs, ours) {
				c.refuse(fmt.Sprintf("addons.cluster-autoscaler.pools[%d].name", i), "its servers' names would overlap those of the pool %s in hetzner", pool.Name)
			}
		}
	}
	if most := MaxNetworkMembers - 2; total > most {
		c.refuse("hetzner", "it has %d servers; a network has room for %d beside the load balancer and one replacement", total, most)
	}
	pods, _ := Ranges(cluster.Network.PodCIDR)
	if len(pods) > 0 && NodesIn(pods[0]) <= total {
		c.refuse("network.podCIDR", "it has room for %d Nodes, and the servers and one replacement are %d", NodesIn(pods[0]), total+1)
	}
}
