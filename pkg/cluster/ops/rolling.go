package ops

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// rolling is a change that takes hosts out of service in turn: the control planes one by one, and then the workers in batches.
// Each batch waits for the whole batch before it, so a change that breaks hosts stops at one batch.
type rolling struct {
	action plan.Action
	// stage begins the names of its stages.
	stage string
	// maxUnavailable is the size of a batch.
	maxUnavailable int
	// drain is nil if the pods stay where they are.
	drain  *node.Drain
	cordon node.CordonReason
	// afterFirst is optional, and comes between the first control plane and the others.
	afterFirst *plan.Task
}

// turn is what a rolling change does to one host.
type turn struct {
	host   *cluster.Host
	detail string
	needs  []*plan.Task
	// change is nil if an earlier run has left only its cordon.
	change work
	// halfDone is set if an earlier run has begun the change, so that the Node is not fit to take pods.
	halfDone bool
	// notBack says what the host's Node still lacks after the change. If it is nil, the API is not needed at all.
	notBack func(context.Context, *corev1.Node) string
	// problem is why the turn cannot be taken.
	problem error
	// stopsAPI has the endpoint send no clients to the host during the change.
	stopsAPI bool
	// before and after are optional. They come first of all, and last.
	before, after work
	// along is what the plan shows under the host.
	along []plan.Step
}

// planRolling adds the turns, in their order, and returns their tasks. All of them wait for the gate.
func (d draft) planRolling(r rolling, turns []turn, gate ...*plan.Task) []*plan.Task {
	var controlPlanes, workers []*plan.Task
	for _, t := range turns {
		task := hostTask(t.host, r.action, t.detail, d.takeTurn(r, t).run, slices.Concat(gate, t.needs)...)
		task.Along = t.along
		task.Problem = t.problem
		if t.host.Spec.IsControlPlane() {
			controlPlanes = append(controlPlanes, task)
		} else {
			workers = append(workers, task)
		}
	}
	if r.afterFirst != nil {
		controlPlanes = slices.Insert(controlPlanes, min(1, len(controlPlanes)), r.afterFirst)
	}
	d.plan.AddSerial(r.stage+" control planes", controlPlanes...)
	previous := controlPlanes
	for batch := range slices.Chunk(workers, max(r.maxUnavailable, 1)) {
		for _, task := range batch {
			task.Needs = append(task.Needs, previous...)
		}
		previous = batch
	}
	d.plan.Add(r.stage+" workers", workers...)
	return slices.Concat(controlPlanes, workers)
}

// takeTurn drains a host's Node, changes the host, waits until the Node is back, and uncordons it.
// The drain comes first, so that one that is blocked leaves the host as it was.
func (d draft) takeTurn(r rolling, t turn) *sequence {
	name := t.host.NodeName
	s := &sequence{}
	s.add(d.session.On(t.host).Lock)
	if t.before != nil {
		s.add(t.before)
	}
	if t.change != nil && r.drain != nil {
		drain := *r.drain
		drain.KeepCordonedOnFailure = t.halfDone
		s.add(func(ctx context.Context) error { return drain.Run(ctx, d.session.API(), name, r.cordon) })
	}
	if t.change != nil {
		s.add(d.outOfRotation(t))
	}
	if t.notBack != nil {
		s.add(func(ctx context.Context) error {
			return node.Await(ctx, d.session.API(), name, func(n *corev1.Node) string { return t.notBack(ctx, n) })
		})
		s.add(func(ctx context.Context) error { return node.Uncordon(ctx, d.session.API(), name, r.cordon) })
	}
	if t.after != nil {
		s.add(t.after)
	}
	return s
}

// outOfRotation returns a turn's change, with the endpoint told before and after. A health check alone would notice too late.
func (d draft) outOfRotation(t turn) work {
	if !t.stopsAPI || d.state.Phase != cluster.Running {
		return t.change
	}
	front, name := d.endpoint(), t.host.NodeName
	return func(ctx context.Context) error {
		if err := front.Pause(ctx, name); err != nil {
			return err
		}
		err := t.change(ctx)
		if err == nil {
			return front.Resume(ctx, name)
		}
		// It may have been rolled back. If it is down, the health check keeps clients away, and the change's error says more.
		cleanup, cancel := plan.CleanupContext(ctx)
		defer cancel()
		_ = front.Resume(cleanup, name)
		return err
	}
}

// othersServe returns the work of making sure that the cluster can do without a control plane for a while.
// An API server is ready only while its own member of etcd is part of a quorum.
func (d draft) othersServe(h *cluster.Host) work {
	return func(ctx context.Context) error {
		for _, other := range d.state.Hosts.JoinedControlPlanes().Where(func(other *cluster.Host) bool { return other != h }) {
			if err := d.runUnlocked(other, kubeadm.AwaitAPIServer(time.Minute))(ctx); err != nil {
				return plan.Failf(reason.NotReady, "it is left as it is while %s does not serve: %w", other, err).
					Thenf("see `kubectl machines cluster status`, then %s", plan.RunAgain)
			}
		}
		return nil
	}
}

// checkOtherMembers is the part of that which is known in the plan. It also covers members whose hosts are out of reach.
func (d draft) checkOtherMembers(h *cluster.Host) error {
	if h.Member == nil || !h.Member.Healthy {
		return nil
	}
	return d.state.EtcdMembers.CheckHealth("no other control plane can restart until it is")
}

// outOfServiceFirst orders hosts for a rolling change. Those that an earlier run has left cordoned come first,
// since they already count as unavailable.
func outOfServiceFirst(hosts cluster.Hosts, why node.CordonReason) cluster.Hosts {
	cordoned := func(h *cluster.Host) bool { return h.Node != nil && node.CordonedFor(h.Node, why) }
	return slices.Concat(hosts.Where(cordoned), hosts.Where(func(h *cluster.Host) bool { return !cordoned(h) }))
}
