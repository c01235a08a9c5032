package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const renewBefore = 30 * 24 * time.Hour

// Status is how a cluster is doing. Scripts read it as JSON.
type Status struct {
	Name     string           `json:"name"`
	Version  string           `json:"version,omitempty"`
	Endpoint string           `json:"endpoint,omitempty"`
	Hosts    []HostStatus     `json:"hosts"`
	Etcd     kubeadm.Members  `json:"etcd,omitempty"`
	Addons   []addons.Summary `json:"addons,omitempty"`
	Problems plan.Faults      `json:"problems"`
}

// HostStatus is one host's part of it.
type HostStatus struct {
	Name    string             `json:"name"`
	Address string             `json:"address,omitempty"`
	Roles   []clusterfile.Role `json:"roles"`
	State   node.State         `json:"state"`
	// Node is Ready, NotReady or Cordoned, and Version its kubelet's.
	Node    string `json:"node,omitempty"`
	Version string `json:"version,omitempty"`
	// Balancer is what HAProxy says of this control plane.
	Balancer    string    `json:"balancer,omitempty"`
	CertsExpire time.Time `json:"certsExpire,omitzero"`
}

// Status runs every check, whatever the others say.
func (c *Cluster) Status(ctx context.Context) Status {
	s := Status{Name: c.Cluster.Name, Etcd: c.Members, Problems: plan.Faults{}}
	self := plan.Target{Kind: "Cluster", Name: c.Cluster.Name}
	if s.Problems.Add(self, cmp.Or(c.apiErr, c.etcdErr)); c.Client != nil {
		s.Version, s.Endpoint = c.Cluster.Version, c.Cluster.Endpoint
		summaries, err := addons.List(ctx, c.Client, false)
		s.Problems.Add(self, err)
		s.Addons = slices.DeleteFunc(summaries, func(addon addons.Summary) bool { return addon.Installed == "" })
		s.Problems.Add(self, c.checkDNS(ctx))
	}
	for _, addon := range s.Addons {
		s.Problems.Add(plan.Target{Kind: "Addon", Name: addon.Name}, addon.Faults.Err())
	}
	for _, name := range c.Members.Unwell() {
		s.Problems.Add(self, plan.Failf("EtcdUnhealthy", "etcd's member %s is not well", name).Thenf("start it again, or run `kubectl machines node remove %s --unreachable`", name))
	}
	for _, h := range c.Hosts {
		s.Hosts = append(s.Hosts, c.hostStatus(h))
		s.Problems.Add(h.Target(), h.Problems.Err())
	}
	if unlisted := c.unlisted(); len(unlisted) > 0 {
		c.Plan.Warn("not in the file: " + plan.Listed(unlisted, ", "))
	}
	return s
}

func (c *Cluster) hostStatus(h *node.Host) HostStatus {
	const apply = "run `kubectl machines cluster apply`"
	s := HostStatus{Name: cmp.Or(h.NodeName(), h.String()), Address: h.Address, Roles: h.Roles, State: h.State}
	if h.Joins() || h.State == node.Fresh {
		h.Refuse("NotJoined", apply, "it is %s", h.State)
	}
	if h.State == node.Joined && len(h.Repairs) > 0 {
		h.Refuse("NeedsRepair", apply, "an apply has yet to %s", strings.Join(h.Repairs, ", and to "))
	}
	if h.Node != nil && h.IsNode() && h.State != node.Foreign {
		s.Node, s.Version = c.checkNode(h), h.Node.Status.NodeInfo.KubeletVersion
	} else if h.State == node.Joined && c.Client != nil {
		h.Refuse("NotReady", "run `systemctl restart kubelet` on it", "its Node is missing")
	}
	if h.Is(clusterfile.ControlPlane) && c.Balancer != nil && c.Balancer.Facts != nil {
		if s.Balancer = c.Balancer.Balancer.Health[h.NodeName()]; h.State == node.Joined && s.Balancer == "" {
			h.Refuse("NotBalanced", apply, "the load balancer does not serve it")
		} else if h.State == node.Joined && !strings.HasPrefix(s.Balancer, "UP") {
			h.Refuse("NotBalanced", "see `journalctl -u kubelet` on it", "the load balancer has it as %s", s.Balancer)
		}
	}
	if h.State == node.Joined && h.IsControlPlane() {
		const renew = "run `kubectl machines cluster renew-certs`"
		if s.CertsExpire = h.CertsExpire; time.Until(h.CertsExpire) < renewBefore {
			h.Refuse("CertsExpiring", renew, "its certificates end on %s", h.CertsExpire.Format(time.DateOnly))
		}
		if missing := c.missingSANs(h); len(missing) > 0 {
			h.Refuse("MissingSANs", renew, "its certificate lacks %s", strings.Join(missing, ", "))
		}
	}
	return s
}

func (c *Cluster) checkNode(h *node.Host) string {
	// Without a file, the cluster's own version is the measure.
	wanted, versions := c.File.KubernetesVersion, []string{h.Node.Status.NodeInfo.KubeletVersion}
	if c.File.Name == "" {
		wanted = c.Cluster.Version
	}
	if h.Facts != nil && h.IsControlPlane() {
		versions = slices.Compact(append(versions, h.APIVersion()))
	}
	if len(versions) > 1 || versions[0] != wanted {
		h.Refuse("VersionDrift", "run `kubectl machines cluster upgrade`", "it has %s, not %s", strings.Join(versions, " and "), wanted)
	}
	if h.Node.Annotations[node.CordonedAnnotation] != "" {
		h.Refuse("Cordoned", "run that command again", "an upgrade or a removal has left it cordoned")
	}
	switch cause := node.TakesNoPods(h.Node); {
	case cause != "":
		h.Refuse("NotReady", fmt.Sprintf("see `kubectl describe node %s`", h.Node.Name), "its Node is not ready: %s", cause)
		return "NotReady"
	case h.Node.Spec.Unschedulable:
		return "Cordoned"
	default:
		return "Ready"
	}
}
