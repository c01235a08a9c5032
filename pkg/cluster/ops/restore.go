package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// Restore plans to bring a source's cluster back on the spec's hosts, whatever is left of it there.
// The source is an archive that has been verified, or has only its Name, as HOST:DIR.
func Restore(ctx context.Context, session *cluster.Session, spec cluster.Spec, request addons.Request, source restore.Source, isolated bool) (*plan.Plan, error) {
	r := newRestoreRun(session, spec, request, isolated)
	r.source = source
	if spec.SettingsErr != nil {
		return nil, spec.SettingsErr
	}
	if spec.OwnsServers() && source.Open != nil {
		return r.planWithServers(ctx)
	}
	return r.planOnHosts(ctx)
}

func (r restoreRun) planOnHosts(ctx context.Context) (*plan.Plan, error) {
	spec, state, err := r.observeHosts(ctx)
	if err != nil {
		return nil, err
	}
	seen, err := r.begin(ctx, state)
	if err != nil {
		return nil, err
	}
	return r.planFrom(ctx, spec, seen)
}

func (r restoreRun) planFrom(ctx context.Context, spec cluster.Spec, seen restoreState) (*plan.Plan, error) {
	r.source = seen.source
	if err := checkRestorable(spec, seen); err != nil {
		return nil, err
	}
	seen, err := r.lookFurther(ctx, seen)
	if err != nil {
		return nil, err
	}
	return planRestore(r, spec, seen)
}

// restoreDraft is the draft of a restore. Its state has the hosts as they will be once the control planes have stopped.
type restoreDraft struct {
	*apply
	asked restoreRun
	seen  restoreState
	first *cluster.Host
	steps restore.Steps
}

func planRestore(r restoreRun, spec cluster.Spec, seen restoreState) (*plan.Plan, error) {
	if err := checkGone(seen.source, seen.answering); err != nil {
		return nil, err
	}
	d := newRestoreDraft(r, spec, seen)
	d.checkHosts()
	ready := d.planRefusals()
	ready = append(ready, d.planPreparation(ready)...)
	staged := d.planStaging(ready)
	stopped := d.planStops(append(ready, staged))
	started := d.planStart(slices.Concat(ready, stopped))
	serving := slices.Concat(ready, stopped, plan.NonNil(started))
	returned := d.planReturns(serving)
	joined := d.planJoins(serving)
	d.plan.Add("Finish", hostTask(d.first, plan.Update, "remove the mark that holds other changes back", d.run(d.first, d.steps.Finish()), append(returned, joined)...))

	d.describeSource()
	d.warnOfLosses()
	found := newDraft(r.session, spec, seen.State)
	d.plan.Found = append(found.finish().Found, d.plan.Found...)
	return d.withWarnings(), nil
}

func newRestoreDraft(r restoreRun, spec cluster.Spec, seen restoreState) *restoreDraft {
	spec.Cluster.Endpoint = cmp.Or(spec.Cluster.Endpoint, restoredEndpoint(spec, seen))
	state := asSetAside(spec, seen)
	wanted := newCluster(spec, state)
	d := &restoreDraft{apply: &apply{draft: newDraft(r.session, spec, state)}, asked: r, seen: seen}
	d.wanted.Endpoint = wanted.Endpoint
	d.wanted.CertSANs = wanted.CertSANs
	d.first = state.Hosts[slices.Index(seen.Hosts, seen.first)]
	d.serving = endpoint.Backends{d.first.Backend()}
	d.seen.mark.Endpoint = wanted.Endpoint
	d.steps = restore.Steps{Source: seen.source, Mark: d.seen.mark, Cluster: d.wanted, First: d.registration(d.first)}
	return d
}

func (d *restoreDraft) describeSource() {
	source := d.seen.source
	summary := fmt.Sprintf("%s: Kubernetes %s, %s", source.Name, source.KubernetesVersion, etcd.Bytes(source.DatabaseSize))
	if !source.Created.IsZero() {
		summary += ", taken on " + source.Created.UTC().Format(time.DateTime) + " UTC"
	}
	if d.seen.mark.Stage != "" {
		summary += "; an earlier run has begun to restore it"
	}
	d.plan.Found = append(d.plan.Found, summary)
}

// planRefusals returns the failures that stop the restore. That is all of them, but for a worker that is merely unreachable.
func (d *restoreDraft) planRefusals() (gate []*plan.Task) {
	var failed []*plan.Task
	for _, h := range d.state.Hosts {
		isAway := h.Err != nil && plan.ReasonOf(h.Err) == reason.Unreachable
		if isAway {
			d.findings.WarnOf(h, "the restore ends only once it answers; if it is gone for good, %s", d.howToLeaveOut())
		}
		task := d.failedTask(h, plan.Restore)
		failed = append(failed, task)
		if task != nil && (servesAPI(h) || !isAway) {
			gate = append(gate, task)
		}
	}
	if d.seen.addonsErr != nil {
		refusal := &plan.Task{Step: plan.Step{Target: d.addonsTarget(), Action: plan.Verify}, Problem: d.seen.addonsErr}
		failed = append(failed, refusal)
		gate = append(gate, refusal)
	}
	d.plan.Add("Check", failed...)
	return gate
}

func (d *restoreDraft) howToLeaveOut() string {
	if d.spec.OwnsServers() {
		return "delete its server"
	}
	return "take it out of the file"
}

