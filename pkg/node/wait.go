package node

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Afterwards is the context for tidying up, which outlives a timeout and Ctrl-C.
func Afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
}

// Persist repeats a call through the restart of an API server, or an election in etcd.
func Persist(ctx context.Context, call func(context.Context) error) error {
	for {
		err := call(ctx)
		if err == nil || !slices.Contains([]string{"Unreachable", "ServerError", "APIDown"}, plan.ReasonOf(err)) || kube.Sleep(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}

// AwaitNode waits until lacking, which is given nil for a missing Node, has nothing to say.
func (f *Fleet) AwaitNode(ctx context.Context, name string, lacking func(*corev1.Node) string) (node *corev1.Node, err error) {
	var cause string
	err = kube.Await(ctx, func(ctx context.Context) (bool, error) {
		latest, err := f.Client.Nodes().Find(ctx, "", name)
		switch {
		case err == nil:
			node, cause = latest, lacking(latest)
		case ctx.Err() == nil || cause == "":
			cause = err.Error()
		}
		return cause == "", nil
	})
	if err != nil {
		return nil, plan.Failf("NotReady", "Node %s: %s", name, cause).Thenf("see `journalctl -u kubelet` on the host, mend the cause, then %s", plan.RunAgain)
	}
	return node, nil
}

// Waits returns a task for each host that is about to join, or has joined and is not ready.
func (f *Fleet) Waits(steps Steps, needs ...*plan.Task) []*plan.Task {
	var tasks []*plan.Task
	for _, h := range f.Hosts {
		if len(h.Problems) == 0 && (h.Joins() || h.State == Joined && NotReady(h.Node) != "") {
			tasks = append(tasks, &plan.Task{
				Step: plan.Step{Target: nodeTarget(h.NodeName()), Action: plan.Wait}, Needs: Present(append(slices.Clone(needs), steps[h])...),
				Do: func(ctx context.Context) error {
					_, err := f.AwaitNode(ctx, h.NodeName(), NotReady)
					return err
				},
			})
		}
	}
	return tasks
}

func nodeTarget(name string) plan.Target { return plan.Target{Kind: "Node", Name: name} }
