package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// RebootOptions are the arguments and flags of a reboot.
type RebootOptions struct {
	// Hosts are names or addresses. With none, every Node of the file is meant.
	Hosts      []string
	IfRequired bool
	Drain      node.Drain
	// MaxUnavailable is how many workers may be out of service at once.
	MaxUnavailable int
}

// Reboot plans to reboot hosts in turn, or to finish with those that an earlier run has left.
func Reboot(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, options RebootOptions) (*plan.Plan, error) {
	state, err := waitForReboots(ctx, session, spec, state)
	if err := cmp.Or(err, state.Err, state.EtcdErr); err != nil {
		return nil, err
	}
	seen := rebootState{State: state, drains: map[string]node.DrainForecast{}, askErrs: map[*cluster.Host]error{}}
	seen.targets = state.Hosts.Where(func(h *cluster.Host) bool { return isPending(state, h) })
	if len(seen.targets) == 0 {
		err = seen.choose(ctx, session, options)
	}
	if err != nil {
		return nil, err
	}
	for _, h := range seen.targets.Where(hasNode) {
		if len(state.Nodes) > 1 && !seen.hasRebooted(h) {
			seen.drains[h.NodeName] = options.Drain.Forecast(ctx, session.API(), h.NodeName)
		}
	}
	seen.dns = observeDNS(ctx, session.API())
	return planReboot(session, spec, seen, options), nil
}

// rebootState is what a reboot has seen, beyond the hosts and Nodes.
type rebootState struct {
	cluster.State
	targets cluster.Hosts
	// askErrs say why a host could not tell whether it needs a reboot.
	askErrs map[*cluster.Host]error
	drains  map[string]node.DrainForecast
	dns     dnsState
}

// isPending reports whether an earlier run has yet to finish with a host. One that is down cannot say its name, so its address has to tell.
func isPending(state cluster.State, h *cluster.Host) bool {
	return slices.ContainsFunc(pendingReboots(state), func(name string) bool {
		return name == h.NodeName || !h.Reached && state.Record.Hosts[name].Address == h.Spec.Route.Address
	})
}

func pendingReboots(state cluster.State) []string {
	isGone := func(name string) bool { return state.Nodes.Named(name) == nil }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(state.Record.Rebooting)), isGone)
}

func checkRebootEnded(state cluster.State) error {
	pending := pendingReboots(state)
	if len(pending) == 0 {
		return nil
	}
	return plan.Failf(reason.RebootUnfinished, "a reboot has yet to finish with %s", plan.Listed(pending, ", ")).Thenf("run `kubectl machines cluster reboot`")
}

