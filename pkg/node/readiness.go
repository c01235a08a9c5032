package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// Unregistered says so if the Node is nil, and is empty otherwise.
func Unregistered(node *corev1.Node) string {
	if node == nil {
		return "it has not registered"
	}
	return ""
}

// NotReady says why a Node is not ready, and is empty if it is. The Node may be nil.
func NotReady(node *corev1.Node) string {
	if node == nil {
		return Unregistered(node)
	}
	ready := condition(node, corev1.NodeReady)
	switch ready.Status {
	case corev1.ConditionTrue:
		return ""
	case "":
		return "its kubelet has not reported"
	default:
		return cmp.Or(ready.Message, "it is not ready")
	}
}

// LacksNetwork is like NotReady, and also says why a ready Node has no pod network.
func LacksNetwork(node *corev1.Node) string {
	if cause := NotReady(node); cause != "" {
		return cause
	}
	unavailable := condition(node, corev1.NodeNetworkUnavailable)
	if unavailable.Status == corev1.ConditionTrue {
		return "its network is unavailable: " + cmp.Or(unavailable.Message, unavailable.Reason)
	}
	return ""
}

// TakesNoPods says what keeps all pods off a Node, and is empty if nothing does.
// A cordon is someone's choice, and does not count.
func TakesNoPods(node *corev1.Node) string {
	if cause := LacksNetwork(node); cause != "" {
		return cause
	}
	if addressing.Uninitialized(node) {
		return "the cloud controller has not initialized it"
	}
	return ""
}

func condition(node *corev1.Node, wanted corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == wanted {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// NetworkPodTrouble says what holds back the CNI's pod or kube-proxy on a Node, and is empty if nothing does.
// The Node itself is ready as soon as the CNI's config is there, even if its agent then crashes.
func NetworkPodTrouble(ctx context.Context, client *kube.Client, name string) string {
	pods, err := networkPods(ctx, client, name)
	if err != nil {
		return err.Error()
	}
	for _, pod := range pods {
		if trouble := bundle.PodTrouble(pod); trouble != "" {
			return fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, trouble)
		}
	}
	return ""
}

// deleteNetworkPods deletes those of a Node that is about to go. Kubernetes would take up to a minute,
// and a host that joins under the same name meanwhile would seem to run them already.
func deleteNetworkPods(ctx context.Context, client *kube.Client, name string) error {
	pods, err := networkPods(ctx, client, name)
	if err != nil {
		return err
	}
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{}}
	for _, pod := range pods {
		if err := client.Pods().Delete(ctx, pod, atOnce); err != nil {
			return err
		}
	}
	return nil
}

func networkPods(ctx context.Context, client *kube.Client, name string) ([]*corev1.Pod, error) {
	pods, err := client.Pods().Where(fields.OneTermEqualSelector("spec.nodeName", name)).List(ctx, "", "")
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isNetworkPod(pod) }), err
}

func isNetworkPod(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	onEveryNode := owner != nil && owner.Kind == "DaemonSet"
	return onEveryNode && pod.Spec.HostNetwork && pod.Spec.PriorityClassName == "system-node-critical"
}
