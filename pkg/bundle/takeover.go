package bundle

import (
	"context"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// previewTakeOver asks about a whole replacement. A dry-run apply would keep the fields that
// kubectl still owns, and that a take-over drops.
func (c *Change) previewTakeOver(ctx context.Context) (result *kube.Object, err error) {
	whole := c.Wanted.DeepCopy()
	whole.SetLabels(labels.Merge(c.Live.GetLabels(), whole.GetLabels()))
	whole.SetAnnotations(labels.Merge(c.Live.GetAnnotations(), whole.GetAnnotations()))
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := c.api.Reread(ctx, c.Live)
		if err == nil {
			whole.SetResourceVersion(live.GetResourceVersion())
			result, err = c.api.DryRun().Update(ctx, whole)
		}
		return err
	})
	return result, err
}

// takeOver makes ours the fields that kubectl or an installer set, so that the next apply drops
// those that the release no longer has.
func (c *Change) takeOver(ctx context.Context) error {
	_, err := c.api.Edit(ctx, c.Live, func(live *kube.Object) (*kube.Patch, error) {
		upgraded, entries, installers := live.DeepCopy(), live.GetManagedFields(), sets.New[string]()
		for i, entry := range entries {
			if entry.Subresource == "" && c.takesFrom(entry.Manager) {
				installers.Insert(entry.Manager)
				entries[i].Operation = metav1.ManagedFieldsOperationUpdate // csaupgrade passes over applies.
				entries[i].FieldsV1 = withoutMetadata(entry.FieldsV1)
			}
		}
		upgraded.SetManagedFields(entries)
		if err := csaupgrade.UpgradeManagedFields(upgraded, installers, kube.FieldManager); err != nil {
			return nil, err
		}
		patch := kube.NewPatch(live).Pin().Annotate(corev1.LastAppliedConfigAnnotation, "")
		if len(installers) > 0 {
			patch.Set(upgraded.GetManagedFields(), "metadata", "managedFields")
		}
		// A defaulted rollingUpdate has no owner, and may not stand beside Recreate.
		if strategy, _, _ := unstructured.NestedMap(c.Wanted.Object, "spec", "strategy"); strategy["type"] == "Recreate" {
			patch.Set(strategy, "spec", "strategy")
		}
		return patch, nil
	})
	return err
}

// withoutMetadata lets labels and annotations stay, since they may be the user's own.
func withoutMetadata(owned *metav1.FieldsV1) *metav1.FieldsV1 {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(owned.GetRawBytes(), &fields) // The server wrote it.
	delete(fields, "f:metadata")
	rest := manifest.MustJSON(fields)
	return metav1.NewFieldsV1(string(rest))
}

// takesFrom reports whether a manager's fields become ours. In a workload nearly all do: a variable
// with another tool's value and our valueFrom would be refused.
func (c *Change) takesFrom(manager string) bool {
	if IsWorkload(c.Live) {
		return manager != "kubectl-rollout" && manager != kube.FieldManager
	}
	return isInstaller(manager)
}

// isInstaller leaves out kubectl's label, annotate and rollout, whose fields stay the user's.
func isInstaller(manager string) bool {
	return strings.HasPrefix(manager, "deploy@") || // k3s
		sets.New("kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-patch", "kubectl-edit", "kubectl-set", "kubectl-last-applied", "before-first-apply").Has(manager)
}

// RefuseManaged refuses objects that Flux, Argo CD or Helm would change back.
func RefuseManaged(ctx context.Context, client *kube.Client, changes []*Change) error {
	managers := client.Managers()
	for _, change := range changes {
		if change.Live == nil {
			continue
		}
		if err := managers.Refuse(ctx, change.Live, kube.TargetOf(change.Live)); err != nil {
			return err
		}
	}
	return nil
}
