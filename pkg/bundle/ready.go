package bundle

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const deadlineExceeded = "ProgressDeadlineExceeded"

// IsWorkload reports whether the object runs pods.
func IsWorkload(object *kube.Object) bool {
	return object.GetKind() == "Deployment" || object.GetKind() == "DaemonSet"
}

// rollout has the fields of a Deployment and of a DaemonSet that tell how far it is.
type rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas       int32                          `json:"replicas"`
		Selector       metav1.LabelSelector           `json:"selector"`
		Template       corev1.PodTemplateSpec         `json:"template"`
		UpdateStrategy appsv1.DaemonSetUpdateStrategy `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		appsv1.DeploymentStatus `json:",inline"`
		DesiredNumberScheduled  int32 `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled  int32 `json:"updatedNumberScheduled"`
		NumberAvailable         int32 `json:"numberAvailable"`
	} `json:"status"`
}

func rolloutOf(workload *kube.Object) *rollout {
	r := &rollout{}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, r) // The server has checked the types.
	return r
}

func (r *rollout) target() plan.Target {
	return plan.Target{Group: appsv1.GroupName, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

func (r *rollout) isDaemonSet() bool { return r.Kind == "DaemonSet" }

// observed reports whether the status is about the current spec.
func (r *rollout) observed() bool { return r.Status.ObservedGeneration >= r.Generation }

// overdue reports whether a Deployment's controller has given up on the rollout.
func (r *rollout) overdue() bool {
	return r.observed() && slices.ContainsFunc(r.Status.Conditions, func(condition appsv1.DeploymentCondition) bool {
		return condition.Type == appsv1.DeploymentProgressing && condition.Reason == deadlineExceeded
	})
}

func (r *rollout) complete() bool {
	status := r.Status
	wanted, counts := r.Spec.Replicas, []int32{status.Replicas, status.UpdatedReplicas, status.AvailableReplicas}
	if r.isDaemonSet() {
		wanted, counts = status.DesiredNumberScheduled, []int32{status.UpdatedNumberScheduled, status.NumberAvailable}
	}
	return r.observed() && !r.overdue() && slices.Min(counts) == wanted && slices.Max(counts) == wanted
}

// probed reports whether every container has a readiness probe. Without one, a container counts
// as ready from the moment it starts, so the workload's status alone proves nothing.
func (r *rollout) probed() bool {
	return !slices.ContainsFunc(r.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe == nil })
}

func (r *rollout) pods(ctx context.Context, client *kube.Client) ([]*corev1.Pod, error) {
	return client.Pods().List(ctx, r.Namespace, metav1.FormatLabelSelector(&r.Spec.Selector))
}

// Ready reports whether a workload's status says that all its pods are current and available.
func Ready(workload *kube.Object) bool { return rolloutOf(workload).complete() }

// Fault says what is wrong with a workload that should be running, if anything is.
// An error with another reason than ReasonNotReady is a failed read, which leaves that unknown.
func Fault(ctx context.Context, client *kube.Client, workload *kube.Object, repair string) error {
	if replicas, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas"); found && replicas == 0 {
		return plan.Failf(reason.NotReady, "%s is scaled to zero", kube.TargetOf(workload)).Thenf("%s", repair)
	}
	r := rolloutOf(workload)
	if r.complete() && r.probed() {
		return nil
	}
	pods, err := r.pods(ctx, client)
	switch {
	case r.complete() && !slices.ContainsFunc(pods, isCrashing):
		return err
	case err != nil:
		return r.notReady(trouble{cause: err.Error()})
	default:
		return r.notReady(r.trouble(pods).explained(ctx, client))
	}
}
