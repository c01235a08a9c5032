package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// planPreparation adds the stages that clear what is left of earlier attempts, and set the hosts up.
func (a *apply) planPreparation(needs ...*plan.Task) {
	var clearings, preparations []*plan.Task
	for _, h := range a.state.Hosts {
		if !a.findings.Clear(h) {
			continue
		}
		clearing := a.clearing(h).task(h, plan.Reset, needs...)
		preparation := a.preparation(h).task(h, plan.Prepare, append(slices.Clone(needs), clearing)...)
		a.lastTask[h] = cmp.Or(preparation, clearing)
		clearings = append(clearings, clearing)
		preparations = append(preparations, preparation)
	}
	// etcd takes one change of its members at a time.
	a.plan.AddOneByOne("Clear what is left", clearings...)
	a.plan.Add("Prepare", preparations...)
}

// clearing removes what an earlier life of a joining host has left: on it, in etcd and in the API.
func (a *apply) clearing(h *cluster.Host) *sequence {
	s := &sequence{}
	if !h.NeedsJoin() || h.State == cluster.HalfInitialized {
		return s
	}
	s.add(a.session.On(h).Lock)
	if h.Member != nil {
		s.add(a.removeFromEtcd(*h.Member), "remove its old member of etcd")
	}
	if h.State == cluster.SetAside {
		return s // It keeps its pods and its Node.
	}
	if h.State != cluster.Fresh {
		s.add(a.run(h, kubeadm.Reset(a.wanted, h.Facts)), "run kubeadm reset")
	}
	if h.Node != nil {
		s.add(func(ctx context.Context) error { return node.Delete(ctx, a.session.API(), h.Node) }, "delete its old Node")
	}
	return s
}

// preparation sets up a host that has yet to join. One that has joined gets only repairs, images and its own HAProxy.
func (a *apply) preparation(h *cluster.Host) *sequence {
	s := &sequence{}
	if !h.Spec.IsNode() {
		a.addOnlyProxy(s, h)
		return s
	}
	a.addAdminKeys(s, h)
	a.addRepairs(s, h)
	if h.NeedsJoin() {
		a.addSetupWithSettings(s, h)
	} else if a.state.WaitsInVain(h.Node) {
		a.addCloudProviderRepair(s, h)
	}
	if a.wanted.IsNodeLocal() && (h.NeedsJoin() || !h.RunsLocalBalancer()) {
		s.add(a.run(h, endpoint.InstallLocal(a.wanted, a.serving)), "start its own HAProxy")
	}
	a.addImports(s, h)
	return s
}

// addOnlyProxy lets a load balancer host fetch HAProxy through the proxy.
func (a *apply) addOnlyProxy(s *sequence, h *cluster.Host) {
	egress, _ := a.egressOf(h) // checkSettings reports that.
	if a.spec.Settings != nil && !egress.Equal(h.Facts.Egress) {
		s.add(a.run(h, egress.SetOnlyProxy()), "set its proxy")
	}
}

// addSetupWithSettings sets the proxy first, since the packages come through it.
func (a *apply) addSetupWithSettings(s *sequence, h *cluster.Host) {
	egress, _ := a.egressOf(h) // checkSettings reports that.
	differs := !egress.Equal(h.Facts.Egress)
	if differs {
		s.add(a.run(h, egress.SetProxy()))
	}
	a.addSetup(s, h)
	if differs {
		s.add(a.run(h, a.wanted.Software().SetEgress(egress, h.Facts.Egress)), "set its proxy and registries")
	}
	if config := a.kubeletOf(h); !config.IsZero() {
		s.add(a.run(h, kubeadm.PrepareKubelet(config)), "write the kubelet's settings")
	}
}

func (a *apply) addSetup(s *sequence, h *cluster.Host) {
	software := a.wanted.Software()
	missing := h.Facts.MissingSetup
	if !h.Facts.HasPackages(software) {
		missing = append([]string{"install the packages of " + software.Version}, missing...)
	}
	if len(missing) == 0 {
		return
	}
	// On this computer, cloud-init may be what runs us, and cannot be waited for.
	s.add(a.run(h, software.Prepare(!h.Spec.Local)), missing...)
}

// addCloudProviderRepair lets a Node take pods that waits for a cloud controller in vain.
// The taint goes last, since it is how a rerun finds the Node.
func (a *apply) addCloudProviderRepair(s *sequence, h *cluster.Host) {
	s.add(a.run(h, kubeadm.DropCloudProvider()),
		"repair its Node, which waits for a cloud controller that the cluster does not have, and restart the kubelet")
	s.add(func(ctx context.Context) error {
		return node.RemoveTaint(ctx, a.session.API(), h.NodeName, addressing.UninitializedTaint)
	})
}
