package ops

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/charts"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Apply plans to make the cluster of the spec, or to bring a running one in line with it. It never removes a host.
// With a spec that has no file, as for node add, it only joins that spec's hosts.
func Apply(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, request addons.Request) (*plan.Plan, error) {
	if state.Record.Isolated {
		spec = spec.AsDrill()
	}
	if spec.SettingsErr != nil {
		return nil, spec.SettingsErr
	}
	if spec.File != nil && state.Hosts.Any(isHalfChanged) {
		return planRollBack(session, spec, state, request), nil
	}
	seen, err := observeApply(ctx, session, spec, state, request)
	if err != nil {
		return nil, err
	}
	return planApply(session, spec, seen)
}

// applyState is what an apply has seen, beyond the hosts and Nodes.
type applyState struct {
	cluster.State
	addonsRequest addons.Request
	charts        []charts.Chart
	schedule      scheduleState
	settings      settingsState

	// These are for a new cluster: what is known against its add-ons, and what its first control plane has found.
	addonsErr       error
	wayToAPIErr     error
	endpointAnswers bool

	// These are for a running one.
	addonsPlan *plan.Plan
	joinTokens []*metav1.PartialObjectMetadata
	dns        dnsState
	revisions  map[int]*charts.Revision
	// networkPodTrouble is by Node. Only node add looks, since an apply waits for the CNI itself.
	networkPodTrouble map[string]string
}

func observeApply(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, request addons.Request) (seen applyState, err error) {
	seen.State = state
	seen.addonsRequest = request
	seen.schedule = observeSchedule(ctx, session, spec, state)
	seen.settings = observeSettings(ctx, session, spec, state)
	if spec.File != nil {
		seen.addonsRequest.File = spec.File
		seen.addonsRequest.Wait = !lacksPodNetwork(spec, state)
		seen.charts, err = charts.Read(spec.File)
	}
	switch {
	case err != nil:
		return seen, err
	case state.Phase.IsNew():
		return observeCreate(ctx, session, spec, seen), nil
	case state.Phase == cluster.Running:
		return observeReconcile(ctx, session, spec, seen)
	default:
		return seen, nil
	}
}

// apply is the draft of an apply.
type apply struct {
	draft
	seen applyState
	// lastTask has each host's latest task so far, for the next one to wait for.
	lastTask map[*cluster.Host]*plan.Task
	// serving are the control planes that serve before any joins. A Node's own HAProxy starts with these.
	serving endpoint.Backends
	// dnsReplaced are the tasks after which CoreDNS has new pods, if its image moves.
	dnsReplaced []*plan.Task
}

func planApply(session *cluster.Session, spec cluster.Spec, seen applyState) (*plan.Plan, error) {
	a := &apply{draft: newDraft(session, spec, seen.State), seen: seen, lastTask: map[*cluster.Host]*plan.Task{}}
	var err error
	switch seen.Phase {
	case cluster.Absent, cluster.Initializing:
		a.planCreate()
	case cluster.Running:
		err = a.planReconcile()
	case cluster.ControlPlaneLost, cluster.PhaseUnknown:
		a.planStandstill()
	case cluster.APIDown, cluster.NoQuorum, cluster.Restoring:
		err = seen.Err
	}
	if err != nil {
		return nil, err
	}
	return a.finish(), nil
}

// planStandstill changes nothing, since the cluster may exist, or can still be restored.
func (a *apply) planStandstill() {
	members := a.state.Hosts.Where(func(h *cluster.Host) bool { return slices.Contains(a.state.Cluster.CAHashes, h.Facts.CAHash) })
	if a.state.Phase == cluster.ControlPlaneLost {
		for _, h := range members {
			a.findings.AddProblem(h, a.state.Err)
		}
	} else if len(members) > 0 {
		a.findings.Warnf("no control plane of the cluster %s answers, so nothing is changed. Do not reset %s: if the control plane is gone for good, %s",
			a.state.Cluster.Name, plan.Listed(members.Names(), " or "), etcd.RestoreAdvice)
	}
	failed := a.planChecks()
	// The phase comes from a control plane's problem, or else from the workers.
	cause := failed[max(0, slices.IndexFunc(failed, func(h *cluster.Host) bool { return h.Spec.IsControlPlane() }))]
	var skipped []*plan.Task
	for _, h := range a.state.Hosts.Where(a.joins) {
		task := hostTask(h, plan.Join, "", nil)
		task.Problem = plan.Unmet(cause.Target())
		skipped = append(skipped, task)
	}
	a.plan.Add("Join", skipped...)
}

