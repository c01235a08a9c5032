package ops

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// observeCreate checks the add-ons as far as that goes with no cluster, and has the first control plane look around.
func observeCreate(ctx context.Context, session *cluster.Session, spec cluster.Spec, seen applyState) applyState {
	rules, addonsErr := addons.Preflight(ctx, seen.addonsRequest)
	seen.addonsErr = addonsErr
	seen.State = seen.WithCloud(spec, rules, spec.File.Addons.CCM != nil)
	wanted := newCluster(spec, seen.State)
	first := firstControlPlane(seen.State)
	seen.wayToAPIErr = session.CheckWayToAPI(ctx, first)
	if first.State == cluster.Fresh && !wanted.IsNodeLocal() {
		seen.endpointAnswers = session.FindsAPIServerAt(ctx, first, wanted.Endpoint)
	}
	return seen
}

// firstControlPlane returns the host to initialize: the one where that has begun, or else the file's first.
func firstControlPlane(state cluster.State) *cluster.Host {
	begun := state.Hosts.Where(func(h *cluster.Host) bool { return h.State == cluster.HalfInitialized })
	return slices.Concat(begun, state.Hosts.ControlPlanes())[0]
}

// newCluster returns the spec's cluster with the defaults that depend on the hosts.
func newCluster(spec cluster.Spec, state cluster.State) kubeadm.Cluster {
	wanted := spec.Cluster
	wanted.CertSANs = certSANs(spec, state)
	if wanted.Endpoint != "" {
		return wanted
	}
	controlPlanes := state.Hosts.ControlPlanes()
	if state.Balancer == nil && len(controlPlanes) > 1 {
		wanted.Endpoint = clusterfile.NodeLocalEndpoint
		return wanted
	}
	front := cmp.Or(state.Balancer, controlPlanes[0])
	wanted.Endpoint = net.JoinHostPort(kubeadm.FirstIP(front.IP), kubeadm.APIPort)
	return wanted
}

