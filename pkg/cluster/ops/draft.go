// Package ops has the verbs of the cluster and node commands, one file for each.
//
// A verb first observes whatever it needs beyond the cluster's State. It then plans, as a pure function of
// the Spec and of what was seen: a planner hands the Session to its tasks, and never calls it.
package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// draft is a plan in the making, and what it is made from.
type draft struct {
	session *cluster.Session
	spec    cluster.Spec
	state   cluster.State
	// wanted is the cluster as the verb's scripts should have it.
	wanted   kubeadm.Cluster
	findings *cluster.Findings
	plan     *plan.Plan
}

// newDraft starts a plan that leaves the cluster's settings as they are. Only the source of packages is always the spec's.
func newDraft(session *cluster.Session, spec cluster.Spec, state cluster.State) draft {
	wanted := state.Cluster
	wanted.Version = cmp.Or(wanted.Version, spec.Cluster.Version)
	wanted.Packages = spec.Cluster.Packages
	return draft{session: session, spec: spec, state: state, wanted: wanted, findings: cluster.NewFindings(state), plan: &plan.Plan{}}
}

func (d draft) checker() cluster.Checker {
	return cluster.Checker{Wanted: d.wanted, State: d.state, Findings: d.findings}
}

// endpoint returns what stands in front of the API servers. The hosts have to be checked first.
func (d draft) endpoint() endpoint.Endpoint {
	if d.wanted.IsNodeLocal() {
		return endpoint.NodeLocal{API: d.session.API, Listed: d.state.LocalBackends()}
	}
	if d.state.Cloud != nil {
		return endpoint.Hetzner{Cloud: d.state.Cloud}
	}
	balancer := d.state.Balancer
	if balancer == nil {
		return endpoint.Unmanaged{}
	}
	return endpoint.HAProxy{
		Cluster: d.wanted,
		Target:  balancer.Target(),
		Host:    d.session.On(balancer),
		Block:   endpoint.BlockIn(balancer.Facts.HAProxy),
		Problem: d.findings.ProblemsOf(balancer).Err(),
	}
}

// planBalance has the endpoint lead to every control plane that has joined, also to one that a killed run has left out of rotation.
func (d draft) planBalance(needs ...*plan.Task) *plan.Task {
	if d.state.Phase != cluster.Running {
		return nil
	}
	task := d.endpoint().PlanAdd(d.state.Hosts.JoinedControlPlanes().Backends(), needs...)
	d.plan.Add("Balance", task)
	return task
}

// finish returns the plan, with a line for each host, and the warnings.
func (d draft) finish() *plan.Plan {
	for _, h := range d.state.Hosts {
		summary := fmt.Sprintf("%s: %s", h, h.State)
		if h.Reached {
			summary += fmt.Sprintf(" (hostname %s, %s, %s)", h.Facts.Hostname, cmp.Or(h.IP, "no address"), h.Facts.System)
		}
		d.plan.Found = append(d.plan.Found, summary)
	}
	return d.withWarnings()
}

func (d draft) withWarnings() *plan.Plan {
	for _, warning := range d.findings.Warnings {
		d.plan.Warn(warning)
	}
	return d.plan
}

// warnOfUnlistedNodes names the Nodes that the file leaves out. The format has one %s for them.
func (d draft) warnOfUnlistedNodes(format string) {
	if unlisted := d.state.UnlistedNodes(); len(unlisted) > 0 {
		d.findings.Warnf(format, plan.Listed(unlisted, ", "))
	}
}

// failedTask returns the step that a host's problems prevent, or nil if it has none.
func (d draft) failedTask(h *cluster.Host, action plan.Action) *plan.Task {
	problems := d.findings.ProblemsOf(h)
	if len(problems) == 0 {
		return nil
	}
	task := hostTask(h, action, "", nil)
	task.Problem = combined(problems)
	return task
}

// combined returns one error with all the causes and all the next actions, and the first reason.
func combined(problems plan.Problems) error {
	var next []string
	for _, problem := range problems {
		if !slices.Contains(next, plan.NextOf(problem)) {
			next = append(next, plan.NextOf(problem))
		}
	}
	return plan.Failf(plan.ReasonOf(problems[0]), "%v", problems).Thenf("%s", strings.Join(next, "; "))
}

// configMapTask returns a step for a ConfigMap in kube-system. It outlasts the restart of an API server.
func configMapTask(name, detail string, do work, needs ...*plan.Task) *plan.Task {
	target := plan.Target{Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: name}
	return &plan.Task{
		Step:  plan.Step{Target: target, Action: plan.Update, Detail: detail},
		Needs: plan.NonNil(needs...),
		Do:    func(ctx context.Context) error { return kube.RetryTransient(ctx, do) },
	}
}

// work is a part of a task.
type work = func(context.Context) error

// hostTask returns a step for a host. With no work, the host is as it should be.
func hostTask(h *cluster.Host, action plan.Action, detail string, do work, needs ...*plan.Task) *plan.Task {
	return &plan.Task{Step: plan.Step{Target: h.Target(), Action: action, Detail: detail}, Do: do, Needs: plan.NonNil(needs...)}
}

// run returns the work of running a script that changes a host.
func (d draft) run(h *cluster.Host, script remote.Script) work {
	return func(ctx context.Context) error { return d.session.On(h).RunLocked(ctx, script) }
}

// runUnlocked is run for a script that only looks, or that takes a lock of its own.
func (d draft) runUnlocked(h *cluster.Host, script remote.Script) work {
	return func(ctx context.Context) error {
		plan.Doing(ctx, script.Name)
		_, err := d.session.On(h).Run(ctx, script)
		return err
	}
}

// sequence collects the parts of one task, and their words for the plan.
type sequence struct {
	details []string
	parts   []work
}

func (s *sequence) add(do work, details ...string) {
	s.parts = append(s.parts, do)
	s.details = append(s.details, details...)
}

func (s *sequence) detail() string { return strings.Join(s.details, ", ") }

// run stops at the first part that fails.
func (s *sequence) run(ctx context.Context) error {
	for _, do := range s.parts {
		if err := do(ctx); err != nil {
			return err
		}
	}
	return nil
}

// task returns nil for a sequence that has nothing to show in a plan.
func (s *sequence) task(h *cluster.Host, action plan.Action, needs ...*plan.Task) *plan.Task {
	if len(s.details) == 0 {
		return nil
	}
	return hostTask(h, action, s.detail(), s.run, needs...)
}

// addRepairs adds what undoes the faults of an earlier release on a host.
func (d draft) addRepairs(s *sequence, h *cluster.Host) {
	if len(h.Facts.Repairs) > 0 {
		s.add(d.run(h, d.wanted.Software().Repair()), h.Facts.Repairs...)
	}
}

// addImports adds the import of each image archive that a host lacks.
func (d draft) addImports(s *sequence, h *cluster.Host) {
	for _, archive := range h.Facts.MissingImages(d.spec.Images) {
		s.add(func(ctx context.Context) error { return d.session.On(h).Import(ctx, archive) }, "import "+archive.Name())
	}
}

// removeFromEtcd returns the work of removing a member through the control plane that is known to be healthy.
func (d draft) removeFromEtcd(member etcd.Member) work {
	survivor := d.state.HealthyControlPlane
	return func(ctx context.Context) error {
		if err := etcd.Remove(ctx, d.session.On(survivor), member); err != nil {
			return fmt.Errorf("on %s: %w", survivor, err)
		}
		return nil
	}
}
