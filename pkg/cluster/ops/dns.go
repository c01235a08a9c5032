package ops

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func coreDNS() *kube.Object {
	deployment := &kube.Object{}
	deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	deployment.SetNamespace(metav1.NamespaceSystem)
	deployment.SetName("coredns")
	return deployment
}

// dnsState is how CoreDNS is doing. It is empty for a cluster that does without.
type dnsState struct {
	// fault is why it does not work, or could not be read.
	fault error
	pods  []*corev1.Pod
	found bool
}

func observeDNS(ctx context.Context, client *kube.Client) dnsState {
	live, err := client.Objects(coreDNS().GroupVersionKind()).Find(ctx, metav1.NamespaceSystem, coreDNS().GetName())
	if live == nil {
		return dnsState{fault: err}
	}
	pods, err := dnsPods(ctx, client)
	if err != nil {
		return dnsState{fault: err}
	}
	return dnsState{fault: bundle.Fault(ctx, client, live, "scale it up again"), pods: pods, found: true}
}

// dnsPods returns those that are not on their way out.
func dnsPods(ctx context.Context, client *kube.Client) ([]*corev1.Pod, error) {
	pods, err := client.Pods().List(ctx, metav1.NamespaceSystem, "k8s-app=kube-dns")
	gone := func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed
	}
	return slices.DeleteFunc(pods, gone), err
}

// planDNSSpread keeps the loss of one host from taking DNS from a cluster with several control planes.
// kubeadm starts both pods while there is only one Node, and a rollout may crowd them too. The scheduler never moves them.
func (a *apply) planDNSSpread(needs ...*plan.Task) {
	if len(a.state.Hosts.ControlPlanes()) < 2 || lacksPodNetwork(a.spec, a.state) {
		return
	}
	grows := a.state.Hosts.ControlPlanes().Any(a.joins)
	if !grows && len(a.dnsReplaced) == 0 && crowdedDNSPod(a.seen.dns.pods, a.state.Nodes) == nil {
		return
	}
	a.plan.Add("Spread DNS", &plan.Task{
		Step:  plan.Step{Target: kube.TargetOf(coreDNS()), Action: plan.Update, Detail: "if its pods are all on one Node, move one of them"},
		Needs: plan.NonNil(needs...),
		Do:    func(ctx context.Context) error { return spreadDNS(ctx, a.session.API()) },
	})
}

// crowdedDNSPod returns a pod to evict if all run well on one Node, and the scheduler would rather put it on another.
func crowdedDNSPod(pods []*corev1.Pod, nodes node.List) *corev1.Pod {
	if len(pods) < 2 {
		return nil
	}
	pod := pods[0]
	for _, other := range pods {
		if other.Spec.NodeName != pod.Spec.NodeName || !isPodReady(other) {
			return nil
		}
	}
	avoidsItsKind := pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil
	wouldTake := func(n *corev1.Node) bool { return n.Name != pod.Spec.NodeName && takes(n, pod) }
	if !avoidsItsKind || !slices.ContainsFunc(nodes, wouldTake) {
		return nil
	}
	return pod
}

// takes reports whether the scheduler may put the pod on the Node, as far as its state, taints and labels go.
func takes(n *corev1.Node, pod *corev1.Pod) bool {
	repels := func(taint corev1.Taint) bool {
		tolerates := func(toleration corev1.Toleration) bool {
			return toleration.ToleratesTaint(klog.Logger{}, &taint, false)
		}
		return !slices.ContainsFunc(pod.Spec.Tolerations, tolerates)
	}
	selected := labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(n.Labels))
	return selected && !n.Spec.Unschedulable && node.TakesNoPods(n) == "" && !slices.ContainsFunc(n.Spec.Taints, repels)
}

func isPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// spreadDNS evicts one crowded pod, and waits for its successor.
func spreadDNS(ctx context.Context, client *kube.Client) error {
	pods, err := dnsPods(ctx, client)
	if err != nil {
		return err
	}
	nodes, err := node.ReadAll(ctx, client)
	if err != nil {
		return err
	}
	pod := crowdedDNSPod(pods, nodes)
	if pod == nil {
		return plan.ErrUnchanged
	}
	clientset, err := client.Clientset()
	if err != nil {
		return err
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if err := clientset.PolicyV1().Evictions(pod.Namespace).Evict(ctx, eviction); err != nil {
		return plan.Failf(reason.DrainBlocked, "evict pod %s/%s: %w", pod.Namespace, pod.Name, err).Thenf(plan.RunAgain)
	}
	plan.Doing(ctx, "wait for the new pod")
	return kube.Await(ctx, func(ctx context.Context) (bool, error) {
		now, err := dnsPods(ctx, client)
		ready := slices.DeleteFunc(now, func(pod *corev1.Pod) bool { return !isPodReady(pod) })
		return err == nil && len(ready) >= len(pods), kube.UnlessPassing(err)
	})
}
