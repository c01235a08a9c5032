package restore

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/record"
)

// Patience is how long a Node that we cannot restart gets to report. A kubelet tries every ten seconds.
const Patience = time.Minute

// NotReported says why a Node is not known to have reported since the restore, and is empty if it has.
func NotReported(ctx context.Context, client *kube.Client, n *corev1.Node) string {
	if n == nil {
		return node.Unregistered(n)
	}
	lease, err := client.Leases().Find(ctx, corev1.NamespaceNodeLease, n.Name)
	switch {
	case err != nil:
		return err.Error()
	case lease == nil:
		return "its kubelet has not reported"
	default:
		return ""
	}
}

// DropSilentNodes deletes those that do not report, with their pods, and spares the named ones.
// A machine that was only off registers again when it starts.
func DropSilentNodes(ctx context.Context, client *kube.Client, spared []string) error {
	silent, err := node.ReadAll(ctx, client)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(Patience)
	err = kube.Await(ctx, func(ctx context.Context) (bool, error) {
		leases, err := client.Leases().Metadata().List(ctx, corev1.NamespaceNodeLease, "")
		reported := slices.Clone(spared)
		for _, lease := range leases {
			reported = append(reported, lease.Name)
		}
		silent = slices.DeleteFunc(silent, func(n *corev1.Node) bool { return slices.Contains(reported, n.Name) })
		return len(silent) == 0 || time.Now().After(deadline), err
	})
	if err != nil {
		return err
	}
	if len(silent) == 0 {
		return plan.ErrUnchanged
	}
	for _, n := range silent {
		if err := dropNode(ctx, client, n); err != nil {
			return err
		}
	}
	return nil
}

func dropNode(ctx context.Context, client *kube.Client, n *corev1.Node) error {
	plan.Doing(ctx, "delete the Node "+n.Name)
	err := record.Edit(ctx, client, func(stored *record.Record) {
		delete(stored.Hosts, n.Name)
		delete(stored.Servers, n.Name)
	})
	if err != nil {
		return err
	}
	if err := node.Delete(ctx, client, n); err != nil {
		return err
	}
	pods, err := client.Pods().Where(fields.OneTermEqualSelector("spec.nodeName", n.Name)).Metadata().List(ctx, "", "")
	if err != nil {
		return err
	}
	return deleteAll(ctx, client.Pods(), pods)
}
