package apiserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Object is an object of any kind.
type Object = unstructured.Unstructured

// Parse reads an object from YAML in the source code, and panics if it is broken.
func Parse(format string, args ...any) *Object {
	object := &Object{}
	encoded, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	if err == nil {
		err = json.Unmarshal(encoded, &object.Object)
	}
	if err != nil {
		panic(err)
	}
	return object
}

// Field returns the value at a dotted path, or nil.
func Field(object *Object, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	return value
}

// With sets the field at a dotted path to a value written in YAML, and returns the object.
func With(object *Object, path, value string) *Object {
	if err := unstructured.SetNestedField(object.Object, Parse("value: %s", value).Object["value"], strings.Split(path, ".")...); err != nil {
		panic(err)
	}
	return object
}

// Without removes the field at a dotted path, and returns the object.
func Without(object *Object, path string) *Object {
	unstructured.RemoveNestedField(object.Object, strings.Split(path, ".")...)
	return object
}

// Poll waits for a condition, for longer than a busy machine needs.
func Poll(ctx context.Context, done func() (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return done() })
}

// InstallCRD creates a CRD unless it is there, and waits until it is served.
func (s *Server) InstallCRD(ctx context.Context, crd *Object) (created bool, err error) {
	err = Poll(ctx, func() (bool, error) {
		live := crd.DeepCopy()
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(crd), live)
		if apierrors.IsNotFound(err) {
			created, err = true, s.Client.Create(ctx, live)
		}
		return live.GetDeletionTimestamp() == nil, err
	})
	if err != nil {
		return false, err
	}
	finder, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return false, err
	}
	versions, _ := Field(crd, "spec.versions").([]any)
	first, _ := versions[0].(map[string]any)
	return created, Poll(ctx, func() (bool, error) {
		list, err := finder.ServerResourcesForGroupVersion(fmt.Sprintf("%s/%s", Field(crd, "spec.group"), first["name"]))
		if err != nil {
			return false, client.IgnoreNotFound(err)
		}
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == Field(crd, "spec.names.plural") }), nil
	})
}

// List returns all objects of a kind, which are none if the kind is not served.
func (s *Server) List(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) ([]Object, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	err := s.Client.List(ctx, list, options...)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return list.Items, client.IgnoreNotFound(err)
}

// Purge deletes all objects of a kind, whatever their finalizers.
func (s *Server) Purge(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) error {
	objects, err := s.List(ctx, kind, options...)
	for i := 0; i < len(objects) && err == nil; i++ {
		if len(objects[i].GetFinalizers()) > 0 {
			err = client.IgnoreNotFound(s.Client.Patch(ctx, &objects[i], client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
		}
		if err == nil {
			err = client.IgnoreNotFound(s.Client.Delete(ctx, &objects[i]))
		}
	}
	return err
}

// ParseFile reads the objects of a YAML file, as kubectl would.
func ParseFile(path string) ([]*Object, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseAll(string(text))
}

// ParseAll reads the objects of a YAML stream, as kubectl would.
func ParseAll(text string) ([]*Object, error) {
	var objects []*Object
	for decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) > 0 {
			objects = append(objects, Parse("%s", raw.Raw))
		}
	}
}
