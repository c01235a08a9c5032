package node

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func (f *Fleet) checkBalancer(h *Host) {
	if h.Balancer.Cluster != "" {
		return
	}
	_, text, _ := net.SplitHostPort(f.Cluster.Endpoint)
	if port, _ := strconv.Atoi(text); slices.Contains(h.Ports, port) {
		h.Refuse("PortInUse", "stop what `ss -tlnp` shows there", "something listens on port %d", port)
	}
	if (!h.Has("haproxy") || !h.Has("curl")) && (f.Cluster.Packages.Preinstalled || !h.Has("apt-get") && !h.Has("dnf")) {
		h.Refuse("MissingPackages", "install them", "it needs haproxy and curl")
	}
	if h.Firewall != "" {
		f.Warnf(h, "%s is active, and is left as it is; open %s/tcp", h.Firewall, text)
	}
}

// findBalancer looks at the balancer that the cluster has recorded.
func (f *Fleet) findBalancer(ctx context.Context) {
	if route := f.Cluster.Record.Balancer; route != nil {
		f.Balancer = f.NewHost(clusterfile.Host{Address: route.Address, Roles: []clusterfile.Role{clusterfile.LoadBalancer}}, f.overridden(*route))
		f.Observe(ctx, f.Balancer)
		f.Classify(f.Balancer)
	}
}

// Balance returns the task that gives the balancer these control planes too, or nil if it serves them.
// It never drops one: a host that we cannot reach may be serving well.
func (f *Fleet) Balance(hosts []*Host, needs ...*plan.Task) *plan.Task {
	if f.Balancer == nil || len(f.Balancer.Problems) > 0 {
		return nil
	}
	var names []string
	for _, h := range hosts {
		if name := h.NodeName(); f.Balancer.Balancer.Servers[name] != f.advertised(h) || f.Balancer.Balancer.Health[name] == "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return f.Balancer.Task(plan.Update, "have HAProxy serve "+strings.Join(names, ", "), func(ctx context.Context) error {
		return f.rebalance(ctx, func(servers map[string]string) {
			for _, h := range hosts {
				servers[h.NodeName()] = f.advertised(h)
			}
		})
	}, needs...)
}

func (f *Fleet) advertised(h *Host) string {
	if h.State == Joined {
		return h.APIFlag("advertise-address")
	}
	return kubeadm.FirstIP(f.IP(h))
}

// rebalance is only called from serial stages.
func (f *Fleet) rebalance(ctx context.Context, edit func(servers map[string]string)) error {
	servers := maps.Clone(f.Balancer.Balancer.Servers)
	edit(servers)
	err := f.Balancer.Change(ctx, kubeadm.Balance(f.Cluster, servers))
	if err == nil {
		f.Balancer.Balancer.Servers = servers
	}
	return err
}
