package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Await waits until lacking has nothing to say of a Node, and shows what it says until then.
// lacking is given nil while the Node is missing.
func Await(ctx context.Context, client *kube.Client, name string, lacking func(*corev1.Node) string) error {
	look := func(ctx context.Context) string {
		node, err := client.Nodes().Find(ctx, "", name)
		if err != nil {
			return err.Error()
		}
		return lacking(node)
	}
	var cause string
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		latest := look(ctx)
		// A read that the deadline has cut short says less than the one before it.
		if ctx.Err() != nil && cause != "" {
			return false, nil
		}
		cause = latest
		if cause != "" {
			plan.Doing(ctx, "waiting: "+cause)
		}
		return cause == "", nil
	})
	if err != nil {
		return plan.Failf(reason.NotReady, "Node %s: %s", name, cause).
			Thenf("see `kubectl describe node %s`, and `journalctl -u kubelet` on the host; fix the cause, then %s", name, plan.RunAgain)
	}
	return nil
}
