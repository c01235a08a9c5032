package kubeadm

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

const (
	// Autoscaler is the name of its Deployment in kube-system.
	Autoscaler = "cluster-autoscaler"
	// PoolLabel names the autoscaler's pool, on a server and on its Node.
	PoolLabel = "hcloud/node-group"
)

// Pools returns the names of the autoscaler's pools. The Deployment may be nil.
func Pools(autoscaler *appsv1.Deployment) (names []string) {
	if autoscaler == nil {
		return nil
	}
	container := autoscaler.Spec.Template.Spec.Containers[0]
	for _, arg := range slices.Concat(container.Command, container.Args) {
		if strings.HasPrefix(arg, "--nodes=") {
			names = append(names, arg[strings.LastIndex(arg, ":")+1:])
		}
	}
	return names
}
