// Package bundle keeps a set of objects in a cluster by server-side apply, and waits for its workloads.
package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// Our marks on each object.
const (
	// Label names the bundle.
	Label = "kubectl-machines.dev/part-of"
	// appliedAnnotation is a hash of what was applied. It tells when a release has dropped a field.
	appliedAnnotation = "kubectl-machines.dev/applied"
)

// Objects are a bundle's objects, in the order in which they are applied.
type Objects []*kube.Object

// Parse reads a manifest.
func Parse(text []byte) (Objects, error) {
	var objects Objects
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 {
			continue
		}
		object, err := kube.Decode[kube.Object](raw.Raw)
		if err != nil || object.GetKind() == "" || object.GetName() == "" {
			return nil, fmt.Errorf("document %d is not a Kubernetes object", len(objects)+1)
		}
		delete(object.Object, "status")
		objects = append(objects, object)
	}
}

// Find returns an object, or nil.
func (o Objects) Find(kind, name string) *kube.Object {
	if i := slices.IndexFunc(o, func(object *kube.Object) bool { return object.GetKind() == kind && object.GetName() == name }); i >= 0 {
		return o[i]
	}
	return nil
}

// Edit changes an object through its Go type. It fails if there is no such object.
func Edit[T any](objects Objects, kind, name string, edit func(*T) error) error {
	object, typed := objects.Find(kind, name), new(T)
	if object == nil {
		return fmt.Errorf("there is no %s %s", kind, name)
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
	if err == nil {
		err = edit(typed)
	}
	if err == nil {
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind, name, err)
	}
	delete(object.Object, "status")
	return nil
}

// ObjectOf returns one of Kubernetes' own types as an object.
func ObjectOf(typed runtime.Object) *kube.Object {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(fmt.Sprintf("convert a %T: %v", typed, err)) // Only other types fail, whatever their values.
	}
	return &kube.Object{Object: fields}
}
