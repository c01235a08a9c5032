package bundle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// IsWorkload reports whether the object runs pods.
func IsWorkload(object *kube.Object) bool {
	return object.GetKind() == "Deployment" || object.GetKind() == "DaemonSet"
}

// Ready reports whether all of a workload's pods are of its current template, and available.
func Ready(workload *kube.Object) bool {
	number := func(path ...string) int64 {
		value, _, _ := unstructured.NestedInt64(workload.Object, path...)
		return value
	}
	wanted, counts := number("spec", "replicas"), []string{"replicas", "updatedReplicas", "availableReplicas"}
	if workload.GetKind() == "DaemonSet" {
		wanted, counts = number("status", "desiredNumberScheduled"), []string{"updatedNumberScheduled", "numberAvailable"}
	}
	return number("status", "observedGeneration") >= workload.GetGeneration() &&
		!slices.ContainsFunc(counts, func(count string) bool { return number("status", count) != wanted })
}

// Fault says what is wrong with a workload that should be running, if anything is.
func Fault(ctx context.Context, client *kube.Client, workload *kube.Object, repair string) error {
	if replicas, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas"); found && replicas == 0 {
		return plan.Failf("NotReady", "%s is scaled to zero", TargetOf(workload)).Thenf("%s", repair)
	}
	if Ready(workload) {
		return nil
	}
	return diagnose(ctx, client, workload)
}

// Await waits until a workload is ready. When its time is up, it names a pod and its cause.
func Await(ctx context.Context, client *kube.Client, workload *kube.Object) error {
	live := workload
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		latest, err := client.Objects(workload.GroupVersionKind()).Get(ctx, workload.GetNamespace(), workload.GetName())
		if err != nil {
			return false, kube.UnlessPassing(err)
		}
		live = latest
		return Ready(live), nil
	})
	if err == nil || ctx.Err() != context.DeadlineExceeded {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	cause := plan.Step{}.Stopped(diagnose(ctx, client, live))
	return plan.Failf(cause.Reason, "timed out: %s", cause.Message).Thenf("%s", cause.Next)
}

// diagnose says why a workload is not ready.
func diagnose(ctx context.Context, client *kube.Client, workload *kube.Object) error {
	notReady := func(kind, name, cause string) error {
		return plan.Failf("NotReady", "%s is not ready: %s", TargetOf(workload), cause).
			Thenf("see `kubectl describe %s %s -n %s`, mend the cause, then %s", strings.ToLower(kind), name, workload.GetNamespace(), plan.RunAgain)
	}
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	pods, err := client.Pods().List(ctx, workload.GetNamespace(), labels.Set(selector).String())
	if err != nil {
		return notReady(workload.GetKind(), workload.GetName(), err.Error())
	}
	for _, pod := range pods {
		if cause := PodTrouble(pod); cause != "" {
			return notReady("pod", pod.Name, fmt.Sprintf("pod %s: %s", pod.Name, cause))
		}
	}
	cause := "its controller has made " + plan.Count(len(pods), "pod") + " so far"
	conditions, _, _ := unstructured.NestedSlice(workload.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == "ReplicaFailure" {
			cause = fmt.Sprint(fields["message"])
		}
	}
	return notReady(workload.GetKind(), workload.GetName(), cause)
}

// PodTrouble says what holds a pod back, as far as its status tells. It returns "" if nothing does.
func PodTrouble(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return ""
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting, ended := container.State.Waiting, cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); {
		case container.Ready:
		case ended != nil && ended.ExitCode != 0:
			return strings.TrimSpace(fmt.Sprintf("container %s ends with status %d (%s) %s", container.Name, ended.ExitCode, ended.Reason, ended.Message))
		case waiting != nil:
			return strings.TrimSuffix(fmt.Sprintf("container %s waits with %s: %s", container.Name, waiting.Reason, waiting.Message), ": ")
		case container.State.Running != nil:
			return fmt.Sprintf("container %s runs, and is not ready", container.Name)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason + ": " + condition.Message
		}
	}
	if pod.Status.Phase == corev1.PodPending {
		return "it is pending"
	}
	return ""
}
