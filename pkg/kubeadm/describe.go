package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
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
	config := &ClusterConfiguration{}
	if err := yaml.Unmarshal([]byte(stored.Data[configKey]), config); err != nil {
		return nil, plan.Failf("Invalid", "ConfigMap kube-system/%s: %w", configName, err).Thenf("mend it with `kubectl edit`")
	}
	return config, nil
}

// Describe reads what a new member has to know, through the API alone.
func Describe(ctx context.Context, client *kube.Client) (*Cluster, error) {
	config, err := ReadClusterConfiguration(ctx, client)
	if err != nil {
		return nil, err
	}
	info, err := client.ConfigMaps().Find(ctx, metav1.NamespacePublic, bootstrap.ConfigMapClusterInfo)
	if err != nil {
		return nil, err
	}
	if config == nil || info == nil {
		return nil, plan.Failf("NotKubeadm", "this is no kubeadm cluster: it lacks the ConfigMap kube-system/%s or kube-public/cluster-info", configName).Thenf("check the context")
	}
	c := &Cluster{
		Version: config.KubernetesVersion, PodCIDR: config.Networking.PodSubnet, ServiceCIDR: config.Networking.ServiceSubnet,
		CertSANs: config.APIServer.CertSANs, Config: *config,
	}
	if c.Endpoint, c.Pins, err = serverIn([]byte(info.Data[bootstrap.KubeConfigKey])); err != nil {
		return nil, plan.Failf("Invalid", "ConfigMap kube-public/cluster-info: %w", err).Thenf("mend it with `kubeadm init phase bootstrap-token` on a control plane")
	}
	if c.Record, err = readRecord(ctx, client); err != nil {
		return nil, err
	}
	c.Name, c.Packages, c.ExternalCloud = cmp.Or(c.Record.Name, config.ClusterName), c.Record.Packages, c.Record.ExternalCloud
	return c, nil
}

// serverIn returns the endpoint and the CAs' hashes from one of kubeadm's kubeconfigs.
func serverIn(kubeconfig []byte) (endpoint string, hashes []string, err error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return "", nil, err
	}
	for _, cluster := range config.Clusters {
		server, err := url.Parse(cluster.Server)
		if err != nil {
			return "", nil, err
		}
		cas, err := cert.ParseCertsPEM(cluster.CertificateAuthorityData)
		return net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")), pins(cas), err
	}
	return "", nil, errors.New("it names no cluster")
}

// Admin takes the certificates from admin.conf, and nothing else: a host's file must not run a program here.
func Admin(adminConf []byte) (admin rest.TLSClientConfig, err error) {
	if config, err := clientcmd.Load(adminConf); err == nil {
		if current := config.Contexts[config.CurrentContext]; current != nil && config.Clusters[current.Cluster] != nil && config.AuthInfos[current.AuthInfo] != nil {
			user := config.AuthInfos[current.AuthInfo]
			admin = rest.TLSClientConfig{CAData: config.Clusters[current.Cluster].CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData}
		}
	}
	if len(admin.CAData) == 0 || len(admin.CertData) == 0 {
		return admin, plan.Failf("Invalid", "/etc/kubernetes/admin.conf is missing, or holds no certificate").Thenf("run `kubeadm init phase kubeconfig admin` on the host")
	}
	return admin, nil
}

// StoreCertSANs has later joins use these names. It keeps every other setting.
func StoreCertSANs(ctx context.Context, client *kube.Client, names []string) error {
	stored, err := client.ConfigMaps().Get(ctx, metav1.NamespaceSystem, configName)
	if err != nil {
		return err
	}
	_, err = client.ConfigMaps().Edit(ctx, stored, func(stored *corev1.ConfigMap) (*kube.Patch, error) {
		var typed ClusterConfiguration
		var whole map[string]any
		text := []byte(stored.Data[configKey])
		if err := errors.Join(yaml.Unmarshal(text, &typed), yaml.Unmarshal(text, &whole)); err != nil {
			return nil, fmt.Errorf("ConfigMap kube-system/%s: %w", configName, err)
		}
		if slices.Equal(typed.APIServer.CertSANs, names) {
			return nil, plan.ErrUnchanged
		}
		apiServer, _ := whole["apiServer"].(map[string]any)
		if apiServer == nil {
			apiServer = map[string]any{}
		}
		apiServer["certSANs"], whole["apiServer"] = names, apiServer
		return kube.NewPatch(stored).Pin().Set(marshal(whole), "data", configKey), nil
	})
	return err
}
