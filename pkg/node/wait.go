package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Afterwards is the context for tidying up, which outlives a timeout and Ctrl-C.
func Afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
}

// Persist repeats a call through the restart of an API server, or an election in etcd.
func Persist(ctx context.Context, call func(context.Context) error) error {
	for {
		err := call(ctx)
		if err == nil || !slices.Contains([]string{"Unreachable", "ServerError", "APIDown"}, plan.ReasonOf(err)) || kube.Sleep(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}

// AwaitNode waits until lacking, which is given nil for a missing Node, has nothing to say.
func (f *Fleet) AwaitNode(ctx context.Context, name string, lacking func(*corev1.Node) string) (node *corev1.Node, err error) {
	var cause string
	err = kube.Await(ctx, func(ctx context.Context) (bool, error) {
		latest, err := f.Client.Nodes().Find(ctx, "", name)
		var found string
		if err == nil {
			node, found = latest, lacking(latest)
		} else {
			found = err.Error()
		}
		// A read that the deadline has cut short says less than the one before it.
		if ctx.Err() == nil || cause == "" {
			cause = found
		}
		if cause != "" && ctx.Err() == nil {
			plan.Doing(ctx, "waiting: "+cause)
		}
		return cause == "", nil
	})
	if err != nil {
		return nil, plan.Failf("NotReady", "Node %s: %s", name, cause).
			Thenf("see `kubectl describe node %s`, and `journalctl -u kubelet` on the host; fix the cause, then %s", name, plan.RunAgain)
	}
	return node, nil
}

// Waits returns a task for each host that is about to join, or has joined and takes no pods.
func (f *Fleet) Waits(steps Steps, needs ...*plan.Task) []*plan.Task {
	var tasks []*plan.Task
	for _, h := range f.Hosts {
		name, lacking := h.NodeName(), TakesNoPods
		if f.Addressing.Ignores(name) || f.lacksCloudController() {
			lacking = lacksNetwork
		}
		unsettled := h.State == Joined && (lacking(h.Node) != "" || h.podTrouble != "")
		if len(h.Problems) > 0 || !h.Joins() && !unsettled {
			continue
		}
		if f.lacksCloudController() {
			f.Plan.Warn("the cluster has no cloud controller, so new Nodes take pods only once you have installed one")
		}
		tasks = append(tasks, &plan.Task{
			Step: plan.Step{Target: nodeTarget(name), Action: plan.Wait}, Needs: Present(append(slices.Clone(needs), steps[h])...),
			Do: func(ctx context.Context) error {
				_, err := f.AwaitNode(ctx, name, func(node *corev1.Node) string { return cmp.Or(f.networkPodTrouble(ctx, name), lacking(node)) })
				return err
			},
		})
	}
	return tasks
}

// lacksCloudController is true where the user is going to bring it.
func (f *Fleet) lacksCloudController() bool {
	return f.Cluster.ExternalCloud && f.Addressing.Controller == nil && f.Addressing.Unknown == nil
}

// networkPodTrouble says what holds back the CNI's pod or kube-proxy on a Node.
// The Node itself is ready as soon as the CNI's config is there, even if its agent then crashes.
func (f *Fleet) networkPodTrouble(ctx context.Context, name string) string {
	pods, err := f.Client.Pods().Where(fields.OneTermEqualSelector("spec.nodeName", name)).List(ctx, "", "")
	if err != nil {
		return err.Error()
	}
	for _, pod := range pods {
		owner := metav1.GetControllerOf(pod)
		if owner == nil || owner.Kind != "DaemonSet" || !pod.Spec.HostNetwork || pod.Spec.PriorityClassName != "system-node-critical" {
			continue
		}
		if trouble := bundle.PodTrouble(pod); trouble != "" {
			return fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, trouble)
		}
	}
	return ""
}

func nodeTarget(name string) plan.Target { return plan.Target{Kind: "Node", Name: name} }
