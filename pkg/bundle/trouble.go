package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	// settlingTime is how long a container with no readiness probe has to run before it counts as ready.
	settlingTime = 10 * time.Second
	// shortRun is the longest run after which an exit still counts as a crash at the start.
	shortRun = time.Minute
)

// troubleKind sorts troubles. A later one tells more about why a workload is not ready.
type troubleKind int

const (
	untroubled troubleKind = iota
	unready
	starting
	blocked
	crashed
)

// trouble is what holds a pod back or, with no pod, a whole workload.
type trouble struct {
	kind      troubleKind
	pod       *corev1.Pod
	container corev1.ContainerStatus
	// cause stays the same while the kubelet retries. detail may differ from try to try.
	cause, detail string
}

func (t trouble) text() string {
	return strings.TrimRight(t.cause+": "+oneLine(t.detail), ": ")
}

func (t trouble) String() string {
	if t.pod == nil {
		return t.text()
	}
	return "pod " + t.pod.Name + ": " + t.text()
}

// PodTrouble says what holds a pod back, as far as its status tells. It returns "" if nothing does.
func PodTrouble(pod *corev1.Pod) string { return troubleOf(pod).text() }

// isActive leaves out the pods that are being deleted, and those that were evicted and replaced.
func isActive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
}

func isCrashing(pod *corev1.Pod) bool { return troubleOf(pod).kind == crashed }

func worst(troubles []trouble) trouble {
	return slices.MaxFunc(append([]trouble{{}}, troubles...), func(a, b trouble) int { return cmp.Compare(a.kind, b.kind) })
}

func troubleOf(pod *corev1.Pod) trouble {
	if !isActive(pod) {
		return trouble{}
	}
	var troubles []trouble
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		t := containerTrouble(pod, container)
		t.container = container
		troubles = append(troubles, t)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			troubles = append(troubles, trouble{kind: blocked, cause: condition.Reason + ": " + oneLine(condition.Message)})
		}
	}
	if pod.Status.Phase == corev1.PodPending {
		troubles = append(troubles, trouble{kind: starting, cause: "it is pending"})
	}
	found := worst(troubles)
	found.pod = pod
	return found
}

func containerTrouble(pod *corev1.Pod, container corev1.ContainerStatus) trouble {
	name, waiting := container.Name, container.State.Waiting
	spec := specOf(pod, name)
	ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	// An init container is meant to end. Any other has crashed even with status 0.
	hasCrashed := ended != nil && (ended.ExitCode != 0 || !isInit(pod, name))
	unproven := container.State.Running != nil && spec.ReadinessProbe == nil &&
		endedEarly(container) && uptime(container) < provingTime(container)
	switch {
	case container.Ready && !unproven:
		return trouble{}
	case waiting != nil && strings.Contains(waiting.Reason, "Image"):
		cause := fmt.Sprintf("container %s cannot pull the image %s", name, cmp.Or(spec.Image, container.Image))
		return trouble{kind: blocked, cause: cause, detail: waiting.Reason + ": " + waiting.Message}
	case hasCrashed:
		cause := fmt.Sprintf("container %s ends with status %d (%s)", name, ended.ExitCode, ended.Reason)
		return trouble{kind: crashed, cause: cause, detail: lastWords(ended.Message)}
	case waiting != nil:
		kind := blocked
		if waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			kind = starting
		}
		return trouble{kind: kind, cause: fmt.Sprintf("container %s waits with %s", name, waiting.Reason), detail: waiting.Message}
	case container.State.Running != nil:
		return trouble{kind: unready, cause: fmt.Sprintf("container %s runs, and is not ready", name)}
	default:
		return trouble{}
	}
}

func specOf(pod *corev1.Pod, name string) corev1.Container {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == name {
			return container
		}
	}
	return corev1.Container{}
}

func isInit(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool { return container.Name == name })
}

// uptime is for a container that runs.
func uptime(container corev1.ContainerStatus) time.Duration {
	return time.Since(container.State.Running.StartedAt.Time)
}

// endedEarly reports whether the container's previous run ended soon after its start.
func endedEarly(container corev1.ContainerStatus) bool {
	last := container.LastTerminationState.Terminated
	return last != nil && last.FinishedAt.Sub(last.StartedAt.Time) < shortRun
}

// provingTime is how long a container has to run. After a crash it also has to outlive that run.
func provingTime(container corev1.ContainerStatus) time.Duration {
	if !endedEarly(container) {
		return settlingTime
	}
	last := container.LastTerminationState.Terminated
	return settlingTime + last.FinishedAt.Sub(last.StartedAt.Time)
}

// trouble returns the most telling reason why the workload is not ready.
func (r *rollout) trouble(pods []*corev1.Pod) trouble {
	var troubles []trouble
	for _, pod := range pods {
		troubles = append(troubles, troubleOf(pod))
	}
	if found := worst(troubles); found.kind != untroubled {
		return found
	}
	for _, condition := range r.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return trouble{cause: condition.Message}
		}
	}
	if r.complete() {
		return trouble{cause: fmt.Sprintf("its containers have no readiness probe, and have not yet run for %s", settlingTime)}
	}
	return trouble{cause: "its controller has made " + plan.Count(len(pods), "pod") + " so far"}
}

func (r *rollout) notReady(t trouble) error {
	state := "is not ready"
	if r.overdue() {
		state += " (" + deadlineExceeded + ")"
	}
	subject := strings.ToLower(r.Kind) + " " + r.Name
	if t.pod != nil {
		subject = "pod " + t.pod.Name
	}
	return plan.Failf(reason.NotReady, "%s %s: %s", r.target(), state, t).
		Thenf("see `kubectl describe %s -n %s`, fix the cause, then %s", subject, r.Namespace, plan.RunAgain)
}
