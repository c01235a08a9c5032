package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// removal is the plan for one Node. Its Node is deleted last, so a rerun finds whatever is left.
type removal struct {
	*Fleet
	host   *Host
	drain  Drain
	member *kubeadm.Member
	steps  []string
	// pools are the autoscaler's.
	pools []string
}

// Remove plans to take Nodes out of the cluster. With drain.Dead it leaves their hosts alone.
func (f *Fleet) Remove(ctx context.Context, names []string, drain Drain) (*plan.Plan, error) {
	needsPeer := false
	for i, name := range names {
		node, err := find(f.Nodes, name)
		if names[i] = strings.ToLower(name); err != nil {
			return nil, err
		} else if node != nil {
			names[i] = node.Name
		}
		if !slices.Contains(names[:i], names[i]) {
			f.Hosts = append(f.Hosts, f.hostOf(names[i]))
		}
		needsPeer = needsPeer || f.mayBeMember(names[i], drain)
	}
	var peerErr error
	if !slices.ContainsFunc(f.Nodes, func(node *corev1.Node) bool { return IsControlPlane(node) && !slices.Contains(names, node.Name) }) {
		peerErr = plan.Failf("LastControlPlane", "no control plane would be left").Thenf("add another first, or end the cluster with `kubectl machines cluster reset`")
	} else if needsPeer {
		peerErr = f.findPeer(ctx, names...)
		f.findBalancer(ctx)
	}
	if !drain.Dead {
		f.Observe(ctx, slices.DeleteFunc(slices.Clone(f.Hosts), func(h *Host) bool { return h.Node == nil })...)
	}

	pools, err := f.autoscalerPools(ctx)
	if err != nil {
		return nil, err
	}
	var refusals, controlPlanes, workers []*plan.Task
	for _, h := range f.Hosts {
		r := &removal{Fleet: f, host: h, drain: drain, pools: pools}
		task := r.plan(ctx, peerErr)
		switch {
		case task.Do == nil:
			refusals = append(refusals, task)
		case h.Is(clusterfile.ControlPlane) || r.member != nil || r.balanced():
			controlPlanes = append(controlPlanes, task)
		default:
			workers = append(workers, task)
		}
	}
	f.Plan.Add("Check", refusals...)
	f.Plan.Add("Remove workers", workers...)
	f.Plan.AddSerial("Remove control planes", controlPlanes...)
	return &f.Plan, nil
}

// mayBeMember is also true of a name with no Node: a failed join, or kubectl delete node, leaves the member of etcd.
func (f *Fleet) mayBeMember(name string, drain Drain) bool {
	if node := f.NodeNamed(name); node != nil {
		return IsControlPlane(node)
	}
	_, recorded := f.Cluster.Record.Hosts[name]
	return (recorded || drain.Dead) && !slices.Contains(f.Cluster.Record.Removed, name)
}

func (r *removal) plan(ctx context.Context, peerErr error) *plan.Task {
	h := r.host
	if h.Node != nil {
		r.checkOwner()
		r.checkHost()
		pods, err := r.drain.Check(ctx, r.Client, h.Name)
		h.Problems.Add(err)
		r.steps = append(r.steps, "evict "+plan.Count(pods, "pod"))
	}
	if r.mayBeMember(h.Name, r.drain) {
		if h.Problems.Add(peerErr); peerErr == nil {
			r.checkControlPlane(ctx)
		}
	}
	_, recorded := r.Cluster.Record.Hosts[h.Name]
	switch {
	case h.Node == nil && r.member == nil && !recorded && !slices.Contains(r.Cluster.Record.Removed, h.Name):
		h.Problems = append(plan.Problems{noSuchNode(h.Name)}, h.Problems...)
	case h.Node != nil && !r.drain.Dead:
		r.steps = append(r.steps, fmt.Sprintf("reset the host %s, delete the Node", h.Address))
	case h.Node != nil:
		r.steps = append(r.steps, "delete the Node; the host itself is not reset")
	case recorded || r.member != nil:
		r.steps = append(r.steps, "forget it; the host itself is not reset")
	}
	task := cmp.Or(h.Refusal(plan.Remove), h.Task(plan.Remove, strings.Join(r.steps, ", "), nil))
	if task.Target = nodeTarget(h.Name); task.Problem == nil && len(r.steps) > 0 {
		task.Do = r.run
		if r.member != nil {
			r.Members = r.Members.Without(*r.member) // For the check of the next one.
		}
	}
	return task
}

// checkOwner refuses a Node whose owner would make it again, or go on paying for its server.
func (r *removal) checkOwner() {
	h, node := r.host, r.host.Node
	owner := node.Annotations["cluster.x-k8s.io/machine"]
	for _, reference := range node.OwnerReferences {
		if reference.Kind == machine.KindMachine {
			owner = reference.Name
		}
	}
	pool := node.Labels[kubeadm.PoolLabel]
	for _, name := range r.pools {
		if strings.HasPrefix(node.Name, name+"-") && r.Cluster.Record.Hosts[node.Name].Address == "" {
			pool = name
		}
	}
	switch {
	case owner != "" || node.Labels[machine.OwnedByLabel] != "":
		h.Problems = nil
		h.Refuse("OwnedByMachine", "delete that Machine, or scale its MachineDeployment down; `kubectl get machines -A` lists them",
			"it belongs to the Machine %s", cmp.Or(owner, "with the UID "+node.Labels[machine.OwnedByLabel]))
	case pool != "":
		h.Problems = nil
		h.Refuse("OwnedByAutoscaler", "run `kubectl drain` on it, and the autoscaler deletes its server, unless the pool is at its min", "it belongs to the autoscaler's pool %s", pool)
	}
}

