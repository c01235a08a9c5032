package bind

import (
	"context"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// objectsIn returns the API of a CRD's objects in one version.
func objectsIn(client *kube.Client, crd *rules.CRD, version string) kube.API[kube.Object] {
	kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version, Kind: crd.Spec.Names.Kind}
	return kube.For[kube.Object](client, kind, crd.Spec.Names.Plural)
}

// objectsOf returns the API of the metadata of a CRD's objects.
func objectsOf(client *kube.Client, crd *rules.CRD) (kube.API[metav1.PartialObjectMetadata], error) {
	version := rules.ServedVersion(crd)
	api := objectsIn(client, crd, version).Metadata()
	if version == "" {
		return api, plan.Failf(reason.NotServed, "CRD %s serves no version, so its objects cannot be read", crd.Name).
			Thenf("serve one, then %s", plan.RunAgain)
	}
	return api, nil
}

// mayHaveObjects is false for a CRD that has never had a request.
func mayHaveObjects(crd *rules.CRD) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

func countObjects(ctx context.Context, client *kube.Client, crd *rules.CRD) (objects int, err error) {
	if !mayHaveObjects(crd) {
		return 0, nil
	}
	api, err := objectsOf(client, crd)
	if err == nil {
		err = api.Each(ctx, "", "", func(*metav1.PartialObjectMetadata, []byte) { objects++ })
	}
	return objects, err
}

// eachWhole visits every object once, in the version that shows the most of it.
func eachWhole(ctx context.Context, client *kube.Client, crd *rules.CRD, visit func(*kube.Object)) error {
	views := compat.Views(crd)
	if len(views) == 1 {
		return objectsIn(client, crd, views[0]).Each(ctx, "", "", func(object *kube.Object, _ []byte) { visit(object) })
	}
	fullest, err := fullestViews(ctx, client, crd, views)
	if err != nil {
		return err
	}
	for _, version := range views {
		err := objectsIn(client, crd, version).Each(ctx, "", "", func(object *kube.Object, _ []byte) {
			// One that is newer than the survey has no entry, and is taken in the first version.
			if views[fullest[object.GetUID()]] == version {
				visit(object)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// fullestViews returns for each object the index of the version in which it is largest.
// The server does not tell in which version an object is stored, but any other shows at most the same fields.
func fullestViews(ctx context.Context, client *kube.Client, crd *rules.CRD, views []string) (map[types.UID]int, error) {
	fullest, sizes := map[types.UID]int{}, map[types.UID]int{}
	for i, version := range views {
		err := objectsIn(client, crd, version).Each(ctx, "", "", func(object *kube.Object, _ []byte) {
			uid := object.GetUID()
			delete(object.Object, "metadata")
			if size := countValues(object.Object); size > sizes[uid] {
				fullest[uid], sizes[uid] = i, size
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return fullest, nil
}

func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			count += countValues(member)
		}
	case []any:
		for _, member := range value {
			count += countValues(member)
		}
	}
	return count
}

// rewriteObjects has the server store every object again: in the storage version, and with its defaults.
func (b *binder) rewriteObjects(ctx context.Context, crd *rules.CRD) error {
	api, err := objectsOf(b.client, crd)
	if err != nil {
		return err
	}
	plan.Doing(ctx, "rewriting the objects of "+crd.Name)
	var objects []*metav1.ObjectMeta
	err = api.Each(ctx, "", "", func(object *metav1.PartialObjectMetadata, _ []byte) {
		objects = append(objects, &metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name})
	})
	if err == nil {
		err = plan.InParallel(ctx, len(objects), b.concurrency, func(ctx context.Context, i int) error {
			return api.Rewrite(ctx, objects[i])
		})
	}
	if err != nil {
		return fmt.Errorf("rewrite the objects of %s: %w", crd.Name, err)
	}
	return nil
}
