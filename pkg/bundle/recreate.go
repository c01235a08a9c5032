package bundle

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Metadata is the labels and annotations of an object, kept for the one that replaces it.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// MetadataOf leaves out the annotations that only describe an earlier apply.
func MetadataOf(object *kube.Object) Metadata {
	m := Metadata{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
	delete(m.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(m.Annotations, appliedAnnotation)
	return m
}

// lackingIn returns the entries whose keys the object does not have.
func (m Metadata) lackingIn(object *kube.Object) Metadata {
	without := func(entries, present map[string]string) map[string]string {
		rest := maps.Clone(entries)
		for key := range present {
			delete(rest, key)
		}
		return rest
	}
	return Metadata{Labels: without(m.Labels, object.GetLabels()), Annotations: without(m.Annotations, object.GetAnnotations())}
}

// Restore returns the task that gives the object its predecessor's metadata, or nil if it will
// lack none. Result then shows that too. The task patches, since a later apply would drop what an
// earlier one has set.
func (c *Change) Restore(kept Metadata) *plan.Task {
	outcome := c.Result
	if outcome == nil {
		outcome = c.Live
	}
	lacking := kept.lackingIn(outcome)
	if len(lacking.Labels)+len(lacking.Annotations) == 0 {
		return nil
	}
	if c.Result != nil {
		c.Result = c.Result.DeepCopy()
		c.Result.SetLabels(labels.Merge(lacking.Labels, c.Result.GetLabels()))
		c.Result.SetAnnotations(labels.Merge(lacking.Annotations, c.Result.GetAnnotations()))
	}
	return &plan.Task{
		Step: plan.Step{Target: kube.TargetOf(c.Wanted), Action: plan.Update, Detail: "restore its labels and annotations"},
		Do:   func(ctx context.Context) error { return c.addMetadata(ctx, lacking) },
	}
}

func (c *Change) addMetadata(ctx context.Context, m Metadata) error {
	live, err := c.api.Get(ctx, c.Wanted.GetNamespace(), c.Wanted.GetName())
	if err != nil {
		return err
	}
	_, err = c.api.Edit(ctx, live, func(live *kube.Object) (*kube.Patch, error) {
		patch := kube.NewPatch(live)
		for key, value := range m.Labels {
			patch.SetLabel(key, value)
		}
		for key, value := range m.Annotations {
			patch.SetAnnotation(key, value)
		}
		return patch, nil
	})
	return err
}
