package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
)

// Classified returns the state with each host's own state, name and addresses worked out from its facts.
func (s State) Classified(spec Spec) State {
	c := classifier{state: s, serviceCIDR: cmp.Or(s.Cluster.ServiceCIDR, spec.Cluster.ServiceCIDR)}
	done := map[*Host]*Host{nil: nil}
	once := func(seen *Host) *Host {
		if _, found := done[seen]; !found {
			done[seen] = c.classify(seen)
		}
		return done[seen]
	}
	s.Hosts = slices.Clone(s.Hosts)
	for i, seen := range s.Hosts {
		s.Hosts[i] = once(seen)
	}
	s.Balancer = once(s.Balancer)
	s.HealthyControlPlane = once(s.HealthyControlPlane)
	return s
}

// WithCloud returns the state as it is with these add-ons, which decide the names and addresses of new Nodes.
func (s State) WithCloud(spec Spec, rules addressing.Rules, externalCloud bool) State {
	s.Addressing = rules
	s.ExternalCloud = externalCloud
	return s.Classified(spec)
}

type classifier struct {
	state       State
	serviceCIDR string
}

func (c classifier) classify(seen *Host) *Host {
	h := &Host{Spec: seen.Spec, Facts: seen.Facts, Reached: seen.Reached, Err: seen.Err}
	c.locate(h)
	h.State = c.stateOf(h)
	controller := c.state.Addressing.Controller
	if h.Reached && h.State != Joined && controller != nil && c.state.ExternalCloud {
		h.Server = controller.ServerAt(h.Facts.Addresses)
	}
	// The state and the server both bear on the name and the addresses.
	c.locate(h)
	return h
}

// locate finds the host's place in the cluster.
func (c classifier) locate(h *Host) {
	h.NodeName = nodeNameOf(h)
	h.Node = c.state.Nodes.Named(h.NodeName)
	h.IP = c.addressesOf(h)
	h.Member = c.memberOf(h)
}

func nodeNameOf(h *Host) string {
	switch {
	case h.Facts.KubeletName != "" && h.Facts.Marker.Stage != host.Resetting:
		return h.Facts.KubeletName
	case h.Server != nil:
		return cmp.Or(h.Spec.Name, strings.ToLower(h.Server.Name))
	default:
		return cmp.Or(h.Spec.Name, strings.ToLower(h.Facts.Hostname))
	}
}

// addressesOf returns those that the host uses or was given, or else its address
// in the cloud controller's network, or on its default route.
func (c classifier) addressesOf(h *Host) string {
	if h.State == Joined && h.Node != nil && len(node.InternalIPs(h.Node)) > 0 {
		return strings.Join(node.InternalIPs(h.Node), ",")
	}
	if h.Spec.NodeIP != "" {
		return h.Spec.NodeIP
	}
	if h.State == SetAside && h.Facts.Marker.NodeIP != "" {
		return h.Facts.Marker.NodeIP
	}
	var addresses []string
	families, _ := clusterfile.Ranges(c.serviceCIDR) // The file's has been checked, and so has kubeadm's.
	for _, family := range families {
		address := h.Facts.DefaultOf(family)
		if h.Server != nil && family.Addr().Is4() {
			address = cmp.Or(c.state.Addressing.Controller.PrivateAddress(h.Server), address)
		}
		if address.IsValid() {
			addresses = append(addresses, address.String())
		}
	}
	return strings.Join(addresses, ",")
}

// memberOf goes by name only for a control plane of this cluster. Any other host may share its name with a member.
func (c classifier) memberOf(h *Host) *etcd.Member {
	if !h.Reached {
		return nil
	}
	name := ""
	if h.Facts.RunsAPIServer() && c.hasOurCA(h) {
		name = h.NodeName
	}
	return c.state.EtcdMembers.Find(name, h.Facts.ControlPlane.AdvertiseAddress(), kubeadm.FirstIP(h.IP))
}

func (c classifier) hasOurCA(h *Host) bool {
	return slices.Contains(c.state.Cluster.CAHashes, h.Facts.CAHash)
}

func (c classifier) stateOf(h *Host) HostState {
	name := c.state.Cluster.Name
	balances := endpoint.BlockIn(h.Facts.HAProxy).Cluster
	stage := c.ourStage(h)
	switch {
	case !h.Reached:
		return Unknown
	case h.Spec.Is(clusterfile.LoadBalancer) && balances != "" && balances != name:
		return Foreign
	case !h.Spec.IsNode() && balances != "":
		return Balancing
	case !h.Spec.IsNode():
		return Fresh
	case h.Facts.OtherDistribution != "":
		return Foreign
	case stage == host.Resetting:
		return HalfReset
	case stage == host.Restoring:
		return SetAside
	case !h.Facts.HasCluster():
		return Fresh
	case stage == host.Initializing && c.state.Cluster.CAHashes == nil:
		return HalfInitialized
	case stage == host.Joining && h.Facts.CAHash == "":
		return HalfJoined
	case !c.hasOurCA(h):
		return Foreign
	case c.hasJoined(h):
		return Joined
	default:
		return HalfJoined
	}
}

// ourStage returns what this cluster has last begun on the host. It is empty if the marker is another cluster's.
func (c classifier) ourStage(h *Host) host.Stage {
	if h.Facts.Marker.Cluster != c.state.Cluster.Name {
		return ""
	}
	return h.Facts.Marker.Stage
}

// hasJoined reports whether the join of a host with our CA has ended.
func (c classifier) hasJoined(h *Host) bool {
	registered := h.Node != nil && h.Node.Status.NodeInfo.MachineID == h.Facts.MachineID
	if !h.Facts.RunsAPIServer() {
		// Without the API, the host's own word has to do.
		return h.Facts.Bootstrapped() && (registered || c.state.Phase != Running)
	}
	if c.state.EtcdMembers != nil && !c.votesInEtcd(h) {
		return false
	}
	// Only our own marker can say that a voting member may be made anew.
	return h.Facts.Marker.Stage != host.Joining || registered && node.IsControlPlane(h.Node)
}

// votesInEtcd reports whether a control plane is a full member.
// A removed member's etcd ends, so one that still serves is a member, by whatever name and address, unless a restore has left it behind.
func (c classifier) votesInEtcd(h *Host) bool {
	if h.Member == nil {
		return slices.Contains(h.Facts.Ports, etcd.ClientPort) && !missedRestore(h, c.state.Cluster.Restored)
	}
	return !h.Member.Learner && h.Member.Name != ""
}
