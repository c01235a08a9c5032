package ops

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// check notes what keeps a Node from being removed, and returns what it has to leave.
func (r *remove) check(h *cluster.Host) (leaves departure) {
	var problems plan.Problems
	problems.Add(r.seen.serverErrs[h.NodeName])
	if h.Node != nil {
		problems.Add(cmp.Or(r.checkOwner(h.Node), r.checkHost(h)))
		problems.Add(r.seen.drains[h.NodeName].Err)
	}
	if mayBeEtcdMember(r.state, h.NodeName, r.drain) {
		var err error
		leaves, err = r.checkControlPlane(h)
		problems.Add(err)
	}
	_, recorded := r.state.Record.Hosts[h.NodeName]
	removed := slices.Contains(r.state.Record.Removed, h.NodeName)
	_, hasServer := r.state.ServerOf(h.NodeName)
	if h.Node == nil && leaves.member == nil && !recorded && !removed && !hasServer {
		r.findings.AddProblem(h, node.NotFound(h.NodeName))
	}
	r.findings.AddProblem(h, problems.Err())
	return leaves
}

// checkOwner refuses a Node whose owner would make it again, or go on paying for its server.
func (r *remove) checkOwner(n *corev1.Node) error {
	if owner := machineOf(n); owner != "" {
		return plan.Failf(reason.OwnedByMachine, "it belongs to the Machine %s", owner).
			Thenf("delete that Machine, or scale its MachineDeployment down; `kubectl get machines -A` lists them")
	}
	if pool := r.poolOf(n); pool != "" {
		return plan.Failf(reason.OwnedByAutoscaler, "it belongs to the autoscaler's pool %s", pool).
			Thenf("run `kubectl drain` on it, and the autoscaler deletes its server, unless the pool is at its min")
	}
	return nil
}

// machineOf names the Machine that owns a Node, if one does.
func machineOf(n *corev1.Node) string {
	owner := n.Annotations["cluster.x-k8s.io/machine"]
	for _, reference := range n.OwnerReferences {
		if reference.Kind == machine.KindMachine {
			owner = reference.Name
		}
	}
	if uid := n.Labels[machine.OwnedByLabel]; owner == "" && uid != "" {
		owner = "with the UID " + uid
	}
	return owner
}

// poolOf returns the autoscaler's pool of a Node, if it has one. A user's own cloud-init may set no label, and then the name tells.
func (r *remove) poolOf(n *corev1.Node) string {
	joinedByUs := r.state.Record.Hosts[n.Name].Address != ""
	for _, pool := range r.seen.pools {
		if strings.HasPrefix(n.Name, pool+"-") && !joinedByUs {
			return pool
		}
	}
	return n.Labels[addons.PoolLabel]
}

// checkHost makes sure that the host to reset is the Node's own.
func (r *remove) checkHost(h *cluster.Host) error {
	facts := h.Facts
	_, hasServer := r.state.ServerOf(h.NodeName)
	switch {
	case r.drain.NodeUnreachable && (hasServer || r.serverIsGone(h.NodeName)):
		return nil
	case r.drain.NodeUnreachable:
		r.findings.WarnOf(h, "the host is not reset, and keeps its credentials; if it comes back, run `kubeadm reset` on it before its kubelet starts")
		return nil
	case !h.Reached && hasServer:
		return plan.Failf(plan.ReasonOf(h.Err), "%w", h.Err).
			Thenf("%s; to do without the server, run `kubectl machines node remove %s --unreachable --delete-servers`", plan.NextOf(h.Err), h.NodeName)
	case !h.Reached && plan.ReasonOf(h.Err) == reason.Unreachable:
		return plan.Failf(reason.Unreachable, "%w", h.Err).Thenf("if the host is gone for good, add --unreachable")
	case !h.Reached:
		return h.Err
	}
	otherMachine := facts.MachineID != h.Node.Status.NodeInfo.MachineID
	otherCluster := facts.CAHash != "" && !slices.Contains(r.state.Cluster.CAHashes, facts.CAHash)
	otherName := facts.KubeletName != "" && facts.KubeletName != h.NodeName
	if otherMachine || otherCluster || otherName {
		return plan.Failf(reason.OtherHost, "the host at %s, %s, is not this Node", h.Spec.Address, facts.Hostname).
			Thenf("if the Node's own host is gone, add --unreachable")
	}
	return nil
}

// checkControlPlane makes sure that the endpoint and etcd can do without a control plane.
func (r *remove) checkControlPlane(h *cluster.Host) (leaves departure, err error) {
	if r.seen.controlPlaneErr != nil {
		return leaves, r.seen.controlPlaneErr
	}
	var problems plan.Problems
	// A dead host's address may have gone to its successor.
	if h.Node != nil && !r.drain.NodeUnreachable && r.endpointLeadsOnlyTo(h.Node) {
		problems.Add(plan.Failf(reason.FixedEndpoint, "the cluster's endpoint %s leads only to it", r.state.Cluster.Endpoint).
			Thenf("have the endpoint lead to the other control planes first"))
	}
	problems.Add(r.endpoint().Err())
	_, leaves.balanced = r.backends.Named(h.NodeName)
	if leaves.balanced && len(r.backends) == 1 {
		problems.Add(plan.Failf(reason.NotBalanced, "the load balancer serves no other control plane").
			Thenf("run `kubectl machines cluster apply` first"))
	}
	leaves.member = r.memberOf(h)
	if leaves.member != nil {
		problems.Add(r.members.CheckRemoval(*leaves.member))
	}
	return leaves, problems.Err()
}

func (r *remove) endpointLeadsOnlyTo(n *corev1.Node) bool {
	elsewhere := func(address string) bool { return !node.HasAddress(n, address) }
	return len(r.seen.endpointAddresses) > 0 && !slices.ContainsFunc(r.seen.endpointAddresses, elsewhere)
}

// memberOf returns a leaving host's member of etcd, or nil. With no Node, the name that the user gave may be its address.
func (r *remove) memberOf(h *cluster.Host) *etcd.Member {
	addresses := []string{h.NodeName}
	if h.Node != nil {
		addresses = node.InternalIPs(h.Node)
	}
	member := r.members.Find(h.NodeName, addresses...)
	if member != nil && member.Name != h.NodeName && r.state.Nodes.Named(member.Name) != nil {
		return nil // Another Node has got its address since.
	}
	return member
}