// waitForReboots looks again if a rerun has come while a host is still starting.
func waitForReboots(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (cluster.State, error) {
	down := state.Hosts.Where(func(h *cluster.Host) bool { return !h.Reached && isPending(state, h) })
	if len(down) == 0 {
		return state, nil
	}
	session.Note("Waiting for " + plan.Listed(down.Names(), ", ") + ", which an earlier run may have rebooted.")
	bounded, cancel := context.WithTimeout(ctx, min(session.Timeout, 5*time.Minute))
	defer cancel()
	for _, h := range down {
		_, _ = session.Dialer.Await(bounded, h.Spec.Route) // Its facts have the error.
	}
	_, state, err := cluster.ObserveFile(ctx, session, spec)
	return state, err
}

// choose finds the targets of a new run.
func (s *rebootState) choose(ctx context.Context, session *cluster.Session, options RebootOptions) error {
	nodes := s.Hosts.Where(func(h *cluster.Host) bool { return h.Spec.IsNode() })
	for _, name := range options.Hosts {
		if !nodes.Any(func(h *cluster.Host) bool { return h.IsCalled(name) }) {
			return plan.Failf(reason.NotFound, "%s is no Node of the file", name).Thenf("give one of %s", plan.Listed(nodes.Names(), ", "))
		}
	}
	for _, h := range nodes {
		isMeant := len(options.Hosts) == 0 || slices.ContainsFunc(options.Hosts, h.IsCalled)
		if isMeant && options.IfRequired && h.Reached {
			isMeant, s.askErrs[h] = session.On(h).AsksForReboot(ctx)
		}
		if isMeant || s.askErrs[h] != nil {
			s.targets = append(s.targets, h)
		}
	}
	return nil
}

// oldBootID returns the one that a host has to lose.
func (s rebootState) oldBootID(h *cluster.Host) string {
	return cmp.Or(s.Record.Rebooting[h.NodeName], h.Facts.BootID)
}

func (s rebootState) hasRebooted(h *cluster.Host) bool { return s.oldBootID(h) != h.Facts.BootID }

// reboot is the draft of a reboot.
type reboot struct {
	draft
	seen rebootState
}

func planReboot(session *cluster.Session, spec cluster.Spec, seen rebootState, options RebootOptions) *plan.Plan {
	r := reboot{draft: newDraft(session, spec, seen.State), seen: seen}
	hosts, gate := r.planChecks()
	r.planBalance()
	// Every target is noted first, or a rerun could not tell the hosts that are done.
	noted := r.recordTask("which hosts are to reboot", func(stored *record.Record) {
		for _, h := range hosts {
			stored.Rebooting[h.NodeName] = seen.oldBootID(h)
		}
	}, gate...)
	r.plan.Add("Record", noted)

	each := rolling{action: plan.Reboot, stage: "Reboot", maxUnavailable: options.MaxUnavailable, cordon: node.ForReboot}
	if len(seen.Nodes) > 1 {
		each.drain = &options.Drain
	}
	var turns []turn
	for _, h := range r.inOrder(hosts) {
		turns = append(turns, r.turnOf(h, each.drain != nil))
	}
	taken := r.planRolling(each, turns, plan.NonNil(append(gate, noted)...)...)
	r.planDNSReturn(seen.dns, taken)
	if seen.targets.Any(func(h *cluster.Host) bool { return isPending(seen.State, h) }) {
		r.findings.Warnf("this finishes the reboot that an earlier run has begun; run it once more for any other")
	}
	return r.finish()
}

// planChecks adds a result for each target that cannot reboot. It returns the others, and the failures that stop them all:
// those of control planes, and of hosts that may be down because of an earlier run.
func (r reboot) planChecks() (hosts cluster.Hosts, gate []*plan.Task) {
	var failed []*plan.Task
	for _, h := range r.seen.targets {
		if r.findings.Clear(h) && !hasNode(h) {
			r.findings.AddProblem(h, plan.Failf(reason.NotJoined, "it is %s, and has no Node", h.State).Thenf(runApply))
		}
		r.findings.AddProblem(h, cmp.Or(r.seen.askErrs[h], r.seen.drains[h.NodeName].Err))
		task := r.failedTask(h, plan.Reboot)
		failed = append(failed, task)
		switch {
		case task == nil:
			hosts = append(hosts, h)
		case h.Spec.IsControlPlane(), isPending(r.state, h):
			gate = append(gate, task)
		}
	}
	r.plan.Add("Check", failed...)
	return hosts, gate
}

// inOrder has etcd's leader last, so that there is only one election.
func (r reboot) inOrder(hosts cluster.Hosts) cluster.Hosts {
	leads := func(h *cluster.Host) bool { return h.Member != nil && h.Member.Leader }
	follows := func(h *cluster.Host) bool { return !leads(h) }
	return outOfServiceFirst(slices.Concat(hosts.Where(follows), hosts.Where(leads)), node.ForReboot)
}

func (r reboot) turnOf(h *cluster.Host, drains bool) turn {
	t := turn{host: h, detail: "wait until it is back, uncordon", notBack: r.notBack(h)}
	t.after = r.editRecord(func(stored *record.Record) { delete(stored.Rebooting, h.NodeName) })
	if r.seen.hasRebooted(h) {
		return t
	}
	t.change = func(ctx context.Context) error { return r.restart(ctx, h) }
	t.detail = "with no drain, since its pods have nowhere to go"
	if drains {
		t.detail = "evict " + plan.Count(r.seen.drains[h.NodeName].Pods, "pod") + " first, uncordon afterwards"
	}
	if h.Facts.RunsAPIServer() {
		t.stopsAPI = true
		t.problem = r.checkOtherMembers(h)
		r.warnOfAPIOutage(true)
	}
	if t.stopsAPI && (h.Member == nil || h.Member.Healthy) {
		t.before = r.othersServe(h)
	}
	if h.Spec.Is(clusterfile.LoadBalancer) {
		r.findings.WarnOf(h, "it is the load balancer, so the API is unreachable while it reboots")
	}
	if h.Spec.Local {
		r.findings.WarnOf(h, "it is this computer, so %s once it is back", plan.RunAgain)
	}
	return t
}

func (r reboot) restart(ctx context.Context, h *cluster.Host) error {
	if err := r.session.On(h).Reboot(ctx); err != nil {
		return err
	}
	if err := r.awaitNewBootID(ctx, h); err != nil || !h.Facts.RunsAPIServer() {
		return err
	}
	return r.runUnlocked(h, kubeadm.AwaitAPIServer(r.session.Timeout))(ctx)
}

// awaitNewBootID is the only proof of a reboot: the command returns at once, and a Node stays Ready for a while either way.
func (r reboot) awaitNewBootID(ctx context.Context, h *cluster.Host) error {
	plan.Doing(ctx, "wait until it is back")
	var cause string
	for {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		id, err := r.session.On(h).BootID(attempt)
		cancel()
		switch {
		case err == nil && id != h.Facts.BootID:
			return nil
		case err == nil:
			cause = "it has not rebooted: its boot ID is still " + id
		case ctx.Err() == nil || cause == "":
			cause = "it has not come back: " + err.Error()
		}
		if kube.Sleep(ctx, time.Second) != nil {
			return plan.Failf(reason.NotRebooted, "%s", cause).Thenf("look at its console, then %s; its Node stays cordoned until then", plan.RunAgain)
		}
	}
}

// notBack asks no more of a Node than it had before, so that a cluster with no pod network can reboot too.
func (r reboot) notBack(h *cluster.Host) func(context.Context, *corev1.Node) string {
	return func(ctx context.Context, n *corev1.Node) string {
		switch {
		case n == nil || n.Status.NodeInfo.BootID == r.seen.oldBootID(h):
			return "its kubelet has not reported since the reboot"
		case !h.Facts.HasCNI():
			return ""
		default:
			return cmp.Or(node.TakesNoPods(n), node.NetworkPodTrouble(ctx, r.session.API(), n.Name))
		}
	}
}
