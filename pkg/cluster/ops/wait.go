package ops

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// lacksPodNetwork reports whether the user has yet to bring a CNI, so that there is nothing to wait for.
func lacksPodNetwork(spec cluster.Spec, state cluster.State) bool {
	hasCNI := func(h *cluster.Host) bool { return h.Facts.HasCNI() }
	return spec.File.Network.CNI == clusterfile.NoCNI && !state.Hosts.Any(hasCNI)
}

// planWaits waits until the Nodes take pods, and DNS runs. It returns the wait for DNS, or nil if there is none.
func (a *apply) planWaits(initialized *plan.Task) (dns *plan.Task) {
	if lacksPodNetwork(a.spec, a.state) {
		a.findings.Warnf("with network.cni set to none, the Nodes and DNS are ready only once you have installed a pod network")
		return nil
	}
	startsAnew := a.state.Phase.IsNew() || a.spec.Restores && a.seen.dns.found || len(a.dnsReplaced) > 0
	if startsAnew || a.seen.dns.fault != nil {
		dns = a.dnsWait(append(plan.NonNil(initialized), a.dnsReplaced...)...)
	}
	a.plan.Add("Wait", append(a.nodeWaits(initialized), dns)...)
	return dns
}

// dnsWait returns the task of waiting until every pod of CoreDNS is ready.
func (d draft) dnsWait(needs ...*plan.Task) *plan.Task {
	return &plan.Task{
		Step:  plan.Step{Target: kube.TargetOf(coreDNS()), Action: plan.Wait},
		Needs: plan.NonNil(needs...),
		Do:    func(ctx context.Context) error { return bundle.Await(ctx, d.session.API(), coreDNS()) },
	}
}

// planDNSReturn waits for DNS after turns that have moved or replaced its pods. If it did not work before them, it fails no run.
func (d draft) planDNSReturn(before dnsState, turns []*plan.Task) {
	if len(turns) > 0 && before.found && before.fault == nil {
		d.plan.Add("Wait", d.dnsWait(turns...))
	}
}

// planWaitsOfAdd is planWaits with no file to say whether there should be a pod network.
func (a *apply) planWaitsOfAdd() {
	isReady := func(n *corev1.Node) bool { return node.NotReady(n) == "" }
	if a.state.Addressing.CNI == "" && !slices.ContainsFunc(a.state.Nodes, isReady) {
		a.findings.Warnf("no Node is ready, as when there is no pod network yet, so the new ones are not waited for")
		return
	}
	a.plan.Add("Wait", a.nodeWaits(nil)...)
}

// nodeWaits returns a task for each host that is about to join, or has joined and takes no pods.
func (a *apply) nodeWaits(initialized *plan.Task) (tasks []*plan.Task) {
	rules := a.state.Addressing
	controllerComesLater := a.state.ExternalCloud && rules.Controller == nil && rules.Unknown == nil
	for _, h := range a.state.Hosts.Where(a.findings.Clear) {
		lacking := node.TakesNoPods
		if controllerComesLater || rules.Ignores(h.NodeName) {
			lacking = node.LacksNetwork
		}
		if stopped := a.staysStopped(h); stopped != nil {
			tasks = append(tasks, &plan.Task{Step: plan.Step{Target: node.Target(h.NodeName), Action: plan.Wait}, Problem: stopped})
			continue
		}
		// What restored objects say of their health is old.
		unsettled := h.State == cluster.Joined && (a.spec.Restores || lacking(h.Node) != "" || a.seen.networkPodTrouble[h.NodeName] != "")
		if !h.NeedsJoin() && !unsettled {
			continue
		}
		if controllerComesLater {
			a.findings.Warnf("the cluster has no cloud controller, so new Nodes take pods only once you have installed one")
		}
		tasks = append(tasks, &plan.Task{
			Step:  plan.Step{Target: node.Target(h.NodeName), Action: plan.Wait},
			Needs: plan.NonNil(initialized, a.lastTask[h]),
			Do:    func(ctx context.Context) error { return awaitPods(ctx, a.session.API(), h.NodeName, lacking) },
		})
	}
	return tasks
}

// staysStopped returns an error for a joined host whose kubelet or containerd is stopped, and on which the plan does nothing.
// Someone may have stopped it for a reason, so an apply does not start it.
func (a *apply) staysStopped(h *cluster.Host) error {
	stopped := h.CheckServices()
	if stopped == nil || h.State != cluster.Joined || a.spec.Restores {
		return nil
	}
	for task := range a.plan.Tasks() {
		if task.Target == h.Target() && task.HasWork() {
			return nil
		}
	}
	return stopped
}

// awaitPods waits until a Node's network pods run, and it lacks nothing else.
func awaitPods(ctx context.Context, client *kube.Client, name string, lacking func(*corev1.Node) string) error {
	return node.Await(ctx, client, name, func(n *corev1.Node) string {
		return cmp.Or(node.NetworkPodTrouble(ctx, client, name), lacking(n))
	})
}
