package bundle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// The pause between two looks at the pods grows with the wait, within these bounds.
const (
	shortestPause = 2 * time.Second
	longestPause  = 10 * time.Second
)

// Settled reports whether Await would have nothing to wait for.
func Settled(ctx context.Context, client *kube.Client, workload *kube.Object) bool {
	w := &waiter{client: client, rollout: rolloutOf(workload)}
	if w.complete() && w.probed() {
		return true
	}
	done, _, err := w.look(ctx)
	return done && err == nil
}

// Await waits until a workload is ready and stays so, and meanwhile says what holds a pod back.
// It does not wait for a DaemonSet's pods on unreachable Nodes.
func Await(ctx context.Context, client *kube.Client, workload *kube.Object) error {
	now := time.Now()
	w := &waiter{client: client, rollout: rolloutOf(workload), began: now, nextLook: now.Add(shortestPause)}
	api := client.Objects(workload.GroupVersionKind())
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		live, err := api.Get(ctx, workload.GetNamespace(), workload.GetName())
		if ctx.Err() == nil {
			w.unread = err
		}
		if err != nil {
			return false, kube.UnlessPassing(err)
		}
		return w.poll(ctx, rolloutOf(live))
	})
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	cause := plan.Step{}.Stopped(w.diagnose(ctx))
	return plan.Failf(cause.Reason, "timed out: %s", cause.Message).Thenf("%s", cause.Next)
}

// waiter is the state of one wait.
type waiter struct {
	client *kube.Client
	*rollout

	began, nextLook time.Time
	// wasComplete is what the last poll saw, and wasInTime whether any has seen the rollout within its deadline.
	wasComplete, wasInTime bool
	// lastStart is the latest start of a container by its Node's clock, and seenAt when we saw that by ours.
	lastStart, seenAt time.Time
	// unread is why the last poll could not read the workload.
	unread error
	// said is the trouble that the user was told last.
	said trouble
}

// poll reports whether the wait is over. It reads pods only now and then.
func (w *waiter) poll(ctx context.Context, latest *rollout) (bool, error) {
	w.rollout = latest
	if w.complete() && w.probed() {
		return true, nil
	}
	// A deadline that had passed before the wait does not end it: this run may have fixed the cause.
	if w.overdue() && w.wasInTime {
		return false, w.diagnose(ctx)
	}
	w.wasInTime = !w.overdue()

	justCompleted := w.complete() && !w.wasComplete
	w.wasComplete = w.complete()
	if !justCompleted && time.Now().Before(w.nextLook) {
		return false, nil
	}
	w.nextLook = time.Now().Add(min(max(time.Since(w.began)/10, shortestPause), longestPause))
	done, pods, err := w.look(ctx)
	if !done && len(pods) > 0 {
		w.say(ctx, w.trouble(pods))
	}
	return done, err
}

// look judges the workload by its pods, and returns those that count. An error ends the wait.
func (w *waiter) look(ctx context.Context) (done bool, pods []*corev1.Pod, err error) {
	pods, err = w.pods(ctx, w.client)
	if err != nil && w.complete() {
		return false, nil, kube.UnlessPassing(err)
	}
	done = w.complete()
	if !done && w.isDaemonSet() && w.observed() {
		var unreachable []string
		pods, unreachable = onReachableNodes(ctx, w.client, pods)
		done, err = w.completeWithout(unreachable, pods)
		return done && w.steady(pods), pods, err
	}
	return done && w.steady(pods), pods, nil
}

// steady reports whether the containers have run for long enough to be trusted without a probe.
func (w *waiter) steady(pods []*corev1.Pod) bool {
	if w.probed() {
		return true
	}
	var containers []corev1.ContainerStatus
	for _, pod := range pods {
		if isActive(pod) {
			containers = append(containers, pod.Status.ContainerStatuses...)
		}
	}
	for _, container := range containers {
		running := container.State.Running
		if running == nil {
			return false
		}
		if running.StartedAt.After(w.lastStart) {
			w.lastStart, w.seenAt = running.StartedAt.Time, time.Now()
		}
	}
	return !slices.ContainsFunc(containers, func(container corev1.ContainerStatus) bool {
		// Our own count ends the wait where a Node's clock is ahead of ours.
		return max(uptime(container), time.Since(w.seenAt)) < provingTime(container)
	})
}

// say tells the user about a trouble, unless it is the one that they know.
func (w *waiter) say(ctx context.Context, t trouble) {
	if t.pod == nil {
		return
	}
	if t.kind == starting {
		t = t.explained(ctx, w.client) // Its cause is in the Events.
	}
	if t.cause == w.said.cause {
		return
	}
	if t.kind == crashed {
		t = t.explained(ctx, w.client)
	}
	w.said = t
	plan.Doing(ctx, t.String())
}

// diagnose says why the workload is not ready.
func (w *waiter) diagnose(ctx context.Context) error {
	pods, err := w.pods(ctx, w.client)
	if err := cmp.Or(w.unread, err); err != nil {
		return w.notReady(trouble{cause: err.Error()})
	}
	return w.notReady(w.trouble(pods).explained(ctx, w.client))
}
