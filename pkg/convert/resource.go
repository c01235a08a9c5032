package convert

import (
	"cmp"
	"errors"
	"maps"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// maxObjectSize is more than etcd stores. Without it, each copy operation could double an object.
const maxObjectSize = 4 << 20

// resource is one of machine-controller's objects on its way through a build. It is a value:
// overlays share their base's, so nothing in it is changed in place.
type resource struct {
	kind schema.GroupVersionKind
	// encoded is the object as JSON, which is a tenth of its size as maps.
	encoded []byte
	// names and namespaces end with the present ones.
	names, namespaces   []string
	labels, annotations labels.Set

	// sources are the object's own document, and then those of its patches.
	sources []*document
	// patchErr is why a patch did not apply.
	patchErr error
	// oldPath is a part of a kustomization that we do not edit, and that names a field which is renamed.
	oldPath error
}

func (r resource) name() string { return r.names[len(r.names)-1] }

func (r resource) object() map[string]any {
	var object map[string]any
	_ = json.Unmarshal(r.encoded, &object) // It was encoded from one.
	return object
}

func newResource(object map[string]any, source *document) resource {
	r := resource{
		kind:       machine.KindOf(object),
		names:      []string{textAt(object, "metadata", "name")},
		namespaces: []string{cmp.Or(textAt(object, "metadata", "namespace"), "default")},
		sources:    []*document{source},
	}
	return r.with(object)
}

func (r resource) with(object map[string]any) resource {
	r.encoded, _ = json.Marshal(object) // It holds only what JSON has.
	r.labels = labels.Merge(r.labels, marksAt(object, "metadata", "labels"))
	r.annotations = labels.Merge(r.annotations, marksAt(object, "metadata", "annotations"))
	return r
}

// renamed gives the resource the name, namespace, labels and annotations of a kustomization.
func (r resource) renamed(kustomization map[string]any) resource {
	name := textAt(kustomization, "namePrefix") + r.name() + textAt(kustomization, "nameSuffix")
	r.names = appendNew(r.names, name)
	r.namespaces = appendNew(r.namespaces, textAt(kustomization, "namespace"))
	r.annotations = labels.Merge(r.annotations, marksAt(kustomization, "commonAnnotations"))
	r.labels = labels.Merge(r.labels, marksAt(kustomization, "commonLabels"))
	for _, entry := range listAt(kustomization, "labels") {
		r.labels = labels.Merge(r.labels, marksAt(entry, "pairs"))
	}
	return r
}

// use describes the resource to a patch.
func (r resource) use() use {
	object := r.object()
	datacenter, hasKey := fieldsAt(providerValue(object), "cloudProviderSpec")["datacenter"]
	return use{kind: r.kind, provider: statedProvider(object), emptyDatacenter: hasKey && isEmpty(datacenter)}
}

func isEmpty(value any) bool { return value == nil || value == "" }

// merged applies a strategic merge patch. kustomize has no schema for these kinds, so a list is
// replaced whole. A patch never changes what its object is.
func (r resource) merged(patch map[string]any) resource {
	patch = maps.Clone(patch)
	delete(patch, "apiVersion")
	delete(patch, "kind")
	delete(patch, "$patch")
	return r.with(merge(r.object(), patch))
}

func merge(object, patch map[string]any) map[string]any {
	if object == nil || patch["$patch"] == "replace" {
		object = map[string]any{}
	}
	for key, value := range patch {
		inner, isObject := value.(map[string]any)
		switch {
		case key == "$patch":
		case value == nil || inner["$patch"] == "delete":
			delete(object, key)
		case isObject:
			object[key] = merge(fieldsAt(object[key]), inner)
		default:
			object[key] = value
		}
	}
	return object
}

// operated applies a JSON 6902 patch, with the library that kustomize uses.
func (r resource) operated(operations []operation) resource {
	patched := r
	for _, o := range operations {
		encoded, _ := json.Marshal([]any{o.Object}) // It holds only what JSON has.
		patch, err := jsonpatch.DecodePatch(encoded)
		if err == nil {
			patched.encoded, err = patch.Apply(patched.encoded)
		}
		if err == nil && len(patched.encoded) > maxObjectSize {
			err = errors.New("the object grows past 4 MiB")
		}
		if err != nil {
			r.patchErr = cmp.Or(r.patchErr, err)
			return r
		}
	}
	return r.with(patched.object())
}
