package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func coreDNS() *kube.Object {
	deployment := &kube.Object{}
	deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	deployment.SetNamespace(metav1.NamespaceSystem)
	deployment.SetName("coredns")
	return deployment
}

// checkDNS has nothing to say of a cluster that does without CoreDNS.
func (c *Cluster) checkDNS(ctx context.Context) error {
	live, err := c.Client.Objects(coreDNS().GroupVersionKind()).Find(ctx, metav1.NamespaceSystem, coreDNS().GetName())
	if live == nil {
		return err
	}
	return bundle.Fault(ctx, c.Client, live, "scale it up again")
}

// lacksPodNetwork is true where the user has yet to bring a CNI, so that there is nothing to wait for.
func (c *Cluster) lacksPodNetwork() bool {
	hasCNI := func(h *node.Host) bool { return h.Facts != nil && h.HasCNI() }
	return c.File.Network.CNI == clusterfile.NoCNI && !slices.ContainsFunc(c.Hosts, hasCNI)
}

// planWaits returns the wait for DNS, if there is one.
func (c *Cluster) planWaits(ctx context.Context, steps node.Steps, needs ...*plan.Task) (dns *plan.Task) {
	if c.lacksPodNetwork() {
		c.Plan.Warn("with cni: none, the Nodes and DNS are ready only once you have installed a pod network")
		return nil
	}
	if c.IsNew() || c.checkDNS(ctx) != nil {
		dns = &plan.Task{
			Step: plan.Step{Target: bundle.TargetOf(coreDNS()), Action: plan.Wait}, Needs: node.Present(needs...),
			Do: func(ctx context.Context) error { return bundle.Await(ctx, c.Client, coreDNS()) },
		}
	}
	c.Plan.Add("Wait", node.Present(append(c.Waits(steps, needs...), dns)...)...)
	return dns
}
