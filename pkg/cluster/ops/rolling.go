package ops

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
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
	// notBack says what a changed host's Node still lacks. If it is nil, the API is not needed at all.
	notBack func(context.Context, *corev1.Node) string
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
}

// planRolling adds the turns, in their order, and returns their tasks. All of them wait for the gate.
func (d draft) planRolling(r rolling, turns []turn, gate ...*plan.Task) []*plan.Task {
	var controlPlanes, workers []*plan.Task
	for _, t := range turns {
		task := hostTask(t.host, r.action, t.detail, d.takeTurn(r, t).run, slices.Concat(gate, t.needs)...)
		if t.host.Spec.IsControlPlane() {
			controlPlanes = append(controlPlanes, task)
		} else {
			workers = append(workers, task)
		}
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
	if t.change != nil && r.drain != nil {
		drain := *r.drain
		drain.KeepCordonedOnFailure = t.halfDone
		s.add(func(ctx context.Context) error { return drain.Run(ctx, d.session.API(), name, r.cordon) })
	}
	if t.change != nil {
		s.add(t.change)
	}
	if r.notBack == nil {
		return s
	}
	s.add(func(ctx context.Context) error {
		return node.Await(ctx, d.session.API(), name, func(n *corev1.Node) string { return r.notBack(ctx, n) })
	})
	s.add(func(ctx context.Context) error { return node.Uncordon(ctx, d.session.API(), name, r.cordon) })
	return s
}

// outOfServiceFirst orders hosts for a rolling change. Those that an earlier run has left cordoned come first,
// since they already count as unavailable.
func outOfServiceFirst(hosts cluster.Hosts, why node.CordonReason) cluster.Hosts {
	cordoned := func(h *cluster.Host) bool { return h.Node != nil && node.CordonedFor(h.Node, why) }
	return slices.Concat(hosts.Where(cordoned), hosts.Where(func(h *cluster.Host) bool { return !cordoned(h) }))
}
