package node

import (
	"bytes"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// These annotations tell our cordon from the user's, which we never lift. The first release set only the first.
const (
	cordonedAnnotation     = "kubectl-machines.dev/cordoned"
	cordonReasonAnnotation = "kubectl-machines.dev/cordon-reason"
)

// CordonReason is the operation that has cordoned a Node. Only the same operation lifts that cordon.
type CordonReason string

// The reasons.
const (
	ForUpgrade CordonReason = "upgrade"
	ForRemoval CordonReason = "removal"
	ForReboot  CordonReason = "reboot"
)

// LeftCordoned reports whether a Node is under a cordon of ours.
// The annotation alone does not tell, since it outlives `kubectl uncordon`. The API server knows who has set the field since.
func LeftCordoned(node *corev1.Node) bool {
	if !node.Spec.Unschedulable || node.Annotations[cordonedAnnotation] == "" {
		return false
	}
	ours := true
	for _, entry := range node.ManagedFields {
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			continue
		}
		if entry.Manager == kube.FieldManager {
			return true
		}
		ours = false
	}
	return ours
}

// CordonedFor reports whether a Node is under a cordon that this operation may lift.
func CordonedFor(node *corev1.Node, why CordonReason) bool {
	recorded := CordonReason(node.Annotations[cordonReasonAnnotation])
	return LeftCordoned(node) && (recorded == why || recorded == "")
}

// CheckCordon returns an error for a Node that is under a cordon of ours, with the command that finishes the job.
func CheckCordon(node *corev1.Node) error {
	if !LeftCordoned(node) {
		return nil
	}
	upgrade := "`kubectl machines cluster upgrade`"
	remove := "`kubectl machines node remove " + node.Name + "`"
	cause, command := "an upgrade or a removal", upgrade+" or "+remove
	switch CordonReason(node.Annotations[cordonReasonAnnotation]) {
	case ForUpgrade:
		cause, command = "an upgrade", upgrade
	case ForRemoval:
		cause, command = "a removal", remove
	case ForReboot:
		cause, command = "a reboot", "`kubectl machines cluster reboot`"
	}
	return plan.Failf(reason.Cordoned, "%s has left it cordoned", cause).Thenf("run %s again", command)
}

// cordon makes a Node unschedulable. A cordon that is there already stays whose it is.
func cordon(ctx context.Context, client *kube.Client, name string, why CordonReason) error {
	return edit(ctx, client, name, func(node *corev1.Node) *kube.Patch {
		if node.Spec.Unschedulable {
			return nil
		}
		return kube.NewPatch(node).Pin().
			Annotate(cordonedAnnotation, "true").
			Annotate(cordonReasonAnnotation, string(why)).
			Set(true, "spec", "unschedulable")
	})
}

// Uncordon lifts the cordon that this operation has set. It also removes annotations that have outlived their cordon.
func Uncordon(ctx context.Context, client *kube.Client, name string, why CordonReason) error {
	return edit(ctx, client, name, func(node *corev1.Node) *kube.Patch {
		unmark := kube.NewPatch(node).Pin().Annotate(cordonedAnnotation, "").Annotate(cordonReasonAnnotation, "")
		switch {
		case CordonedFor(node, why):
			return unmark.Set(false, "spec", "unschedulable")
		case LeftCordoned(node):
			return nil
		default:
			return unmark
		}
	})
}
