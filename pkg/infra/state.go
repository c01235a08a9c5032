// Package infra is a cluster's own resources in Hetzner Cloud: finding them, comparing them with the file, creating and deleting them.
//
// There is no state file. Labels say what is ours, and how far each server has got.
package infra

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
)

// The labels that we set, besides hetzner.ClusterLabel and clusterfile.FromClusterLabel.
const (
	// poolLabel is on servers and placement groups.
	poolLabel = "kubectl-machines.dev/pool"
	// imageLabel has the name of a server's image, which Hetzner forgets once it drops the image.
	imageLabel = "kubectl-machines.dev/image"
	// endpointLabel has the load balancer's private address, on each server, so that a lost one can come back there.
	endpointLabel = "kubectl-machines.dev/endpoint"
	// bootKeyLabel has the hash of the host key in a server's user data, until the server has one of its own.
	bootKeyLabel = "kubectl-machines.dev/boot-key"
	// hostKeyLabel has the hash of that own key.
	hostKeyLabel = "kubectl-machines.dev/host-key"
	// leavingLabel is on a server whose removal has begun.
	leavingLabel = "kubectl-machines.dev/leaving"
	// sshKeyLabel has the ID of the cluster's SSH key, on its firewall. The key itself may be someone else's to label.
	sshKeyLabel = "kubectl-machines.dev/ssh-key"
	// destroyingLabel is on the firewall and the network once a destroy has begun.
	destroyingLabel = "kubectl-machines.dev/destroying"
	// disposableLabel is on what the add-ons have made, if --delete-data may delete it.
	disposableLabel = "kubectl-machines.dev/disposable"
)

// State is what was seen of a cluster in its project. It does not change once it is made.
type State struct {
	Cluster string
	// Project is for tasks. A planner never calls it.
	Project *hetzner.Project
	// All is the whole project.
	All hetzner.Inventory

	// These have the cluster's label. Each single one may be nil.
	Servers  Servers
	Groups   []*hetzner.Group
	SSHKeys  []*hetzner.SSHKey
	Network  *hetzner.Network
	Firewall *hetzner.Firewall
	Balancer *hetzner.Balancer
}

// Observe lists a project, and finds a cluster's resources in it.
func Observe(ctx context.Context, project *hetzner.Project, cluster string) (*State, error) {
	all, err := project.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	s := &State{
		Cluster:  cluster,
		Project:  project,
		All:      all,
		Groups:   labelled(all.Groups, hetzner.ClusterLabel, cluster),
		SSHKeys:  labelled(all.SSHKeys, hetzner.ClusterLabel, cluster),
		Network:  oldest(labelled(all.Networks, hetzner.ClusterLabel, cluster)),
		Firewall: oldest(labelled(all.Firewalls, hetzner.ClusterLabel, cluster)),
		Balancer: oldest(labelled(all.Balancers, hetzner.ClusterLabel, cluster)),
	}
	for _, server := range all.Servers.Labelled(hetzner.ClusterLabel, cluster) {
		s.Servers = append(s.Servers, Server{server})
	}
	slices.SortFunc(s.Servers, Server.compare)
	return s, nil
}

// resource is any kind of them.
type resource interface{ Common() hetzner.Resource }

func labelled[R resource](all []R, key, value string) []R {
	return slices.DeleteFunc(slices.Clone(all), func(r R) bool { return r.Common().Labels[key] != value })
}

// oldest returns nil for an empty list.
func oldest[R resource](all []R) (found R) {
	if len(all) == 0 {
		return found
	}
	return slices.MinFunc(all, func(a, b R) int { return cmp.Compare(a.Common().ID, b.Common().ID) })
}

// checkNameIsFree returns an error if someone else's resource has the name.
func checkNameIsFree[R resource](all []R, name string) error {
	for _, other := range all {
		if other.Common().Name == name {
			return hetzner.NameTaken(other.Common())
		}
	}
	return nil
}

// own returns a resource to create, with the cluster's label.
func (s *State) own(kind hetzner.Kind, name string) hetzner.Resource {
	return hetzner.Resource{Kind: kind, Name: name, Labels: map[string]string{hetzner.ClusterLabel: s.Cluster}}
}

// Destroying reports whether a destroy has begun, and has yet to finish.
func (s *State) Destroying() bool {
	return s.Firewall != nil && s.Firewall.Labels[destroyingLabel] != "" || s.Network != nil && s.Network.Labels[destroyingLabel] != ""
}

