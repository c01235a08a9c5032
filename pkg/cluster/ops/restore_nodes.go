package ops

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// planReturns has the Nodes that are left take up the restored cluster, and drops the others.
func (d *restoreDraft) planReturns(needs []*plan.Task) (tasks []*plan.Task) {
	for _, h := range d.nodeHosts() {
		switch {
		case h.State == cluster.Joined && !h.Spec.IsControlPlane():
			restart := func(ctx context.Context) error { return d.restartKubelet(ctx, h) }
			tasks = append(tasks, hostTask(h, plan.Restart, "its kubelet; the pods that the data has go on running", restart, needs...))
		case h.State == cluster.SetAside && h != d.first && h.Facts.HasCNI():
			fit := func(ctx context.Context) error { return d.runWithNode(ctx, h, d.steps.FitNetwork) }
			tasks = append(tasks, hostTask(h, plan.Prepare, "fit its pod network to its Node", fit, needs...))
		}
	}
	tasks = plan.NonNil(append(tasks, d.silentNodesTask(needs), d.oldBackendsTask(needs))...)
	d.plan.Add("Bring the Nodes back", tasks...)
	return tasks
}

func (d *restoreDraft) restartKubelet(ctx context.Context, h *cluster.Host) error {
	// Its own list may have only control planes that are gone.
	if d.wanted.IsNodeLocal() {
		if err := d.run(h, endpoint.InstallLocal(d.wanted, d.serving))(ctx); err != nil {
			return err
		}
	}
	if err := d.runWithNode(ctx, h, d.steps.RestartKubelet); err != nil {
		return err
	}
	client := d.session.API()
	return node.Await(ctx, client, h.NodeName, func(n *corev1.Node) string { return restore.NotReported(ctx, client, n) })
}

func (d *restoreDraft) silentNodesTask(needs []*plan.Task) *plan.Task {
	listed := d.nodeNames()
	unlisted := slices.DeleteFunc(slices.Clone(d.oldNodes()), func(name string) bool { return slices.Contains(listed, name) })
	if d.seen.mark.Isolated || d.movesEndpoint() || len(unlisted) == 0 && d.seen.source.Nodes != nil {
		return nil
	}
	detail := "those that are not in the file, unless they are workers and report within a minute"
	if len(unlisted) > 0 {
		detail += ": " + plan.Listed(unlisted, ", ")
	}
	return &plan.Task{
		Step:  plan.Step{Target: nodesTarget(d.wanted.Name), Action: plan.Remove, Detail: detail},
		Needs: needs,
		Do:    d.connected(func(ctx context.Context) error { return restore.DropSilentNodes(ctx, d.session.API(), listed) }),
	}
}

// nodesTarget stands for Nodes that cannot all be named before the data runs.
func nodesTarget(cluster string) plan.Target { return plan.Target{Kind: "Nodes", Name: cluster} }

// oldBackendsTask keeps a control plane that is left behind from ever getting a request.
func (d *restoreDraft) oldBackendsTask(needs []*plan.Task) *plan.Task {
	front := d.endpoint()
	backends, _ := front.Backends()
	s := &sequence{}
	for _, backend := range backends {
		if !d.state.Hosts.ControlPlanes().Any(func(h *cluster.Host) bool { return h.NodeName == backend.Name }) {
			s.add(func(ctx context.Context) error { return front.Remove(ctx, backend.Name) }, backend.Name)
		}
	}
	if len(s.parts) == 0 {
		return nil
	}
	target := plan.Target{Kind: "Endpoint", Name: d.wanted.Endpoint}
	return &plan.Task{Step: plan.Step{Target: target, Action: plan.Update, Detail: "stop serving " + s.detail()}, Needs: needs, Do: s.run}
}

// planJoins leaves the rest to an ordinary apply, which is planned once the API answers.
func (d *restoreDraft) planJoins(needs []*plan.Task) *plan.Task {
	task := &plan.Task{
		Step:  plan.Step{Target: plan.Target{Kind: "Cluster", Name: d.wanted.Name}, Action: plan.Update, Detail: "as in the file, until each Node takes pods"},
		Needs: needs,
	}
	for _, secret := range d.seen.joinTokens {
		target := plan.Target{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}
		task.Along = append(task.Along, plan.Step{Target: target, Action: plan.Delete, Detail: "an earlier run's join token"})
	}
	for _, h := range d.nodeHosts().Where(func(h *cluster.Host) bool { return h != d.first && h.NeedsJoin() }) {
		hasOldNode := d.seen.mark.Stage == host.Started && d.seen.Nodes.Named(h.NodeName) != nil
		if h.State != cluster.SetAside && (h.State != cluster.Fresh || hasOldNode) {
			task.Along = append(task.Along, plan.Step{Target: h.Target(), Action: plan.Reset, Detail: "clear what is left of an earlier join"})
		}
		task.Along = append(task.Along, plan.Step{Target: h.Target(), Action: plan.Join, Detail: describeRole(h)})
	}
	d.plan.AddLater("Complete the cluster", task, d.planRest)
	return task
}