// planPreparation installs what the hosts lack while the old cluster still runs. It returns what the control planes need.
func (d *restoreDraft) planPreparation(gate []*plan.Task) (needed []*plan.Task) {
	var tasks []*plan.Task
	for _, h := range d.state.Hosts.Where(d.findings.Clear) {
		s := d.preparation(h)
		if d.runsAhead(h) {
			d.addSetup(s, h)
		}
		task := s.task(h, plan.Prepare, gate...)
		tasks = append(tasks, task)
		if servesAPI(h) || d.runsAhead(h) {
			needed = append(needed, task)
		}
	}
	var balanced *plan.Task
	if !d.wanted.IsNodeLocal() { // That list is part of the data.
		balanced = d.endpoint().PlanAdd(d.serving, gate...)
	}
	d.plan.Add("Prepare", tasks...)
	d.plan.Add("Balance", balanced)
	return plan.NonNil(append(needed, balanced)...)
}

// nodeHosts returns the hosts that are to be Nodes, and that nothing is known against.
func (d *restoreDraft) nodeHosts() cluster.Hosts {
	return d.state.Hosts.Where(func(h *cluster.Host) bool { return h.Spec.IsNode() && d.findings.Clear(h) })
}

func (d *restoreDraft) nodeNames() (names []string) {
	for _, h := range d.nodeHosts() {
		names = append(names, h.NodeName)
	}
	return names
}

func namesOfNodes(nodes node.List) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// planStaging finds a damaged snapshot, or a missing tool or image, before anything stops.
func (d *restoreDraft) planStaging(needs []*plan.Task) *plan.Task {
	if d.seen.hasInstalled() {
		return nil
	}
	s := &sequence{}
	for _, h := range d.state.Hosts.ControlPlanes() {
		s.add(d.session.On(h).Lock)
	}
	switch {
	case d.seen.source.Open != nil:
		s.add(func(ctx context.Context) error { return d.steps.Upload(ctx, d.session.On(d.first)) }, "upload the snapshot")
	case d.seen.mark.Recovers && d.seen.mark.Stage == "":
		s.add(d.run(d.first, d.steps.SaveSurvivor()), "save its member's data")
	}
	s.add(d.run(d.first, d.steps.Stage(d.seen.now)), "unpack the snapshot beside the data in use")
	task := s.task(d.first, plan.Prepare, needs...)
	d.plan.Add("Unpack the data", task)
	return task
}

// planStops begins with the first control plane, which gets the mark.
func (d *restoreDraft) planStops(needs []*plan.Task) []*plan.Task {
	stop := func(h *cluster.Host, do work, needs []*plan.Task) *plan.Task {
		if h.State == cluster.Fresh {
			return hostTask(h, plan.Prepare, "mark it as part of the restore", d.naming(do), needs...)
		}
		return hostTask(h, plan.Stop, "its control plane, and keep its data in "+restore.AsideDir(d.seen.mark.ID), d.naming(do), needs...)
	}
	var first *plan.Task
	if !d.seen.hasInstalled() {
		first = stop(d.first, d.run(d.first, d.steps.StopFirst()), needs)
	}
	tasks := plan.NonNil(first)
	for _, h := range d.nodeHosts().ControlPlanes() {
		if h != d.first && (h.State == cluster.SetAside || h.State == cluster.Fresh) {
			tasks = append(tasks, stop(h, d.run(h, d.steps.StopOther(h.IP)), append(slices.Clone(needs), first)))
		}
	}
	d.plan.Add("Stop the control planes", tasks...)
	return tasks
}

// naming has an error say where the old data is.
func (d *restoreDraft) naming(do work) work {
	return func(ctx context.Context) error {
		err := do(ctx)
		if err == nil || errors.Is(err, plan.ErrUnchanged) || errors.Is(err, context.Canceled) {
			return err
		}
		return plan.Failf(plan.ReasonOf(err), "%w", err).
			Thenf("%s; each control plane that has stopped has its old data and manifests in %s", cmp.Or(plan.NextOf(err), plan.RunAgain), restore.AsideDir(d.seen.mark.ID))
	}
}

func (d *restoreDraft) planStart(needs []*plan.Task) *plan.Task {
	if d.seen.mark.Stage == host.Started {
		return nil
	}
	s := &sequence{}
	if !d.seen.hasInstalled() {
		s.add(d.run(d.first, d.steps.Install()))
	}
	s.add(d.start)
	detail := fmt.Sprintf("Kubernetes %s with the endpoint %s, %s", d.wanted.Version, d.wanted.Endpoint, describeRole(d.first))
	task := hostTask(d.first, plan.Restore, detail, d.naming(s.run), needs...)
	fitting := d.fitting()
	for _, name := range d.oldNodes() {
		_, stays := fitting.Machines[name]
		switch {
		case slices.Contains(fitting.NewNames, name):
			task.Along = append(task.Along, plan.Step{Target: node.Target(name), Action: plan.Remove, Detail: "a new host takes its name"})
		case !stays && (fitting.Isolated || d.movesEndpoint()):
			task.Along = append(task.Along, plan.Step{Target: node.Target(name), Action: plan.Remove, Detail: "it is not in the file"})
		}
	}
	d.plan.Add("Start the cluster", task)
	return task
}

// oldNodes names the Nodes in the data, as far as they are known before it runs.
func (d *restoreDraft) oldNodes() []string {
	if d.seen.source.Nodes != nil {
		return d.seen.source.Nodes
	}
	return namesOfNodes(d.seen.Nodes)
}

func (d *restoreDraft) movesEndpoint() bool {
	return d.seen.source.Endpoint != "" && d.seen.source.Endpoint != d.wanted.Endpoint
}
