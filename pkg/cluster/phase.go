package cluster

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Answers are what a cluster has said through its hosts.
type Answers struct {
	// These are from the API, unless APIErr is set.
	Cluster   kubeadm.Cluster
	Record    record.Record
	Nodes     node.List
	LocalList endpoint.Backends
	APIErr    error

	// EtcdMembers is the list of HealthyControlPlane, unless EtcdErr is set.
	EtcdMembers         etcd.Members
	HealthyControlPlane *Host
	EtcdErr             error

	// WorkersReachAPI is set if no control plane holds a cluster, and the workers' endpoint answers all the same.
	WorkersReachAPI bool
}

func (a Answers) running() State {
	return State{Phase: Running, Cluster: a.Cluster, Record: a.Record, Nodes: a.Nodes, LocalList: a.LocalList}
}

// Identify decides which phase the file's cluster is in, and what each host is to it.
func Identify(spec Spec, hosts Hosts, answers Answers) (State, error) {
	i := newIdentity(spec, hosts)
	if err := i.checkOneCA(); err != nil {
		return State{}, err
	}
	state := i.state(answers)
	state.Hosts = hosts
	for _, h := range hosts {
		if h.Spec.Is(clusterfile.LoadBalancer) {
			state.Balancer = h
		}
	}
	state = state.Classified(spec)
	if state.Phase != Running && state.Err == nil {
		state.Err = whyNoCluster(spec, state)
	}
	if !spec.Restores {
		state = state.withRestorePhase()
	}
	return state, nil
}

// identity is what the hosts alone say about whose they are.
type identity struct {
	spec  Spec
	hosts Hosts
	// name is the file's, or else that in a control plane's marker. It may be empty.
	name string
	// hostsWithCA are the control planes that hold some cluster.
	hostsWithCA Hosts
}

func newIdentity(spec Spec, hosts Hosts) identity {
	i := identity{spec: spec, hosts: hosts, name: spec.Cluster.Name}
	for _, h := range hosts.ControlPlanes() {
		i.name = cmp.Or(i.name, h.Facts.Marker.Cluster)
	}
	i.hostsWithCA = hosts.ControlPlanes().Where(holdsCluster)
	return i
}

func holdsCluster(h *Host) bool {
	return h.Facts.CAHash != "" && h.Facts.Marker.Stage != host.Resetting
}

func (i identity) hasOurMarker(h *Host) bool { return i.name != "" && h.Facts.Marker.Cluster == i.name }

func (i identity) hasOtherMarker(h *Host) bool {
	return i.name != "" && h.Facts.Marker.Cluster != "" && !i.hasOurMarker(h)
}

func (i identity) checkOneCA() error {
	differs := func(h *Host) bool { return h.Facts.CAHash != i.hostsWithCA[0].Facts.CAHash }
	if !i.hostsWithCA.Any(differs) {
		return nil
	}
	var each []string
	for _, h := range i.hostsWithCA {
		each = append(each, fmt.Sprintf("%s has %s, for %s", h, h.Facts.CAHash, cmp.Or(h.Facts.Endpoint, "an unknown endpoint")))
	}
	return plan.Failf(reason.DifferentCAs, "the control planes belong to different clusters: %s", strings.Join(each, "; ")).
		Thenf("check their addresses in the file; nothing was changed")
}

func (i identity) isInitializing() bool {
	if len(i.hostsWithCA) != 1 {
		return false
	}
	first := i.hostsWithCA[0]
	return i.hasOurMarker(first) && first.Facts.Marker.Stage == host.Initializing
}

// mayBeOurs reports whether the control planes hold a finished cluster that no marker gives to another name.
func (i identity) mayBeOurs() bool {
	if len(i.hostsWithCA) == 0 || i.isInitializing() {
		return false
	}
	hasMarker := func(h *Host) bool { return h.Facts.Marker.Cluster != "" }
	return i.hostsWithCA.Any(i.hasOurMarker) || !i.hostsWithCA.Any(hasMarker)
}

