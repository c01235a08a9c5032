package cluster

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// OwnsServers reports whether the hosts are servers that we create, from the file's hetzner section.
func (s Spec) OwnsServers() bool { return s.File != nil && s.File.Hetzner != nil }

// ObserveCloud finds the file's cluster in the project of the user's token.
func ObserveCloud(ctx context.Context, session *Session, spec Spec) (*infra.State, error) {
	project, err := session.Cloud.Project(hetzner.Token{})
	if err != nil {
		return nil, err
	}
	return infra.Observe(ctx, project, spec.Cluster.Name)
}

// ObserveFile is Observe for either kind of file. It returns the spec with its hosts, which a hetzner section finds by their labels.
// The state leaves out the named hosts.
func ObserveFile(ctx context.Context, session *Session, spec Spec, without ...string) (Spec, State, error) {
	if !spec.OwnsServers() {
		spec.Hosts = slices.DeleteFunc(slices.Clone(spec.Hosts), func(h HostSpec) bool { return slices.Contains(without, cmp.Or(h.Name, h.Address)) })
		state, err := Observe(ctx, session, spec)
		return spec, state, err
	}
	cloud, err := ObserveCloud(ctx, session, spec)
	if err != nil {
		return spec, State{}, err
	}
	return ObserveServers(ctx, session, spec, cloud, without...)
}

// ObserveServers is Observe for a file with a hetzner section. It returns the spec with the servers as its hosts.
// The named servers are about to be removed: they may serve the API, but the state leaves them out of its Hosts.
func ObserveServers(ctx context.Context, session *Session, spec Spec, cloud *infra.State, going ...string) (Spec, State, error) {
	goes := func(server infra.Server) bool { return server.IsLeaving() || slices.Contains(going, server.Name) }
	staying := cloud.Servers.Where(func(server infra.Server) bool { return !goes(server) })
	spec = spec.OnServers(cloud, slices.Concat(staying, cloud.Servers.Where(goes)), session.Login)
	state, err := Observe(ctx, session, spec)
	state.Cloud = cloud
	state.Going = going
	// Where an init has begun, it has to end.
	state.Hosts = state.Hosts.Where(func(h *Host) bool { return !slices.Contains(going, h.Spec.Name) || h.State == HalfInitialized })
	return spec, state, err
}

// OnServers returns the spec with those of the servers as its hosts that may be sent secrets, and with the load balancer as its endpoint.
func (s Spec) OnServers(cloud *infra.State, servers infra.Servers, login Login) Spec {
	network := cloud.NetworkOf(s.File.Hetzner)
	if address := cloud.Endpoint(network); address.IsValid() && !s.Cluster.IsNodeLocal() {
		s.Cluster.Endpoint = net.JoinHostPort(address.String(), kubeadm.APIPort)
	}
	if balancer := cloud.Balancer; balancer != nil && balancer.IPv4.IsValid() {
		s.Cluster.CertSANs = append(slices.Clone(s.Cluster.CertSANs), balancer.IPv4.String())
	}
	s.Hosts = nil
	for _, server := range servers.Where(func(server infra.Server) bool { return !server.IsNew() }) {
		wanted := s.File.Hetzner.HostIn(server.Pool())
		wanted.Name = server.Name
		wanted.Address = server.IPv4.String()
		if network != nil && server.Private[network.ID].IsValid() {
			wanted.NodeIP = server.Private[network.ID].String()
		}
		s.Hosts = append(s.Hosts, HostSpec{Host: wanted, Route: s.RouteTo(server, login), ServerID: server.ID})
	}
	return s
}

// RouteTo returns the way to a server. Its host key comes from its labels and never from known_hosts, since Hetzner reuses addresses.
func (s Spec) RouteTo(server infra.Server, login Login) remote.Target {
	route := s.RouteAsRoot(server.IPv4.String(), login)
	route.HostKey = server.HostKeys()
	return route
}

// RouteAsRoot returns the way to a server at that address.
func (s Spec) RouteAsRoot(address string, login Login) remote.Target {
	wanted := s.File.Hetzner.HostIn("")
	wanted.Address = address
	wanted.SSH.User = "root"
	return login.routeInFile(s.File, wanted)
}

// ServerOf returns the server of a Node's name, and whether there is one. It goes by the recorded ID, since names are used again.
func (s State) ServerOf(name string) (infra.Server, bool) {
	if s.Cloud == nil {
		return infra.Server{}, false
	}
	if id, recorded := s.Record.Servers[name]; recorded {
		return s.Cloud.Servers.WithID(id)
	}
	return s.Cloud.Servers.Named(name)
}
