package restore

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
)

// placedPod is the little of a pod that decides its fate.
type placedPod struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		NodeName    string `json:"nodeName"`
		HostNetwork bool   `json:"hostNetwork"`
		Priority    string `json:"priorityClassName"`
	} `json:"spec"`
}

// deletePods deletes those of Nodes that are gone, and has the cluster's own start afresh.
// kubeadm would look for members of etcd where the old mirror pods say.
func (f Fitting) deletePods(ctx context.Context, client *kube.Client, kept node.List) error {
	stays := map[string]bool{"": !f.Isolated}
	for _, n := range kept {
		stays[n.Name] = true
	}
	var doomed []*metav1.ObjectMeta
	systemNamespaces := map[string]bool{}
	err := kube.As[placedPod](client.Pods()).Each(ctx, "", "", func(pod *placedPod, _ []byte) {
		if isSystemPod(pod) {
			systemNamespaces[pod.Namespace] = true
		}
		if !stays[pod.Spec.NodeName] || isSystemPod(pod) {
			doomed = append(doomed, &metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name})
		}
	})
	if err != nil {
		return err
	}
	for namespace := range systemNamespaces {
		if err := clearStatuses(ctx, client, namespace); err != nil {
			return err
		}
	}
	return deleteAll(ctx, client.Pods(), doomed)
}

// isSystemPod reports whether the pod is part of the control plane, the pod network or an add-on, and is made again if it is deleted.
func isSystemPod(pod *placedPod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || !slices.Contains([]string{"DaemonSet", "ReplicaSet"}, owner.Kind) {
		return pod.Annotations[corev1.MirrorPodAnnotationKey] != ""
	}
	return pod.Namespace == metav1.NamespaceSystem || pod.Spec.HostNetwork && pod.Spec.Priority == "system-node-critical"
}

// clearStatuses keeps a namespace's workloads from looking ready before their controllers have seen that the pods are gone.
func clearStatuses(ctx context.Context, client *kube.Client, namespace string) error {
	for _, kind := range []string{"DaemonSet", "ReplicaSet", "Deployment"} {
		api := client.Objects(appsv1.SchemeGroupVersion.WithKind(kind)).Metadata()
		workloads, err := api.List(ctx, namespace, "")
		if err != nil {
			return err
		}
		for _, workload := range workloads {
			if _, err := api.Status().Patch(ctx, kube.NewPatch(workload).Set(struct{}{}, "status")); err != nil {
				return err
			}
		}
	}
	return nil
}

func daemonSets(client *kube.Client) kube.API[appsv1.DaemonSet] {
	return kube.For[appsv1.DaemonSet](client, appsv1.SchemeGroupVersion.WithKind("DaemonSet"), "daemonsets")
}

// AwaitControllers waits until they have made the pods of each DaemonSet again, so that what the API says of health holds.
func AwaitControllers(ctx context.Context, client *kube.Client) error {
	return kube.Await(ctx, func(ctx context.Context) (bool, error) {
		all, err := daemonSets(client).List(ctx, "", "")
		isUnseen := func(set *appsv1.DaemonSet) bool {
			return set.Status.ObservedGeneration == 0 && set.DeletionTimestamp == nil
		}
		return err == nil && !slices.ContainsFunc(all, isUnseen), kube.UnlessPassing(err)
	})
}
