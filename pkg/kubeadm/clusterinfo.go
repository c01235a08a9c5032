package kubeadm

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	configName = "kubeadm-config"
	configKey  = "ClusterConfiguration"
)

// ReadClusterConfiguration returns nil for a cluster that kubeadm did not make.
func ReadClusterConfiguration(ctx context.Context, client *kube.Client) (*ClusterConfiguration, error) {
	stored, err := client.ConfigMaps().Find(ctx, metav1.NamespaceSystem, configName)
	if stored == nil {
		return nil, err
	}
	config := &ClusterConfiguration{Text: stored.Data[configKey]}
	if err := yaml.Unmarshal([]byte(stored.Data[configKey]), config); err != nil {
		return nil, plan.Failf(reason.Invalid, "ConfigMap kube-system/%s: %w", configName, err).Thenf("fix it with `kubectl edit`")
	}
	return config, nil
}

// ReadClusterInfo reads what a new member has to know, through the API alone.
func ReadClusterInfo(ctx context.Context, client *kube.Client) (Cluster, error) {
	config, err := ReadClusterConfiguration(ctx, client)
	if err != nil {
		return Cluster{}, err
	}
	info, err := client.ConfigMaps().Find(ctx, metav1.NamespacePublic, bootstrap.ConfigMapClusterInfo)
	if err != nil {
		return Cluster{}, err
	}
	if config == nil || info == nil {
		return Cluster{}, plan.Failf(reason.NotKubeadm, "this is no kubeadm cluster: it lacks the ConfigMap kube-system/%s or kube-public/cluster-info", configName).
			Thenf("check the context")
	}
	server, err := pki.ServerIn([]byte(info.Data[bootstrap.KubeConfigKey]))
	if err != nil {
		return Cluster{}, plan.Failf(reason.Invalid, "ConfigMap kube-public/cluster-info: %w", err).
			Thenf("fix it with `kubeadm init phase bootstrap-token` on a control plane")
	}
	return Cluster{
		Name:        config.ClusterName,
		Version:     config.KubernetesVersion,
		Endpoint:    server.Endpoint,
		PodCIDR:     config.Networking.PodSubnet,
		ServiceCIDR: config.Networking.ServiceSubnet,
		CertSANs:    config.APIServer.CertSANs,
		CAHashes:    server.CAHashes,
		Config:      *config,
	}, nil
}
