package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Drain holds kubectl drain's flags. Pods of DaemonSets always stay.
type Drain struct {
	Force, DeleteEmptyDirData, DisableEviction bool
	GracePeriod                                int
	PodSelector                                string
	// NodeUnreachable does not wait for the kubelet to confirm that a pod has ended.
	NodeUnreachable bool
	// KeepCordonedOnFailure is for a Node that is not fit to take pods again.
	KeepCordonedOnFailure bool
}

// DrainForecast is what a drain would meet.
type DrainForecast struct {
	// Pods is how many it would evict.
	Pods int
	// Err is why it would not start.
	Err error
}

// Forecast finds out what a drain of the Node would do, and changes nothing.
func (d Drain) Forecast(ctx context.Context, client *kube.Client, name string) DrainForecast {
	helper, err := d.helper(ctx, client)
	if err != nil {
		return DrainForecast{Err: err}
	}
	pods, err := podsOn(helper, name)
	return DrainForecast{Pods: len(pods), Err: err}
}

// Run cordons a Node and evicts its pods. If that fails, the Node is schedulable again.
func (d Drain) Run(ctx context.Context, client *kube.Client, name string, why CordonReason) error {
	helper, err := d.helper(ctx, client)
	if err != nil {
		return err
	}
	plan.Doing(ctx, "drain")
	err = cordon(ctx, client, name, why)
	if err == nil {
		err = evictAll(helper, name)
	}
	if err == nil {
		return nil
	}
	cleanup, cancel := plan.CleanupContext(ctx)
	defer cancel()
	helper.Ctx = cleanup
	problems := plan.Problems{explainDrain(helper, name, err)}
	if !d.KeepCordonedOnFailure {
		problems.Add(Uncordon(cleanup, client, name, why))
	}
	return problems
}

func (d Drain) helper(ctx context.Context, client *kube.Client) (*drain.Helper, error) {
	clientset, err := client.Clientset()
	if err != nil {
		return nil, err
	}
	helper := &drain.Helper{
		Ctx:                  ctx,
		Client:               clientset,
		Out:                  io.Discard,
		ErrOut:               io.Discard,
		ChunkSize:            500,
		EvictErrorRetryDelay: time.Second,
		IgnoreAllDaemonSets:  true,
		DeleteEmptyDirData:   true, // refuseLocalData decides.
		Force:                d.Force,
		DisableEviction:      d.DisableEviction,
		GracePeriodSeconds:   d.GracePeriod,
		PodSelector:          d.PodSelector,
	}
	if !d.DeleteEmptyDirData {
		helper.AdditionalFilters = []drain.PodFilter{refuseLocalData}
	}
	if d.NodeUnreachable {
		helper.SkipWaitForDeleteTimeoutSeconds = 1
	}
	return helper, nil
}

// refuseLocalData refuses pods with an emptyDir, as kubectl does. It lets hcloud-csi's controller go, whose emptyDir holds only a socket.
func refuseLocalData(pod corev1.Pod) drain.PodDeleteStatus {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	isCSI := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "hcloud-csi-driver" })
	for _, volume := range pod.Spec.Volumes {
		onlySocket := isCSI && volume.Name == "socket-dir"
		if volume.EmptyDir != nil && !finished && !onlySocket {
			return drain.MakePodDeleteStatusWithError("Pods with local storage (use --delete-emptydir-data to override)")
		}
	}
	return drain.MakePodDeleteStatusOkay()
}

func podsOn(helper *drain.Helper, name string) ([]corev1.Pod, error) {
	list, refusals := helper.GetPodsForDeletion(name)
	switch {
	case list == nil:
		return nil, plan.Failf(reason.ServerError, "list the pods on %s: %w", name, errors.Join(refusals...)).Thenf(plan.RunAgain)
	case len(refusals) > 0:
		return nil, plan.Failf(reason.DrainRefused, "%w", plan.Problems(refusals)).
			Thenf("move those pods yourself, or add the flag that is named")
	default:
		return list.Pods(), nil
	}
}

func evictAll(helper *drain.Helper, name string) error {
	pods, err := podsOn(helper, name)
	if err != nil {
		return err
	}
	return helper.DeleteOrEvictPods(pods)
}

// explainDrain names the pods that are left, and the PodDisruptionBudgets that hold them.
func explainDrain(helper *drain.Helper, name string, cause error) error {
	pods, _ := podsOn(helper, name) // Without them, the cause has to do.
	var held []string
	for _, pod := range pods {
		budgets, err := helper.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(helper.Ctx, metav1.ListOptions{})
		if err != nil || pod.DeletionTimestamp != nil {
			continue
		}
		for _, budget := range budgets.Items {
			if blocks(budget, pod) {
				held = append(held, fmt.Sprintf("the PodDisruptionBudget %s allows no eviction of pod %s/%s", budget.Name, pod.Namespace, pod.Name))
			}
		}
	}
	if len(held) == 0 {
		return fmt.Errorf("drain %s: %w", name, cause)
	}
	return plan.Failf(reason.DrainBlocked, "drain %s: %s", name, plan.Listed(held, "; ")).
		Thenf("give that workload more replicas, or loosen its PodDisruptionBudget, then %s", plan.RunAgain)
}

func blocks(budget policyv1.PodDisruptionBudget, pod corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) && budget.Status.DisruptionsAllowed == 0
}
