package ops

import (
	"context"
	"net"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// wantedEndpoint returns that of a running cluster after an apply. A load balancer host counts as stated only where the user has asked for a move.
func wantedEndpoint(spec cluster.Spec, state cluster.State) string {
	hasUnusedBalancer := state.Balancer != nil && state.Balancer.Reached && (state.EndpointIsOneControlPlane() || state.Cluster.IsNodeLocal())
	switch {
	case spec.Cluster.Endpoint != "":
		return spec.Cluster.Endpoint
	case spec.ChangesEndpoint && hasUnusedBalancer:
		return net.JoinHostPort(kubeadm.FirstIP(state.Balancer.IP), kubeadm.APIPort)
	default:
		return state.Cluster.Endpoint
	}
}

func describeEndpoint(hostAndPort string) string {
	if hostAndPort == clusterfile.NodeLocalEndpoint {
		return string(clusterfile.NodeLocal)
	}
	return hostAndPort
}

// moves reports whether the cluster gets another endpoint.
func (a *apply) moves() bool {
	return a.state.Phase == cluster.Running && a.wanted.Endpoint != a.state.Cluster.Endpoint
}

// checkMove refuses a move that would cut a Node off. All Nodes share kube-proxy's config, so it moves on all of them.
func (a *apply) checkMove() error {
	if !a.moves() {
		return nil
	}
	const next = "fix those hosts, add them to the file, or remove their Nodes; scale the autoscaler's pools to zero meanwhile"
	needed := func(n *corev1.Node) bool { return node.IsControlPlane(n) || a.wanted.IsNodeLocal() }
	var problems plan.Problems
	problems.Add(a.checkEndpointIsShared())
	problems.Add(a.endpoint().Err())
	if missing := a.state.NodesOutOfReach(a.joined(), needed); len(missing) > 0 {
		problems.Add(plan.Failf(reason.FixedEndpoint, "the endpoint cannot change without %s", plan.Listed(missing, ", ")).Thenf(next))
		for _, h := range a.state.Hosts.Where(func(h *cluster.Host) bool { return !h.NeedsJoin() && !a.findings.Clear(h) }) {
			cause := combined(a.findings.ProblemsOf(h))
			problems.Add(plan.Failf(plan.ReasonOf(cause), "%s: %w", h, cause).Thenf("%s", plan.NextOf(cause)))
		}
	}
	if left := a.state.NodesOutOfReach(a.joined(), func(*corev1.Node) bool { return true }); len(left) > 0 {
		a.findings.Warnf("keep %s alive until these Nodes have been moved by a later apply, or replaced: %s", a.state.Cluster.Endpoint, plan.Listed(left, ", "))
	}
	a.findings.Warnf("afterwards, run `kubectl machines cluster kubeconfig --merge` to have kubectl use the new endpoint")
	return problems.Err()
}

// planMove takes the cluster to the wanted endpoint, and any host that an earlier move has missed. The old endpoint works throughout.
// It returns the task after which hosts can join, or nil.
func (a *apply) planMove(needs ...*plan.Task) (stored *plan.Task) {
	if a.spec.File == nil {
		return nil
	}
	needs = plan.NonNil(needs...)
	if a.moves() {
		needs = append(needs, a.planNewName(needs)...)
		needs = append(needs, a.planTries(needs)...)
	}
	needs = append(needs, a.planRepoints(needs)...)
	if a.moves() {
		stored = a.storeEndpointTask(needs)
		a.plan.Add("Store the endpoint", stored)
	}
	a.planLeftBalancers(append(needs, stored))
	return stored
}

// planNewName has every API server answer to both endpoints.
func (a *apply) planNewName(needs []*plan.Task) (tasks []*plan.Task) {
	name := a.wanted.EndpointHost()
	for _, h := range a.joined().ControlPlanes() {
		if h.Facts.ControlPlane.Serves(name) {
			continue
		}
		both := a.wanted
		both.CertSANs = append(h.Facts.ExtraSANs(), name)
		serve := a.run(h, kubeadm.ServeNames(both, h.NodeName, h.Facts))
		tasks = append(tasks, hostTask(h, plan.Update, "add "+name+" to its API server's certificate, with no restart", serve, needs...))
	}
	a.plan.Add("Serve the new endpoint", tasks...)
	return tasks
}

// planTries proves the new way from every host, before any host depends on it.
func (a *apply) planTries(needs []*plan.Task) (tasks []*plan.Task) {
	for _, h := range a.joined() {
		try := a.runUnlocked(h, kubeadm.TryEndpoint(a.wanted))
		tasks = append(tasks, hostTask(h, plan.Verify, "that the API answers it at "+a.wanted.Endpoint, try, append(slices.Clone(needs), a.lastTask[h])...))
	}
	a.plan.Add("Try the new endpoint", tasks...)
	return tasks
}

// usesFormerEndpoint is false for a host that someone has given an endpoint by hand.
func (d draft) usesFormerEndpoint(h *cluster.Host) bool {
	present := h.Facts.Endpoint
	return present != d.wanted.Endpoint && (present == d.state.Cluster.Endpoint || slices.Contains(d.state.Record.FormerEndpoints, present))
}

func (a *apply) planRepoints(needs []*plan.Task) (tasks []*plan.Task) {
	for _, h := range a.joined().Where(a.usesFormerEndpoint) {
		detail := "use " + a.wanted.Endpoint + " in place of " + h.Facts.Endpoint
		if !h.Spec.IsControlPlane() {
			detail += ", restart the kubelet"
		}
		repoint := a.run(h, kubeadm.Repoint(a.wanted, h.Facts.Endpoint, h.Facts))
		a.lastTask[h] = hostTask(h, plan.Update, detail, repoint, append(slices.Clone(needs), a.lastTask[h])...)
		tasks = append(tasks, a.lastTask[h])
	}
	a.plan.Add("Move the hosts", tasks...)
	return tasks
}

// storeEndpointTask keeps the old name in the certificates of later control planes, for the clients that still use it.
func (a *apply) storeEndpointTask(needs []*plan.Task) *plan.Task {
	moved := a.wanted
	moved.CertSANs = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(moved.CertSANs), a.state.Cluster.EndpointHost()))))
	store := func(ctx context.Context) error { return kubeadm.StoreIdentity(ctx, a.session.API(), moved) }
	return configMapTask("kubeadm-config", "the endpoint "+a.wanted.Endpoint+", also for joins and for kube-proxy, which restarts", store, needs...)
}

