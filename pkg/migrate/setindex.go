package migrate

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

type setMetadata = *metav1.PartialObjectMetadata

// setIndex has each namespace's sets as they were once the user had agreed. The API server reads every set of the
// namespace to answer a selector, so a list for each deployment would make its work quadratic.
type setIndex struct {
	mu          sync.Mutex
	byNamespace map[string]byController[setMetadata]
}

// setsOf returns the sets of a deployment. With fresh they are listed now, and otherwise they come from the index.
func (m *migration) setsOf(ctx context.Context, deployment *kube.Object, fresh bool) ([]setMetadata, error) {
	namespace := deployment.GetNamespace()
	list := func(selector string) (byController[setMetadata], error) {
		sets := byController[setMetadata]{}
		return sets, m.sets.Metadata().Each(ctx, namespace, selector, func(set setMetadata, _ []byte) {
			set.ManagedFields = nil
			sets.add(set)
		})
	}
	if fresh {
		sets, err := list(selectorOf(deployment).String())
		return sets.of(deployment), err
	}

	index := &m.setIndex
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.byNamespace[namespace] == nil {
		sets, err := list("")
		if err != nil {
			return nil, err
		}
		if index.byNamespace == nil {
			index.byNamespace = map[string]byController[setMetadata]{}
		}
		index.byNamespace[namespace] = sets
	}
	return index.byNamespace[namespace].of(deployment), nil
}

// progress is what moves on a deployment when it gets a new set: someone edits it, or the controller acts on an earlier edit.
type progress struct {
	generation, observed int64
	revision             string
}

func progressOf(deployment *kube.Object) progress {
	observed, _, _ := unstructured.NestedInt64(deployment.Object, "status", "observedGeneration")
	return progress{
		generation: deployment.GetGeneration(),
		observed:   observed,
		revision:   deployment.GetAnnotations()["machinedeployment.clusters.k8s.io/revision"],
	}
}
