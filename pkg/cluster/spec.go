// Package cluster tells what is wanted of a cluster (Spec) from what it is (State), observes the latter, and compares the two.
//
// Neither value changes once it is made. Only a Session talks to hosts and to the API.
package cluster

import (
	"cmp"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/settings"
)

// Spec is what is wanted.
type Spec struct {
	// Cluster has no name if the user means whichever cluster is on the hosts, and no endpoint if the default will do.
	Cluster kubeadm.Cluster
	Hosts   []HostSpec
	Images  []host.Archive
	// File has the add-ons and charts. It is nil for the node commands, which leave all but their own hosts alone.
	File *clusterfile.Cluster
	// Keys are the administrators' on servers that we have created. If it is nil, the hosts' keys are left alone.
	Keys *infra.Keys
	// Restores is set for a restore, which alone may go on with a cluster that is half restored.
	Restores bool
	// ChangesEndpoint permits moving a running cluster to the file's endpoint.
	ChangesEndpoint bool

	// Settings is nil without a cluster file, and the cluster's own then stay. Logins are those that the environment has.
	Settings *settings.Wanted
	Logins   settings.Logins
	// SettingsErr is why they cannot be read. Only a command that uses them fails, so that a missing file stops no backup.
	SettingsErr error
}

// Title is what the file's cluster is called in a question.
func (s Spec) Title() string { return State{Cluster: s.Cluster}.Title() }

// HostSpec is what is wanted of one host, and the way to it.
type HostSpec struct {
	clusterfile.Host
	Route remote.Target
	// ServerID is 0 unless we have created the host.
	ServerID int64
}

// IsNode is false for a host that is only a load balancer.
func (h HostSpec) IsNode() bool { return h.Is(clusterfile.ControlPlane) || h.Is(clusterfile.Worker) }

// IsControlPlane reports whether the host has that role.
func (h HostSpec) IsControlPlane() bool { return h.Is(clusterfile.ControlPlane) }

// Login is what the flags say about logging in to hosts.
type Login struct{ User, Jump, Key string }

// SpecOfFile returns what a cluster file asks for. Its images are read by WithImages, since only some commands need them.
// With a hetzner section it has no hosts until OnServers adds them.
func SpecOfFile(file *clusterfile.Cluster, login Login) (Spec, error) {
	if !file.HasNodes() {
		return Spec{}, plan.Failf(reason.InvalidFile, "the cluster file has no hosts").
			Thenf("list them under hosts, each with its address and its roles; or add a hetzner section to have servers created")
	}
	spec := Spec{File: file, Cluster: kubeadm.Cluster{
		Name:        file.Name,
		Version:     file.KubernetesVersion,
		Endpoint:    file.Endpoint,
		PodCIDR:     file.Network.PodCIDR,
		ServiceCIDR: file.Network.ServiceCIDR,
		CertSANs:    file.CertSANs,
		Packages:    file.Packages,
	}}
	if file.Balancer == clusterfile.NodeLocal {
		spec.Cluster.Endpoint = clusterfile.NodeLocalEndpoint
	}
	if file.Dir != "" {
		spec.readSettings()
	}
	for _, wanted := range file.Hosts {
		spec.Hosts = append(spec.Hosts, HostSpec{Host: wanted, Route: login.routeInFile(file, wanted)})
	}
	return spec, spec.Cluster.Software().Supported()
}

func (s *Spec) readSettings() {
	wanted, readErr := settings.Read(s.File)
	logins, loginErr := settings.LoginsFromEnv(wanted.Nodes.Egress)
	s.Settings = &wanted
	s.Logins = logins
	s.SettingsErr = cmp.Or(readErr, loginErr)
	s.Cluster.Settings = wanted.ControlPlane
	s.Cluster.Nodes = wanted.Nodes
}

// SpecOfJoin returns the wish that these hosts join a cluster as it is.
func SpecOfJoin(cluster kubeadm.Cluster, hosts []clusterfile.Host, login Login) (Spec, error) {
	spec := Spec{Cluster: cluster}
	spec.Logins, spec.SettingsErr = settings.LoginsFromEnv(cluster.Nodes.Egress)
	for _, wanted := range hosts {
		spec.Hosts = append(spec.Hosts, HostSpec{Host: wanted, Route: login.Route(wanted.Address)})
	}
	return spec, cluster.Software().Supported()
}

// WithImages returns the spec with the image archives that match the patterns.
func (s Spec) WithImages(patterns []string) (_ Spec, err error) {
	s.Images, err = host.ReadArchives(patterns)
	return s, err
}

// AsDrill returns the spec without what would reach beyond its own hosts.
func (s Spec) AsDrill() Spec {
	if s.File == nil {
		return s
	}
	file := *s.File
	file.Addons = clusterfile.Addons{Flannel: file.Addons.Flannel, Calico: file.Addons.Calico}
	file.Charts = nil
	file.Backups = nil
	s.File = &file
	return s
}

func (s Spec) query() host.Query {
	return host.Query{Software: s.Cluster.Software(), Images: len(s.Images) > 0}
}

// Route returns the way to an address of the command line.
func (l Login) Route(address string) remote.Target {
	return remote.Target{Address: address, User: l.User, Jump: l.Jump}
}

// routeInFile ranks a host's own settings above the flags, and those above the file's.
func (l Login) routeInFile(file *clusterfile.Cluster, h clusterfile.Host) remote.Target {
	if h.Local {
		return remote.Target{}
	}
	inFile := func(path string) string {
		if strings.HasPrefix(path, "~") {
			return path
		}
		return file.Path(path)
	}
	return remote.Target{
		Address: h.Address,
		User:    cmp.Or(h.SSH.User, l.User, file.SSH.User),
		Port:    cmp.Or(h.SSH.Port, file.SSH.Port),
		Key:     cmp.Or(inFile(h.SSH.IdentityFile), l.Key, inFile(file.SSH.IdentityFile)),
		Jump:    cmp.Or(h.SSH.Jump, l.Jump, file.SSH.Jump),
	}
}

// over lets this run's flags win over a route that an earlier run has recorded.
func (l Login) over(recorded remote.Target) remote.Target {
	recorded.User = cmp.Or(l.User, recorded.User)
	recorded.Jump = cmp.Or(l.Jump, recorded.Jump)
	return recorded.WithoutMissingKey()
}
