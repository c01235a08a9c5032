package addons

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// PoolLabel names the autoscaler's pool, on a server and on its Node.
const PoolLabel = infra.AutoscalerLabel

// PoolNames returns the names of the pools that the cluster's autoscaler has, whoever has installed it.
func PoolNames(ctx context.Context, client *kube.Client) ([]string, error) {
	autoscaler, err := client.Deployments().Find(ctx, metav1.NamespaceSystem, autoscalerName)
	return poolsOf(autoscaler), err
}

// poolsOf reads the pools' names from the autoscaler's flags. The Deployment may be nil.
func poolsOf(autoscaler *appsv1.Deployment) (names []string) {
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

// RenewUserData plans to give the pools the user data that the cluster calls for by now. The autoscaler keeps its stored settings.
func RenewUserData(ctx context.Context, client *kube.Client, cloud *hetzner.Cloud, concurrency int) (*plan.Plan, error) {
	records, err := readRecords(ctx, client)
	if err != nil || records[autoscalerName] == nil {
		return &plan.Plan{}, err
	}
	p, _, err := Install(ctx, client, Request{Names: []string{autoscalerName}, Cloud: cloud, Concurrency: concurrency})
	return p, err
}
