package ops

import (
	"cmp"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Reset plans to take the cluster off the spec's hosts. Control planes go late, since they tell whose the others are.
func Reset(session *cluster.Session, spec cluster.Spec, state cluster.State) *plan.Plan {
	d := newDraft(session, spec, state)
	var failed, gate []*plan.Task
	for _, h := range state.Hosts {
		if d.mayBeAnothersWorker(h) {
			d.findings.AddProblem(h, h.OtherCluster())
		}
		task := d.failedTask(h, plan.Reset)
		failed = append(failed, task)
		// Without a control plane that answers, nobody can tell what the other hosts are still needed for.
		if task != nil && h.Spec.IsControlPlane() && state.Phase == cluster.PhaseUnknown {
			gate = append(gate, task)
		}
	}
	var workers, controlPlanes []*plan.Task
	for _, h := range state.Hosts.Where(d.findings.Clear) {
		switch {
		case h.Spec.IsControlPlane():
			controlPlanes = append(controlPlanes, d.resetTask(h, gate))
		case !h.Spec.IsNode() && !h.Facts.Egress.IsZero():
			workers = append(workers, hostTask(h, plan.Reset, "remove its proxy", d.run(h, host.Egress{}.SetOnlyProxy()), gate...))
		case h.State != cluster.Balancing:
			workers = append(workers, d.resetTask(h, gate))
		}
	}
	d.plan.Add("Check", failed...)
	d.plan.Add("Reset workers", workers...)
	d.plan.Add("Reset control planes", controlPlanes...)
	d.plan.Add("Reset the load balancer", d.endpoint().PlanTeardown(gate...))

	d.warnOfUnlistedNodes("not in the file, and not reset: %s")
	if spec.OwnsServers() {
		d.findings.Warnf("the servers stay, and you go on paying for them; `kubectl machines cluster destroy` deletes them")
	}
	if wanted := spec.File.Addons; wanted.CCM != nil || wanted.CSI != nil || wanted.Autoscaler != nil {
		d.findings.Warnf("the cluster's Hetzner volumes, load balancers and pool servers stay, and you go on paying for them")
	}
	return d.finish()
}

// mayBeAnothersWorker is for a worker that has outlived its control planes, as one that was off during their reset.
// With their CA gone, our marker and the endpoint both have to say that it is ours, since many clusters share a name.
func (d draft) mayBeAnothersWorker(h *cluster.Host) bool {
	outlived := d.state.Phase == cluster.ControlPlaneLost && slices.Contains(d.state.Cluster.CAHashes, h.Facts.CAHash)
	if !outlived || h.State == cluster.HalfReset {
		return false
	}
	hasOurMarker := h.Facts.Marker.Cluster == d.state.Cluster.Name
	controlPlanesAreFree := !d.state.Hosts.ControlPlanes().Any(func(h *cluster.Host) bool { return h.State == cluster.Foreign })
	return !hasOurMarker || !controlPlanesAreFree || !cluster.UsesOwnEndpoint(d.spec, d.state.Hosts, h)
}

func (d draft) resetTask(h *cluster.Host, needs []*plan.Task) *plan.Task {
	if !h.Spec.IsNode() {
		return hostTask(h, plan.Reset, "", nil)
	}
	if h.State == cluster.Fresh && h.Facts.Marker.Cluster == "" {
		return cmp.Or(d.unsetting(h).task(h, plan.Reset, needs...), hostTask(h, plan.Reset, "", nil))
	}
	detail := "stop and delete its pods and credentials"
	if h.Spec.IsControlPlane() {
		detail += ", and all of etcd's data"
	}
	return hostTask(h, plan.Reset, detail, d.reset(h), needs...)
}

// reset returns the work of taking the cluster off a host for good.
func (d draft) reset(h *cluster.Host) work {
	s := d.unsetting(h)
	s.add(d.run(h, kubeadm.Reset(d.wanted, h.Facts)))
	return s.run
}

// unsetting removes what a host gets before its join, which includes logins.
func (d draft) unsetting(h *cluster.Host) *sequence {
	s := &sequence{}
	if h.Facts.LocalHAProxy.Config != "" {
		s.add(d.run(h, endpoint.RemoveLocal()), "remove its own HAProxy")
	}
	if !h.Facts.Egress.IsZero() {
		s.add(d.run(h, d.wanted.Software().SetEgress(host.Egress{}, h.Facts.Egress)), "remove its proxy and registries")
	}
	return s
}
