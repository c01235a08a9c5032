package kubeadm

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// storedText is a file that kubeadm keeps in a ConfigMap.
type storedText struct{ namespace, name, key string }

func storedClusterConfig() storedText {
	return storedText{metav1.NamespaceSystem, configName, configKey}
}

func storedKubeletConfig() storedText {
	return storedText{metav1.NamespaceSystem, "kubelet-config", "kubelet"}
}

func (s storedText) read(ctx context.Context, client *kube.Client) (string, error) {
	stored, err := client.ConfigMaps().Get(ctx, s.namespace, s.name)
	if err != nil {
		return "", err
	}
	return stored.Data[s.key], nil
}

// edit changes the text, unless the cluster does without that ConfigMap.
func (s storedText) edit(ctx context.Context, client *kube.Client, change func(string) (string, error)) error {
	stored, err := client.ConfigMaps().Find(ctx, s.namespace, s.name)
	if stored == nil {
		return err
	}
	_, err = client.ConfigMaps().Edit(ctx, stored, func(stored *corev1.ConfigMap) (*kube.Patch, error) {
		text, err := change(stored.Data[s.key])
		if err != nil {
			return nil, fmt.Errorf("ConfigMap %s/%s: %w", s.namespace, s.name, err)
		}
		if text == stored.Data[s.key] {
			return nil, nil
		}
		return kube.NewPatch(stored).Pin().Set(text, "data", s.key), nil
	})
	return err
}

// editYAML changes the text as a document with all its fields, of which our types have few. It reports whether that made a difference.
func (s storedText) editYAML(ctx context.Context, client *kube.Client, change func(map[string]any) error) (changed bool, err error) {
	err = s.edit(ctx, client, func(text string) (string, error) {
		document := map[string]any{}
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return "", err
		}
		before := runtime.DeepCopyJSON(document)
		err := change(document)
		changed = !reflect.DeepEqual(before, document)
		if err != nil || !changed {
			return text, err
		}
		return marshal(document), nil
	})
	return changed, err
}

func setCertSANs(config map[string]any, names []string) error {
	if len(names) == 0 {
		unstructured.RemoveNestedField(config, "apiServer", "certSANs")
		return nil
	}
	return unstructured.SetNestedStringSlice(config, names, "apiServer", "certSANs")
}

// StoreCertSANs has later joins use these names. It keeps every other setting.
func StoreCertSANs(ctx context.Context, client *kube.Client, names []string) error {
	changed, err := storedClusterConfig().editYAML(ctx, client, func(config map[string]any) error { return setCertSANs(config, names) })
	if err == nil && !changed {
		return plan.ErrUnchanged
	}
	return err
}

// StoreIdentity writes the cluster's name, version, names and endpoint where kubeadm, joining hosts and kube-proxy read them.
// It keeps every other setting.
func StoreIdentity(ctx context.Context, client *kube.Client, c Cluster) error {
	_, err := storedClusterConfig().editYAML(ctx, client, func(config map[string]any) error {
		config["clusterName"] = c.Name
		config["kubernetesVersion"] = c.Version
		config["controlPlaneEndpoint"] = c.Endpoint
		return setCertSANs(config, c.CertSANs)
	})
	if err != nil {
		return err
	}
	kubeconfigs := []storedText{
		{metav1.NamespacePublic, bootstrap.ConfigMapClusterInfo, bootstrap.KubeConfigKey},
		{metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf"},
	}
	pointAtEndpoint := func(text string) (string, error) { return withServer(text, "https://"+c.Endpoint) }
	for _, kubeconfig := range kubeconfigs {
		if err := kubeconfig.edit(ctx, client, pointAtEndpoint); err != nil {
			return err
		}
	}
	return nil
}

// withServer returns a kubeconfig that leads to that URL. One that does already is returned as it is.
func withServer(kubeconfig, server string) (string, error) {
	config, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		return "", err
	}
	changed := false
	for _, cluster := range config.Clusters {
		changed = changed || cluster.Server != server
		cluster.Server = server
	}
	if !changed {
		return kubeconfig, nil
	}
	text, err := clientcmd.Write(*config)
	return string(text), err
}

// StoredInitConfig returns the config for an init on that host with all the settings that the cluster has stored.
func StoredInitConfig(ctx context.Context, client *kube.Client, n Node) (string, error) {
	cluster, err := storedClusterConfig().read(ctx, client)
	if err != nil {
		return "", err
	}
	kubelet, err := storedKubeletConfig().read(ctx, client)
	return n.initDocument() + cluster + "\n---\n" + kubelet, err
}
