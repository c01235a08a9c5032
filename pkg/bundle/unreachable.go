package bundle

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// templateGenerationLabel tells which of a DaemonSet's templates a pod was made from.
const templateGenerationLabel = "pod-template-generation"

// onReachableNodes leaves out the pods whose kubelet no longer reports, and names their Nodes.
func onReachableNodes(ctx context.Context, client *kube.Client, pods []*corev1.Pod) (reachable []*corev1.Pod, unreachable []string) {
	if len(pods) == 0 {
		return nil, nil
	}
	silent := sets.New[string]()
	// If the Nodes cannot be read, every pod is waited for.
	_ = client.Nodes().Each(ctx, "", "", func(node *corev1.Node, _ []byte) {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown {
				silent.Insert(node.Name)
			}
		}
	})
	names := sets.New[string]()
	for _, pod := range pods {
		if silent.Has(pod.Spec.NodeName) {
			names.Insert(pod.Spec.NodeName)
		} else {
			reachable = append(reachable, pod)
		}
	}
	return reachable, sets.List(names)
}

// completeWithout reports whether a DaemonSet has rolled out to all but the unreachable Nodes.
// It fails if they use up maxUnavailable, since the other pods are then never replaced.
func (r *rollout) completeWithout(unreachable []string, pods []*corev1.Pod) (bool, error) {
	desired := int(r.Status.DesiredNumberScheduled)
	if len(unreachable) == 0 || len(pods) == 0 || len(pods)+len(unreachable) < desired {
		return false, nil
	}
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isReady(pod) }) {
		return false, nil
	}
	if !slices.ContainsFunc(pods, r.isOutdated) {
		return true, nil
	}
	update := r.Spec.UpdateStrategy.RollingUpdate
	if update == nil {
		return false, nil
	}
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, desired, true) // The server has checked it.
	if allowed == 0 || allowed > len(unreachable) {
		return false, nil
	}
	return false, plan.Failf(reason.NotReady, "%s cannot replace its pods while Node %s is unreachable", r.target(), plan.Listed(unreachable, ", ")).
		Thenf("start that host, or remove it with `kubectl machines node remove`, then %s", plan.RunAgain)
}

func (r *rollout) isOutdated(pod *corev1.Pod) bool {
	return pod.Labels[templateGenerationLabel] != r.Annotations[appsv1.DeprecatedTemplateGeneration]
}

func isReady(pod *corev1.Pod) bool {
	return isActive(pod) && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