// autoscalerPools tells the Nodes whose cloud-init sets no label of their pool.
func (f *Fleet) autoscalerPools(ctx context.Context) ([]string, error) {
	autoscaler, err := f.Client.Deployments().Find(ctx, metav1.NamespaceSystem, kubeadm.Autoscaler)
	return kubeadm.Pools(autoscaler), err
}

// checkHost makes sure that the host to reset is the Node's own.
func (r *removal) checkHost() {
	h := r.host
	switch {
	case r.drain.Dead:
		r.Warnf(h, "the host is not reset, and keeps its credentials; if it comes back, run `kubeadm reset` on it before its kubelet starts")
	case h.Facts == nil:
		if len(h.Problems) > 0 && plan.ReasonOf(h.Problems[0]) == "Unreachable" {
			h.Problems[0] = plan.Failf("Unreachable", "%w", h.Problems[0]).Thenf("if the host is gone for good, add --unreachable")
		}
	case h.MachineID != h.Node.Status.NodeInfo.MachineID || h.Pin != "" && !slices.Contains(r.Cluster.Pins, h.Pin) || h.KubeletName != "" && h.KubeletName != h.Name:
		h.Refuse("OtherHost", "if the Node's own host is gone, add --unreachable", "the host at %s, %s, is not this Node", h.Address, h.Hostname)
	}
}

func (r *removal) checkControlPlane(ctx context.Context) {
	h, addresses := r.host, []string{r.host.Name}
	if h.Node != nil {
		addresses = internalIPs(h.Node)
		leadsTo, err := kubeadm.Resolve(ctx, r.Peer.conn, r.Cluster.EndpointHost())
		h.Problems.Add(err)
		// A dead host's address may have gone to its successor.
		if len(leadsTo) > 0 && !r.drain.Dead && !slices.ContainsFunc(leadsTo, func(address string) bool { return !hasAddress(h.Node, address) }) {
			h.Refuse("FixedEndpoint", "have the endpoint lead to the other control planes first", "the cluster's endpoint %s leads only to it", r.Cluster.Endpoint)
		}
	}
	switch {
	case r.Balancer != nil && len(r.Balancer.Problems) > 0:
		h.Refuse("BalancerUnknown", "mend that, then "+plan.RunAgain, "the load balancer %s cannot be told: %v", r.Balancer, r.Balancer.Problems)
	case r.balanced() && len(r.Balancer.Balancer.Servers) == 1:
		h.Refuse("NotBalanced", "run `kubectl machines cluster apply` first", "the load balancer serves no other control plane")
	case r.balanced():
		r.steps = append(r.steps, "leave the load balancer")
	}
	// Another Node may have got its address since.
	if member := r.Members.Find(h.Name, addresses...); member != nil && (member.Name == h.Name || r.NodeNamed(member.Name) == nil) {
		h.Problems.Add(r.Members.CheckRemoval(*member))
		r.member, r.steps = member, append(r.steps, "remove "+member.String()+" from etcd")
	}
}

func (r *removal) balanced() bool {
	return r.Balancer != nil && r.Balancer.Facts != nil && r.Balancer.Balancer.Servers[r.host.Name] != ""
}

func (r *removal) run(ctx context.Context) error {
	h := r.host
	record := func(edit func(*kubeadm.Record)) error {
		return Persist(ctx, func(ctx context.Context) error { return kubeadm.EditRecord(ctx, r.Client, edit) })
	}
	for _, step := range []struct {
		needed bool
		do     func() error
	}{
		{h.Facts != nil, func() error { return h.Hold(ctx) }},
		{h.Node != nil, func() error {
			// A kubelet that an earlier run has stopped confirms nothing.
			r.drain.Dead = r.drain.Dead || !h.Bootstrapped()
			return r.drain.Run(ctx, r.Client, h.Name)
		}},
		{r.balanced(), func() error { return r.rebalance(ctx, func(servers map[string]string) { delete(servers, h.Name) }) }},
		{r.member != nil, func() error { return r.leaveEtcd(ctx, *r.member) }},
		{h.Facts != nil, func() error { return h.Change(ctx, kubeadm.Reset(r.Cluster, h.Facts)) }},
		{true, func() error { return record(func(record *kubeadm.Record) { record.NoteRemoval(h.Name) }) }},
		{h.Node != nil, func() error { return r.deleteNode(ctx, h.Node) }},
		{true, func() error { return record(func(record *kubeadm.Record) { delete(record.Hosts, h.Name) }) }},
	} {
		if step.needed {
			if err := step.do(); err != nil {
				return err
			}
		}
	}
	return nil
}