// apiServers returns the control planes to ask. One whose join may not have ended comes last.
// One that has missed a restore is never asked, since it would answer from the old data.
func (i identity) apiServers() Hosts {
	latest := i.hostsWithCA.LatestRestore()
	all := i.hostsWithCA.Where(func(h *Host) bool { return h.Facts.RunsAPIServer() && !missedRestore(h, latest) })
	joining := func(h *Host) bool { return h.Facts.Marker.Stage == host.Joining }
	return slices.Concat(all.Where(func(h *Host) bool { return !joining(h) }), all.Where(joining))
}

func (i identity) state(answers Answers) State {
	if !i.mayBeOurs() {
		state := i.withoutControlPlane(answers)
		if others := i.hostsWithCA.Where(i.hasOtherMarker); len(others) > 0 {
			state.Warnings = []string{calledOtherwise(others[0], others[0].Facts.Marker.Cluster)}
		}
		return state
	}
	state := answers.running()
	if answers.APIErr != nil {
		state = i.withoutAPI(answers)
	}
	state.EtcdMembers = answers.EtcdMembers
	state.HealthyControlPlane = answers.HealthyControlPlane
	state.EtcdErr = answers.EtcdErr

	// Without a marker, as in a cluster that someone else has made, its own name has to tell.
	holder, found := i.hostsWithCA[0], state.Cluster.Name
	switch {
	case i.hostsWithCA.Any(i.hasOurMarker):
		state.Cluster.Name = i.name
	case found == "" && answers.APIErr != nil:
		state = State{Phase: PhaseUnknown, Cluster: kubeadm.Cluster{Name: i.name}}
		state.Warnings = []string{fmt.Sprintf("%s: its cluster cannot be asked for its name: %v", holder, answers.APIErr)}
	case i.name != "" && !strings.EqualFold(found, i.name):
		state = i.withoutControlPlane(answers)
		state.Warnings = []string{calledOtherwise(holder, found)}
	}
	return state
}

func calledOtherwise(h *Host, name string) string {
	return fmt.Sprintf("%s: its cluster is called %s; if you mean that one, give it that name in the file", h, name)
}

// withoutAPI describes the cluster by a control plane's files.
func (i identity) withoutAPI(answers Answers) State {
	facts := slices.Concat(i.apiServers(), i.hostsWithCA)[0].Facts
	state := State{Phase: APIDown, Err: answers.APIErr, Cluster: kubeadm.Cluster{
		Name:        facts.ControlPlane.ClusterName,
		Endpoint:    facts.Endpoint,
		ServiceCIDR: facts.ControlPlane.ServiceCIDR(),
		CAHashes:    []string{facts.CAHash},
	}}
	if _, err := version.ParseSemantic(facts.ControlPlane.Version()); err == nil {
		state.Cluster.Version = facts.ControlPlane.Version()
	}
	if answers.EtcdMembers != nil && !answers.EtcdMembers.HasQuorum() {
		state.Phase = NoQuorum
		state.Err = plan.Problems{answers.APIErr, answers.EtcdMembers.CheckQuorum()}
	}
	return state
}

// withoutControlPlane is for a cluster that no control plane was found to hold. That alone does not make it new.
func (i identity) withoutControlPlane(answers Answers) State {
	state := State{Phase: Absent, Cluster: kubeadm.Cluster{Name: i.name}}
	workers := i.ownWorkers()
	switch {
	case i.mayHideCluster().Any(func(h *Host) bool { return !h.Reached }):
		state.Phase = PhaseUnknown
	case i.isInitializing():
		state.Phase = Initializing
	case len(workers) > 0 && !answers.WorkersReachAPI:
		state.Phase = ControlPlaneLost
	}
	if state.Phase.IsNew() {
		return state
	}
	for _, h := range workers {
		state.Cluster.Endpoint = h.Facts.Endpoint
		if !slices.Contains(state.Cluster.CAHashes, h.Facts.CAHash) {
			state.Cluster.CAHashes = append(state.Cluster.CAHashes, h.Facts.CAHash)
		}
	}
	return state
}

