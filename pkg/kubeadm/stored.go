package kubeadm

import (
	"context"
	"fmt"
	"reflect"
	"slices"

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

// editYAML changes the text as a document. It reports whether that made a difference.
func (s storedText) editYAML(ctx context.Context, client *kube.Client, change func(map[string]any) error) (changed bool, err error) {
	err = s.edit(ctx, client, func(text string) (string, error) {
		edited, err := editYAML(text, change)
		changed = edited != text
		return edited, err
	})
	return changed, err
}

// editYAML changes a document with all its fields, of which our types have few. If nothing changes, the text stays as it is.
func editYAML(text string, change func(map[string]any) error) (string, error) {
	document := map[string]any{}
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return text, err
	}
	before := runtime.DeepCopyJSON(document)
	if err := change(document); err != nil || reflect.DeepEqual(before, document) {
		return text, err
	}
	return marshal(document), nil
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

// AddCertSAN has later joins use one more name.
func AddCertSAN(ctx context.Context, client *kube.Client, name string) error {
	_, err := storedClusterConfig().editYAML(ctx, client, func(config map[string]any) error {
		return editList(config, []string{"apiServer", "certSANs"}, func(names []string) []string {
			if slices.Contains(names, name) {
				return names
			}
			return append(names, name)
		})
	})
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
	pointAtEndpoint := func(text string) (string, error) { return withServer(text, "https://"+c.Endpoint) }
	if err := (storedText{metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf"}).edit(ctx, client, pointAtEndpoint); err != nil {
		return err
	}
	if err := restartKubeProxy(ctx, client, c.Endpoint); err != nil {
		return err
	}
	// This one is last, since it is where we read the endpoint, and so tells a rerun that all is done.
	return storedText{metav1.NamespacePublic, bootstrap.ConfigMapClusterInfo, bootstrap.KubeConfigKey}.edit(ctx, client, pointAtEndpoint)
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
