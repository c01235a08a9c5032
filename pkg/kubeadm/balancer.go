package kubeadm

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

const (
	balancerSocket = "/var/lib/haproxy/kubernetes-api.sock"
	blockBegins    = "# BEGIN kubectl-machines, cluster "
	blockEnds      = "# END kubectl-machines"
)

// A session lasts as long as a watch or an exec does. One whose API server is down is closed, so that the client moves on.
const balancerBlock = blockBegins + `%s
listen kubernetes-api
    bind %s
    mode tcp
    option tcplog
    option redispatch 1
    retries 3
    timeout connect 2s
    timeout check 5s
    timeout client 4h
    timeout server 4h
    option httpchk GET /readyz
    default-server check check-ssl verify none inter 2s downinter 500ms rise 1 fall 3 on-marked-down shutdown-sessions
%s
listen kubernetes-api-stats
    bind ` + balancerSocket + ` mode 600
    mode http
    timeout connect 2s
    timeout client 5s
    timeout server 5s
    stats uri /
` + blockEnds + "\n"

// Balancer is our block in a host's HAProxy.
type Balancer struct {
	// Cluster is empty if there is no block.
	Cluster string
	// Servers has each control plane's IP, by name.
	Servers map[string]string
	// Health has what the running HAProxy says of each, such as UP.
	Health map[string]string
}

func parseBalancer(config string, statistics []string) Balancer {
	b := Balancer{Servers: map[string]string{}, Health: map[string]string{}}
	_, block, _ := strings.Cut(config, blockBegins)
	block, _, _ = strings.Cut(block, blockEnds)
	b.Cluster, _, _ = strings.Cut(block, "\n")
	for line := range strings.Lines(block) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "server" {
			b.Servers[words[1]], _, _ = net.SplitHostPort(words[2])
		}
	}
	const statusColumn = 17
	for _, line := range statistics {
		if cells := strings.Split(line, ","); len(cells) > statusColumn && cells[0] == "kubernetes-api" && b.Servers[cells[1]] != "" {
			b.Health[cells[1]] = cells[statusColumn]
		}
	}
	return b
}

// Balance has HAProxy serve these control planes. With none, it removes our block.
func Balance(c *Cluster, servers map[string]string) remote.Script {
	var list, block string
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		list += fmt.Sprintf("    server %s %s\n", name, net.JoinHostPort(servers[name], APIPort))
	}
	_, port, _ := net.SplitHostPort(c.Endpoint)
	bind := ":" + port
	if strings.Contains(c.EndpointHost()+c.ServiceCIDR, ":") {
		bind = ":::" + port + " v4v6"
	}
	if len(servers) > 0 {
		block = fmt.Sprintf(balancerBlock, c.Name, bind, list)
	}
	return script("set up HAProxy", "balance", vars{"block": block, "balancer_socket": balancerSocket}, "packages", "balancer")
}