// mayHideCluster returns the hosts that have to answer before the cluster counts as new.
// A server that we have created is no stranger's, so any of them may be all that is left of it.
func (i identity) mayHideCluster() Hosts {
	if i.spec.OwnsServers() && !i.isInitializing() {
		return i.hosts
	}
	return i.hosts.ControlPlanes()
}

// ownWorkers returns the workers that say themselves that they are this cluster's: by our marker, or else by their endpoint.
func (i identity) ownWorkers() Hosts {
	if i.isInitializing() {
		return nil // No worker can have joined yet.
	}
	return i.hosts.Where(func(h *Host) bool {
		isWorker := h.Spec.IsNode() && !h.Spec.IsControlPlane() && !h.Facts.RunsAPIServer()
		hasControlPlane := i.hostsWithCA.Any(func(other *Host) bool { return other.Facts.CAHash == h.Facts.CAHash })
		if !isWorker || !holdsCluster(h) || hasControlPlane {
			return false
		}
		if h.Facts.Marker.Cluster != "" {
			return i.hasOurMarker(h)
		}
		return UsesOwnEndpoint(i.spec, i.hosts, h)
	})
}

// UsesOwnEndpoint reports whether a host talks to the file's endpoint. That of a Node's own HAProxy is alike in every cluster, so there its list tells.
func UsesOwnEndpoint(spec Spec, hosts Hosts, h *Host) bool {
	if h.Facts.Endpoint != clusterfile.NodeLocalEndpoint {
		return IsOwnEndpoint(spec, hosts, h.Facts.Endpoint)
	}
	return slices.ContainsFunc(h.LocalBackends(), func(backend endpoint.Backend) bool {
		return hosts.ControlPlanes().Any(func(controlPlane *Host) bool { return controlPlane.Facts.Owns(backend.IP) })
	})
}

// IsOwnEndpoint reports whether an endpoint is the file's: the one that it states, or else one of its hosts.
func IsOwnEndpoint(spec Spec, hosts Hosts, hostAndPort string) bool {
	if spec.Cluster.Endpoint != "" {
		return hostAndPort == spec.Cluster.Endpoint
	}
	address, port, _ := net.SplitHostPort(hostAndPort)
	return port == kubeadm.APIPort && hosts.Any(func(h *Host) bool {
		serves := h.Spec.IsControlPlane() || h.Spec.Is(clusterfile.LoadBalancer)
		return serves && (h.Facts.Owns(address) || address == kubeadm.FirstIP(h.Spec.NodeIP) || address == h.Spec.Address)
	})
}

// whyNoCluster returns the error of a phase in which no control plane holds the cluster.
func whyNoCluster(spec Spec, state State) error {
	controlPlanes := state.Hosts.ControlPlanes()
	if state.Phase == ControlPlaneLost {
		workers := state.Hosts.Where(func(h *Host) bool { return slices.Contains(state.Cluster.CAHashes, h.Facts.CAHash) })
		return plan.Failf(reason.ControlPlaneLost, "the control plane of the cluster %s is gone: it is not on %s, but %s still joined to it",
			state.Cluster.Name, cmp.Or(plan.Listed(controlPlanes.Names(), " or "), "any server"), isOrAre(workers)).
			Thenf("%s; only if you do not want that cluster back, run `kubectl machines cluster reset`", etcd.RestoreAdvice)
	}
	var problems plan.Problems
	for _, h := range state.Hosts.Where(func(h *Host) bool { return h.Spec.IsControlPlane() || spec.OwnsServers() }) {
		if problem := h.Problem(); problem != nil {
			problems.Add(fmt.Errorf("%s: %w", h, problem))
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return plan.Failf(reason.NoCluster, "no control plane holds a finished cluster").Thenf("run `kubectl machines cluster apply`")
}

func isOrAre(hosts Hosts) string {
	if len(hosts) == 1 {
		return hosts[0].String() + " is"
	}
	return plan.Listed(hosts.Names(), " and ") + " are"
}