// certSANs returns the file's names, and the addresses that this computer uses, so that its kubeconfig can use them too.
func certSANs(spec cluster.Spec, state cluster.State) []string {
	names := slices.Clone(spec.Cluster.CertSANs)
	for _, h := range state.Hosts.Where(servesAPI) {
		if name := dialledName(spec, h); name != "" {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// dialledName returns the name or address by which this computer would reach the API on a host, if there is one.
func dialledName(spec cluster.Spec, h *cluster.Host) string {
	dialled := strings.ToLower(h.Facts.DialledAddress)
	// The firewall of our own servers admits the API's clients only where there is no load balancer.
	isClosed := spec.OwnsServers() && (!spec.Cluster.IsNodeLocal() || !spec.File.Hetzner.HasPublicAPI())
	if isClosed || !clusterfile.IsHost(dialled) {
		return ""
	}
	return dialled
}

func servesAPI(h *cluster.Host) bool {
	return h.Spec.IsControlPlane() || h.Spec.Is(clusterfile.LoadBalancer)
}

// planCreate plans a new cluster. Any doubt stops all of it, since an endpoint and a CA are for good.
func (a *apply) planCreate() {
	a.wanted = newCluster(a.spec, a.state)
	first := firstControlPlane(a.state)
	a.serving = endpoint.Backends{first.Backend()}
	a.checker().CheckHosts()
	a.checkSettings()
	a.findings.AddProblem(first, a.seen.wayToAPIErr)
	a.checkNewEndpoint(first)
	gate := a.planGate()
	a.planPreparation(gate...)

	// kubeadm init already talks through the endpoint. Only the list for the Nodes' own HAProxies needs the API, and comes later.
	var balanced *plan.Task
	if !a.wanted.IsNodeLocal() {
		balanced = a.endpoint().PlanAdd(a.serving, append(slices.Clone(gate), a.lastTask[a.state.Balancer])...)
	}
	a.plan.Add("Balance", balanced)
	detail := fmt.Sprintf("Kubernetes %s with the endpoint %s, %s", a.wanted.Version, a.wanted.Endpoint, describeRole(first))
	initialize := func(ctx context.Context) error { return a.initialize(ctx, first) }
	initialized := hostTask(first, plan.Init, detail, initialize, append(gate, a.lastTask[first], balanced)...)
	a.lastTask[first] = initialized
	a.plan.Add("Initialize", initialized)

	a.planRecord(initialized)
	if a.wanted.IsNodeLocal() {
		a.plan.Add("Balance", a.endpoint().PlanAdd(a.serving, initialized))
	}
	others := a.state.Hosts.Where(func(h *cluster.Host) bool { return h != first })
	a.planJoins(others, first, initialized)
	a.planWorkloads(initialized)
	a.planSchedule()
}

// checkNewEndpoint refuses an endpoint that leads to another cluster, or that the other control planes could not share.
func (a *apply) checkNewEndpoint(first *cluster.Host) {
	const next = "add its control planes to the file; if it is gone for good, run `kubectl machines cluster reset` first"
	controlPlanes := a.state.Hosts.ControlPlanes()
	backends, _ := a.endpoint().Backends()
	for _, backend := range backends {
		if a.state.Balancer != nil && !controlPlanes.Any(func(h *cluster.Host) bool { return h.NodeName == backend.Name }) {
			a.findings.AddProblem(a.state.Balancer,
				plan.Failf(reason.EndpointTaken, "it serves a cluster with the control plane %s, which is not in the file", backend.Name).Thenf(next))
		}
	}
	if a.seen.endpointAnswers {
		a.findings.AddProblem(first, plan.Failf(reason.EndpointTaken, "a cluster already answers at %s", a.wanted.Endpoint).Thenf(next))
	}
	a.findings.AddProblem(first, a.checkEndpointIsShared())
}

// checkEndpointIsShared refuses an endpoint that only one of several control planes could serve.
func (d draft) checkEndpointIsShared() error {
	controlPlanes := d.state.Hosts.ControlPlanes()
	owns := func(h *cluster.Host) bool { return h.Facts.Owns(d.wanted.EndpointHost()) }
	if d.wanted.IsNodeLocal() || len(controlPlanes) == 1 || !controlPlanes.Any(owns) {
		return nil
	}
	return plan.Failf(reason.FixedEndpoint, "the endpoint %s is one control plane's own address", d.wanted.EndpointHost()).
		Thenf("set `balancer: node-local`, add a host with the role load-balancer, or use a DNS name")
}

// planGate adds the results of the checks, and returns the failures that stop a new cluster.
// That is all of them, but for a worker that is merely unreachable.
func (a *apply) planGate() (gate []*plan.Task) {
	for _, h := range a.planChecks() {
		if servesAPI(h) || plan.ReasonOf(a.findings.ProblemsOf(h)) != reason.Unreachable {
			gate = append(gate, a.lastTask[h])
		}
	}
	if a.seen.addonsErr != nil {
		refusal := &plan.Task{Step: plan.Step{Target: a.addonsTarget(), Action: plan.Verify}, Problem: a.seen.addonsErr}
		a.plan.Add("Check the add-ons", refusal)
		gate = append(gate, refusal)
	}
	return gate
}

// initialize runs kubeadm init, and connects the session to the new API.
func (a *apply) initialize(ctx context.Context, first *cluster.Host) error {
	// Another run must not start a second cluster on one of the others.
	for _, h := range a.state.Hosts.ControlPlanes() {
		if err := a.session.On(h).Lock(ctx); err != nil {
			return fmt.Errorf("%s: %w", h, err)
		}
	}
	if err := a.shareFiles(first)(ctx); err != nil {
		return err
	}
	if err := a.session.On(first).RunLocked(ctx, kubeadm.Init(a.wanted, a.registration(first))); err != nil {
		return err
	}
	if err := a.session.Reconnect(ctx, a.spec, cluster.Hosts{first}); err != nil {
		return err
	}
	made, err := a.initializedCluster(ctx)
	if err != nil {
		return err
	}
	return a.session.On(first).RunLocked(ctx, kubeadm.MarkInitialized(made))
}

// initializedCluster returns the wanted cluster with its CA and its config, which a new cluster has only after its init.
func (a *apply) initializedCluster(ctx context.Context) (kubeadm.Cluster, error) {
	whole := a.wanted
	if len(whole.CAHashes) > 0 {
		return whole, nil
	}
	err := kube.RetryTransient(ctx, func(ctx context.Context) error {
		made, err := kubeadm.ReadClusterInfo(ctx, a.session.API())
		whole.CAHashes = made.CAHashes
		whole.Config = made.Config
		return err
	})
	return whole, err
}