// planChecks adds a result for each host that has problems, or has joined. It returns the former.
func (a *apply) planChecks() (failed cluster.Hosts) {
	var tasks []*plan.Task
	for _, h := range a.state.Hosts {
		task := a.failedTask(h, plan.Join)
		if task != nil {
			failed = append(failed, h)
			a.lastTask[h] = task
		} else if h.State == cluster.Joined {
			task = hostTask(h, plan.Join, describeRole(h), nil)
		}
		tasks = append(tasks, task)
	}
	a.plan.Add("Check", tasks...)
	return failed
}

// joins reports whether this plan makes the host a Node.
func (a *apply) joins(h *cluster.Host) bool { return h.NeedsJoin() && a.findings.Clear(h) }

// joined returns the hosts that are Nodes already, and that nothing is known against.
func (a *apply) joined() cluster.Hosts {
	return a.state.Hosts.Where(func(h *cluster.Host) bool { return h.State == cluster.Joined && a.findings.Clear(h) })
}

// planWorkloads adds what follows the joins. initialized is nil for a cluster that is running.
func (a *apply) planWorkloads(initialized *plan.Task) {
	a.planLocalLists(initialized)
	if a.spec.File == nil {
		a.planWaitsOfAdd()
		return
	}
	a.planLabelsAndTaints()
	installed := a.planAddons(initialized)
	firstLater := len(a.plan.Stages)
	dns := a.planWaits(initialized)
	a.planDNSSpread(initialized, dns)
	a.planCharts(initialized, dns)
	for _, stage := range a.plan.Stages[firstLater:] {
		a.skipIfNoPodsCanRun(installed, stage.Tasks)
	}
}

func (a *apply) planLabelsAndTaints() {
	var tasks []*plan.Task
	for _, h := range a.state.Hosts.Where(a.findings.Clear) {
		isNew := h.NeedsJoin() && node.NeedsLabelsOrTaints(h.Spec.Host, nil)
		differs := h.State == cluster.Joined && h.Node != nil && node.NeedsLabelsOrTaints(h.Spec.Host, h.Node)
		if !isNew && !differs {
			continue
		}
		tasks = append(tasks, &plan.Task{
			Step:  plan.Step{Target: node.Target(h.NodeName), Action: plan.Update, Detail: "labels and taints as in the file"},
			Needs: plan.NonNil(a.lastTask[h]),
			Do: func(ctx context.Context) error {
				return node.ApplyLabelsAndTaints(ctx, a.session.API(), h.NodeName, h.Spec.Host)
			},
		})
	}
	a.plan.Add("Label and taint", tasks...)
}

// planCharts installs the charts one by one, since a later chart may need an earlier one's CRDs.
func (a *apply) planCharts(needs ...*plan.Task) {
	var tasks []*plan.Task
	for i, chart := range a.seen.charts {
		step, needed := chart.Step(a.seen.revisions[i])
		task := &plan.Task{Step: step, Needs: plan.NonNil(needs...)}
		if needed {
			task.Do = func(ctx context.Context) error { return a.installChart(ctx, chart) }
		}
		tasks = append(tasks, task)
	}
	a.plan.AddSerial("Install charts", tasks...)
}

func (a *apply) installChart(ctx context.Context, chart charts.Chart) error {
	ctx, unlock, err := a.session.LockAPI(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return chart.Install(ctx, a.session.API())
}
