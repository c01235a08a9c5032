package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Reset plans to take the cluster off the file's hosts. Control planes go late, since they tell whose the others are.
func (c *Cluster) Reset() *plan.Plan {
	var refusals, workers, controlPlanes, balancer []*plan.Task
	for _, h := range c.Hosts {
		if c.isLeftOver(h) {
			h.State, h.Problems = node.HalfReset, nil
		}
		reset := h.Task(plan.Reset, "", nil)
		if h.IsNode() && h.Facts != nil && (h.State != node.Fresh || h.Mark.Cluster != "") {
			reset.Detail, reset.Do = "stop and delete its pods and credentials", func(ctx context.Context) error { return h.Change(ctx, kubeadm.Reset(c.Cluster, h.Facts)) }
		}
		switch {
		case len(h.Problems) > 0:
			refusals = append(refusals, h.Refusal(plan.Reset))
			continue
		case h.Is(clusterfile.ControlPlane):
			reset.Detail += ", and all of etcd's data"
			controlPlanes = append(controlPlanes, reset)
		case h.IsNode() || h.Balancer.Cluster == "":
			workers = append(workers, reset)
		}
		if h == c.Balancer && h.Balancer.Cluster != "" {
			balancer = append(balancer, h.Task(plan.Reset, "remove the cluster from HAProxy", func(ctx context.Context) error { return h.Change(ctx, kubeadm.Balance(c.Cluster, nil)) }))
		}
	}
	c.Describe()
	if unlisted := c.unlisted(); len(unlisted) > 0 {
		c.Plan.Warn("not in the file, and not reset: " + plan.Listed(unlisted, ", "))
	}
	if c.File.Addons.CCM != nil || c.File.Addons.CSI != nil || c.File.Addons.Autoscaler != nil {
		c.Plan.Warn("the cluster's Hetzner volumes, load balancers and pool servers stay, and go on costing")
	}
	c.Plan.Add("Check", refusals...)
	c.Plan.Add("Reset workers", workers...)
	c.Plan.Add("Reset control planes", controlPlanes...)
	c.Plan.Add("Reset the load balancer", balancer...)
	return &c.Plan
}

// isLeftOver is true of a worker that was off when its control planes were reset. With their CA gone,
// our mark and the endpoint have to tell, since many clusters share a name.
func (c *Cluster) isLeftOver(h *node.Host) bool {
	if h.State != node.Foreign || h.IsControlPlane() || slices.ContainsFunc(c.controlPlanes(), func(h *node.Host) bool { return h.State != node.Fresh }) {
		return false
	}
	endpoint, _ := c.defaultEndpoint()
	return h.Mark.Cluster == c.Cluster.Name && h.Endpoint == cmp.Or(c.File.Endpoint, endpoint)
}
