package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// CordonedAnnotation tells our cordon from the user's, which we never lift.
const CordonedAnnotation = "kubectl-machines.dev/cordoned"

// Drain holds kubectl drain's flags. Pods of DaemonSets always stay.
type Drain struct {
	Force, DeleteEmptyDirData, DisableEviction bool
	GracePeriod                                int
	PodSelector                                string
	// Dead does not wait for a kubelet to confirm.
	Dead bool
	// Unfit keeps the Node cordoned whatever happens.
	Unfit bool
}

func (d Drain) helper(ctx context.Context, client *kube.Client) (*drain.Helper, error) {
	clientset, err := client.Clientset()
	helper := &drain.Helper{
		Ctx: ctx, Client: clientset, Out: io.Discard, ErrOut: io.Discard, IgnoreAllDaemonSets: true, ChunkSize: 500, EvictErrorRetryDelay: time.Second,
		Force: d.Force, DeleteEmptyDirData: true, DisableEviction: d.DisableEviction, GracePeriodSeconds: d.GracePeriod, PodSelector: d.PodSelector,
	}
	if !d.DeleteEmptyDirData {
		helper.AdditionalFilters = []drain.PodFilter{refuseLocalData}
	}
	if d.Dead {
		helper.SkipWaitForDeleteTimeoutSeconds = 1
	}
	return helper, err
}

// refuseLocalData is kubectl's refusal of pods with an emptyDir, but for that of hcloud-csi's controller, which holds only a socket.
func refuseLocalData(pod corev1.Pod) drain.PodDeleteStatus {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	isCSI := slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == "hcloud-csi-driver" })
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && !finished && (!isCSI || volume.Name != "socket-dir") {
			return drain.MakePodDeleteStatusWithError("Pods with local storage (use --delete-emptydir-data to override)")
		}
	}
	return drain.MakePodDeleteStatusOkay()
}

func podsOn(helper *drain.Helper, name string) ([]corev1.Pod, error) {
	list, refusals := helper.GetPodsForDeletion(name)
	switch {
	case list == nil:
		return nil, plan.Failf("ServerError", "list the pods on %s: %w", name, errors.Join(refusals...)).Thenf(plan.RunAgain)
	case len(refusals) > 0:
		return nil, plan.Failf("DrainRefused", "%w", plan.Problems(refusals)).Thenf("move those pods yourself, or add the flag that is named")
	default:
		return list.Pods(), nil
	}
}

// Check returns how many pods a drain would evict, or why it would not start.
func (d Drain) Check(ctx context.Context, client *kube.Client, name string) (int, error) {
	helper, err := d.helper(ctx, client)
	if err != nil {
		return 0, err
	}
	pods, err := podsOn(helper, name)
	return len(pods), err
}

// Run cordons a Node and evicts its pods. If that fails, the Node is schedulable again.
func (d Drain) Run(ctx context.Context, client *kube.Client, name string) error {
	helper, err := d.helper(ctx, client)
	if err != nil {
		return err
	}
	plan.Doing(ctx, "drain")
	var pods []corev1.Pod
	err = editNode(ctx, client, name, func(node *corev1.Node) *kube.Patch {
		if node.Spec.Unschedulable {
			return nil
		}
		return kube.NewPatch(node).Pin().Annotate(CordonedAnnotation, "true").Set(true, "spec", "unschedulable")
	})
	if err == nil {
		pods, err = podsOn(helper, name)
	}
	if err == nil {
		err = helper.DeleteOrEvictPods(pods)
	}
	if err == nil {
		return nil
	}
	later, cancel := Afterwards(ctx)
	defer cancel()
	helper.Ctx = later
	var problems plan.Problems
	problems.Add(explainDrain(helper, name, err))
	if !d.Unfit {
		problems.Add(Uncordon(later, client, name))
	}
	return problems
}

// explainDrain names the pods that are left, and the budgets that hold them.
func explainDrain(helper *drain.Helper, name string, cause error) error {
	pods, _ := podsOn(helper, name)
	var held []string
	for _, pod := range pods {
		budgets, err := helper.Client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(helper.Ctx, metav1.ListOptions{})
		if err != nil || pod.DeletionTimestamp != nil {
			continue
		}
		for _, budget := range budgets.Items {
			if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) && budget.Status.DisruptionsAllowed == 0 {
				held = append(held, fmt.Sprintf("the PodDisruptionBudget %s allows no eviction of pod %s/%s", budget.Name, pod.Namespace, pod.Name))
			}
		}
	}
	if len(held) == 0 {
		return fmt.Errorf("drain %s: %w", name, cause)
	}
	return plan.Failf("DrainBlocked", "drain %s: %s", name, plan.Listed(held, "; ")).Thenf("give that workload more replicas, or loosen its budget, then %s", plan.RunAgain)
}

// Uncordon lifts our own cordon.
func Uncordon(ctx context.Context, client *kube.Client, name string) error {
	return editNode(ctx, client, name, func(node *corev1.Node) *kube.Patch {
		if node.Annotations[CordonedAnnotation] == "" {
			return nil
		}
		return kube.NewPatch(node).Pin().Annotate(CordonedAnnotation, "").Set(false, "spec", "unschedulable")
	})
}

func editNode(ctx context.Context, client *kube.Client, name string, build func(*corev1.Node) *kube.Patch) error {
	return Persist(ctx, func(ctx context.Context) error {
		node, err := client.Nodes().Get(ctx, "", name)
		if err == nil {
			_, err = client.Nodes().Edit(ctx, node, func(node *corev1.Node) (*kube.Patch, error) { return build(node), nil })
		}
		return err
	})
}
