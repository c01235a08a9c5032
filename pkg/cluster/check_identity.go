package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// IsValidNodeName reports whether a Node can have the name. The kubelet also makes a label of it.
func IsValidNodeName(name string) bool {
	return len(validation.IsDNS1123Subdomain(name)) == 0 && len(name) <= validation.LabelValueMaxLength
}

// checkIdentity keeps a joining host from taking over another's Node, or its member of etcd.
func (c Checker) checkIdentity(h *Host) {
	const machineIDLength = 32
	rename := fmt.Sprintf("rename the host with `kubectl machines node set-hostname %s NAME`", cmp.Or(h.Spec.Address, "HOST"))
	if !IsValidNodeName(h.NodeName) || strings.HasPrefix(h.NodeName, "localhost") {
		c.AddProblem(h, plan.Failf(reason.InvalidName, "%q cannot be a Node's name", h.NodeName).Thenf("%s", rename))
	}
	if len(h.Facts.MachineID) != machineIDLength {
		c.AddProblem(h, plan.Failf(reason.UnfitHost, "it has no machine ID").Thenf("run `systemd-machine-id-setup` on it"))
	}
	if h.Node != nil && !isOwnStaleNode(h) {
		c.AddProblem(h, plan.Failf(reason.NameTaken, "the Node %s is another machine, at %s", h.NodeName, strings.Join(node.InternalIPs(h.Node), ",")).
			Thenf("%s; or, if that machine is gone, run `kubectl machines node remove %s --unreachable`", rename, h.NodeName))
	}
	if h.State == Fresh && h.Member != nil && h.Member.Healthy {
		c.AddProblem(h, plan.Failf(reason.Duplicate, "etcd's member %s is alive at the same address, %s", h.Member, h.Member.Address).
			Thenf("give it another nodeIP"))
	}
	if h.State == HalfJoined && h.Facts.Marker.Etcd && c.State.EtcdMembers == nil && !h.Spec.IsControlPlane() {
		c.AddProblem(h, plan.Failf(reason.RoleChanged, "it has begun to join as a control plane, and may be a member of etcd").
			Thenf("finish that with --role control-plane"))
	}
	for _, other := range c.State.Nodes {
		if other.Name != h.NodeName && other.Status.NodeInfo.MachineID == h.Facts.MachineID {
			c.AddProblem(h, plan.Failf(reason.Duplicate, "the Node %s has the same machine ID", other.Name).
				Thenf("%s; if it is that Node, run `kubectl machines node remove %s --unreachable`", newMachineID, other.Name))
		}
	}
}

// isOwnStaleNode reports whether the Node of the host's name is left from the host itself, before a reset or a reinstall.
// A machine ID alone would not do for a fresh host, since copies of one image share it.
func isOwnStaleNode(h *Host) bool {
	sameID := h.Node.Status.NodeInfo.MachineID == h.Facts.MachineID
	if sameID && h.State != Fresh {
		return true
	}
	sameAddress := slices.ContainsFunc(node.InternalIPs(h.Node), h.Facts.Owns)
	return sameAddress && (sameID || node.NotReady(h.Node) != "")
}