// planLeftBalancers waits until kube-proxy has moved, and then removes the Nodes' own HAProxies if nothing uses them any more.
func (a *apply) planLeftBalancers(needs []*plan.Task) {
	unused := a.joined().Where(func(h *cluster.Host) bool { return !a.wanted.IsNodeLocal() && h.Facts.LocalHAProxy.Config != "" })
	if !a.moves() && len(unused) == 0 {
		return
	}
	moved := &plan.Task{
		Step:  plan.Step{Target: plan.Target{Group: "apps", Kind: "DaemonSet", Namespace: metav1.NamespaceSystem, Name: "kube-proxy"}, Action: plan.Wait},
		Needs: plan.NonNil(needs...),
		Do:    a.awaitKubeProxy,
	}
	a.plan.Add("Wait for kube-proxy", moved)
	var removals []*plan.Task
	for _, h := range unused {
		removals = append(removals, hostTask(h, plan.Update, "remove its own HAProxy", a.run(h, endpoint.RemoveLocal()), moved))
	}
	a.plan.Add("Remove the Nodes' HAProxies", removals...)
}

// awaitKubeProxy returns at once in a cluster that does without it.
func (a *apply) awaitKubeProxy(ctx context.Context) error {
	live, err := a.session.API().Objects(appsv1.SchemeGroupVersion.WithKind("DaemonSet")).Find(ctx, metav1.NamespaceSystem, "kube-proxy")
	if live == nil {
		return err
	}
	return bundle.Await(ctx, a.session.API(), live)
}
