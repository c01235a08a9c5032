package addons

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	inventoryLabel  = "kubectl-machines.dev/inventory"
	inventoryKey    = "inventory.json"
	inventoryFormat = 1
)

// record is what the cluster remembers of an add-on. It holds no secrets.
type record struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Cluster is the cluster's name, which pools have as a prefix.
	Cluster string `json:"cluster,omitempty"`
	// File has the settings from the last file, and Set those from --set, which lie over them.
	File    json.RawMessage   `json:"file,omitempty"`
	Set     map[string]string `json:"set,omitempty"`
	Objects []ref             `json:"objects"`
	// KeptFlags are from an install that was taken over. They lie under extraArgs, which is set as a whole.
	KeptFlags []string `json:"keptFlags,omitempty"`
	// PodCIDR is the file's, for a cluster that does not tell its own.
	PodCIDR string `json:"podCIDR,omitempty"`
	// Class outlives the StorageClass, which has to be deleted to be changed.
	Class *classChoices `json:"class,omitempty"`
	// Predecessors are listed from before an object is deleted until it is whole again.
	Predecessors []predecessor `json:"predecessors,omitempty"`
	// Unfinished is set while Objects also has those that are still to be pruned.
	Unfinished bool `json:"unfinished,omitempty"`

	stored *corev1.ConfigMap
}

// ref names an object.
type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func refOf(object *kube.Object) ref {
	return ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

func (r ref) kind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// in ignores the version, in which a release may differ from the last.
func (r ref) in(refs []ref) bool {
	return slices.ContainsFunc(refs, func(other ref) bool {
		return r.Kind == other.Kind && r.Namespace == other.Namespace && r.Name == other.Name && r.kind().Group == other.kind().Group
	})
}

func (r ref) find(ctx context.Context, client *kube.Client) (*kube.Object, error) {
	return client.Objects(r.kind()).Find(ctx, r.Namespace, r.Name)
}

// holdsData is true of the kinds that are never deleted, since what others made would go with them.
func (r ref) holdsData() bool { return r.Kind == "Namespace" || r.Kind == "CustomResourceDefinition" }

func inventoryName(addon string) string { return "kubectl-machines-addon-" + addon }

func readRecords(ctx context.Context, client *kube.Client) (map[string]*record, error) {
	stored, err := client.ConfigMaps().List(ctx, metav1.NamespaceSystem, inventoryLabel)
	records := map[string]*record{}
	for _, configMap := range stored {
		r := &record{stored: configMap}
		if err := json.Unmarshal([]byte(configMap.Data[inventoryKey]), r); err != nil || r.Format != inventoryFormat {
			return nil, plan.Failf(reason.UnknownFormat, "ConfigMap kube-system/%s is not an inventory that this release can read", configMap.Name).
				Thenf("update the plugin; if it was edited by hand, delete it and install that add-on again")
		}
		records[configMap.Labels[inventoryLabel]] = r
	}
	return records, err
}

func (r *record) encode() string {
	return string(manifest.MustJSON(r))
}

func (r *record) configMap(addon string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: inventoryName(addon), Labels: map[string]string{inventoryLabel: addon}},
		Data:       map[string]string{inventoryKey: r.encode()},
	}
}

// replace fails if another run has written since the plan was made, which is before the Lease is taken.
func (r *record) replace(ctx context.Context, api kube.API[corev1.ConfigMap], addon string, old *record) (err error) {
	if wanted := r.configMap(addon); old == nil {
		_, err = api.Create(ctx, wanted)
	} else {
		wanted.ResourceVersion = old.stored.ResourceVersion
		_, err = api.Apply(ctx, wanted)
	}
	return err
}
