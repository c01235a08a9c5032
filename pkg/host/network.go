package host

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// Network is a host's view of it, without the interfaces that a CNI or kube-proxy has made.
type Network struct {
	Addresses []netip.Addr
	// Defaults has the host's address on the default route of each family.
	Defaults []netip.Addr
	// Routes are all but the default ones.
	Routes []netip.Prefix
	// Ports are the TCP ports that something listens on.
	Ports []int
	// Firewall is ufw or firewalld, if one is active.
	Firewall string
}

var podInterface = regexp.MustCompile(`^(cni0|flannel|cali|vxlan.*\.calico|tunl0|veth|kube-|cilium|lxc[0-9a-f]|nodelocaldns)`)

func parseNetwork(output script.Output) Network {
	n := Network{Firewall: strings.Join(output["firewall"], " and ")}
	byDevice := map[string][]netip.Addr{}
	for _, line := range output["address"] {
		device, text, _ := strings.Cut(line, " ")
		text, _, _ = strings.Cut(text, "/")
		if address, err := netip.ParseAddr(text); err == nil && !podInterface.MatchString(device) {
			n.Addresses = append(n.Addresses, address)
			byDevice[device] = append(byDevice[device], address)
		}
	}
	for _, line := range output["route"] {
		n.addRoute(strings.Fields(line), byDevice)
	}
	for _, text := range output["port"] {
		port, _ := strconv.ParseUint(text, 16, 16)
		n.Ports = append(n.Ports, int(port))
	}
	return n
}

// addRoute goes by keywords, since a route may lack a gateway or have several.
func (n *Network) addRoute(words []string, byDevice map[string][]netip.Addr) {
	after := func(keyword string) string {
		if i := slices.Index(words, keyword); i >= 0 && i+1 < len(words) {
			return words[i+1]
		}
		return ""
	}
	if len(words) < 2 || podInterface.MatchString(after("dev")) {
		return
	}
	if words[1] != "default" {
		if prefix, err := netip.ParsePrefix(words[1]); err == nil {
			n.Routes = append(n.Routes, prefix)
		}
		return
	}
	source, _ := netip.ParseAddr(after("src"))
	for _, address := range append([]netip.Addr{source}, byDevice[after("dev")]...) {
		if address.IsValid() && address.Is4() == (words[0] == "4") {
			n.Defaults = append(n.Defaults, address)
			return
		}
	}
}

// DefaultOf returns the host's address on the default route of a range's family. It is invalid if there is no such route.
func (n Network) DefaultOf(family netip.Prefix) netip.Addr {
	for _, address := range n.Defaults {
		if address.Is4() == family.Addr().Is4() {
			return address
		}
	}
	return netip.Addr{}
}

// Resolve returns the addresses that a name has for the host.
func (h Handle) Resolve(ctx context.Context, name string) ([]string, error) {
	const call = `getent ahosts "$name" | awk '{ print "address=" $1 }'`
	output, err := h.Run(ctx, script.New("look up "+name, call, script.Vars{"name": name}))
	return script.Parse(output)["address"], err
}
