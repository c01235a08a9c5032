package kubeadm

import (
	"context"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// convert copies a value into another type that has the same JSON.
func convert[From, To any](from From, to *To) error { return yaml.Unmarshal([]byte(marshal(from)), to) }

// editList changes a list of a document as typed items. It writes nothing unless the items change.
func editList[List ~[]Item, Item any](document map[string]any, path []string, change func(List) List) error {
	var before List
	if stored, _, _ := unstructured.NestedFieldNoCopy(document, path...); stored != nil {
		if err := convert(stored, &before); err != nil {
			return err
		}
	}
	after := change(slices.Clone(before))
	switch {
	case len(before)+len(after) == 0, reflect.DeepEqual(before, after):
		return nil
	case len(after) == 0:
		unstructured.RemoveNestedField(document, path...)
		return nil
	}
	var items []any
	if err := convert(after, &items); err != nil {
		return err
	}
	return unstructured.SetNestedSlice(document, items, path...)
}

// WithSettings returns the text of a ClusterConfiguration with the settings, and without earlier ones of ours. It reports whether that differs.
func WithSettings(text string, wanted Settings, earlier History) (edited string, changed bool, err error) {
	edited, err = editYAML(text, func(config map[string]any) error { return wanted.applyTo(config, earlier) })
	return edited, edited != text, err
}

// StoreSettings has later joins and upgrades use the settings.
func StoreSettings(ctx context.Context, client *kube.Client, wanted Settings, earlier History) error {
	_, err := storedClusterConfig().editYAML(ctx, client, func(config map[string]any) error { return wanted.applyTo(config, earlier) })
	return err
}

// ConfigWithoutSettings returns the config from which kubeadm renders a host's manifests as they would be without any settings of ours.
func ConfigWithoutSettings(c Cluster, n Node, earlier History) (string, error) {
	text, _, err := WithSettings(c.Config.Text, Settings{}, earlier)
	return n.initDocument() + text, err
}

// ExtraArgs returns the values of each flag that the stored config gives a component.
func (c ClusterConfiguration) ExtraArgs(component Component) map[string][]string {
	var document map[string]any
	var flags args
	_ = yaml.Unmarshal([]byte(c.Text), &document) // It has been read before.
	stored, _, _ := unstructured.NestedFieldNoCopy(document, append(component.section(), "extraArgs")...)
	_ = convert(stored, &flags) // kubeadm itself would refuse any other shape.
	values := map[string][]string{}
	for _, flag := range flags {
		values[flag.Name] = append(values[flag.Name], flag.Value)
	}
	return values
}

// ReadKubeletConfig returns the text that all kubelets share. It is empty if the cluster has none.
func ReadKubeletConfig(ctx context.Context, client *kube.Client) (string, error) {
	text, err := storedKubeletConfig().read(ctx, client)
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	return text, err
}