// NetworkOf returns the network of a file's servers: the existing one that it names, or our own. It is nil if there is none.
func (s *State) NetworkOf(file *clusterfile.Hetzner) *hetzner.Network {
	if file.Network.Existing == "" {
		return s.Network
	}
	for _, network := range s.All.Networks {
		if network.IsCalled(file.Network.Existing) {
			return network
		}
	}
	return nil
}

// ownOrLeftNetwork returns the network that we have created, even if an earlier destroy has had to leave it. It may be nil.
func (s *State) ownOrLeftNetwork() *hetzner.Network {
	return cmp.Or(s.Network, oldest(labelled(s.All.Networks, clusterfile.FromClusterLabel, s.Cluster)))
}

// ownOrLeftFirewall is the same for the firewall.
func (s *State) ownOrLeftFirewall() *hetzner.Firewall {
	return cmp.Or(s.Firewall, oldest(labelled(s.All.Firewalls, clusterfile.FromClusterLabel, s.Cluster)))
}

// Endpoint returns the private address of the API: the one that the servers were made for, or else the load balancer's.
// It is invalid while there is neither.
func (s *State) Endpoint(network *hetzner.Network) netip.Addr {
	for _, server := range s.Servers {
		if address, err := netip.ParseAddr(server.Labels[endpointLabel]); err == nil {
			return address
		}
	}
	if s.Balancer == nil || network == nil {
		return netip.Addr{}
	}
	return s.Balancer.Private[network.ID]
}

// SSHKey returns the key that the cluster's servers get. It is nil if none is recorded, or if that one has been deleted.
func (s *State) SSHKey() *hetzner.SSHKey {
	for _, key := range s.All.SSHKeys {
		if s.Firewall != nil && s.Firewall.Labels[sshKeyLabel] == strconv.FormatInt(key.ID, 10) {
			return key
		}
	}
	return nil
}

// SSHKeyID returns the ID of a cluster's SSH key, without listing its project.
func SSHKeyID(ctx context.Context, project *hetzner.Project, cluster string) (string, error) {
	firewall, err := project.Firewall(ctx, cluster)
	if err != nil {
		return "", err
	}
	return firewall.Labels[sshKeyLabel], nil
}

// Server is one of the cluster's.
type Server struct{ *hetzner.Server }

// Pool returns the name of its pool.
func (s Server) Pool() string { return s.Labels[poolLabel] }

// IsControlPlane reports whether it is in the pool of the control planes.
func (s Server) IsControlPlane() bool { return s.Pool() == clusterfile.ControlPlanePool }

// IsNew reports whether it still accepts the host key from its user data. Such a server has been sent no secret, and has never joined.
func (s Server) IsNew() bool { return s.Labels[bootKeyLabel] != "" }

// IsLeaving reports whether its removal has begun.
func (s Server) IsLeaving() bool { return s.Labels[leavingLabel] != "" }

// compare puts the control planes first, and prod-web-2 before prod-web-10.
func (s Server) compare(other Server) int {
	if s.IsControlPlane() != other.IsControlPlane() {
		if s.IsControlPlane() {
			return -1
		}
		return 1
	}
	return cmp.Or(strings.Compare(s.Pool(), other.Pool()), cmp.Compare(len(s.Name), len(other.Name)), strings.Compare(s.Name, other.Name))
}

// MarkLeaving has every later run finish the server's removal, and never take it for a fresh host.
func (s *State) MarkLeaving(ctx context.Context, server Server) error {
	_, err := s.Project.SetLabels(ctx, server.Resource, map[string]string{leavingLabel: "true"})
	return err
}

// Servers is a list of them.
type Servers []Server

// Where returns the servers of which something holds.
func (servers Servers) Where(holds func(Server) bool) Servers {
	return slices.DeleteFunc(slices.Clone(servers), func(s Server) bool { return !holds(s) })
}

// Find returns the first server of which something holds, and whether there is one.
func (servers Servers) Find(holds func(Server) bool) (Server, bool) {
	if i := slices.IndexFunc(servers, holds); i >= 0 {
		return servers[i], true
	}
	return Server{}, false
}

// Named returns the server of that name, and whether there is one.
func (servers Servers) Named(name string) (Server, bool) {
	return servers.Find(func(s Server) bool { return s.Name == name })
}

// WithID returns the server with that ID, and whether there is one.
func (servers Servers) WithID(id int64) (Server, bool) {
	return servers.Find(func(s Server) bool { return s.ID == id })
}

// Names returns their names.
func (servers Servers) Names() (names []string) {
	for _, server := range servers {
		names = append(names, server.Name)
	}
	return names
}
