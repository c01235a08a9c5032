package kube

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// API reads and writes one resource as values of T. T may hold just the fields that its user
// needs, because changes go out as patches.
type API[T any] struct {
	client   *Client
	kind     schema.GroupVersionKind
	plural   string
	dryRun   bool
	metaOnly bool
	pageSize int
	// fieldSelector narrows lists.
	fieldSelector string
	// subresource is empty, or holds the one that patches go to.
	subresource []string
}

// For returns the API of a resource.
func For[T any](client *Client, kind schema.GroupVersionKind, plural string) API[T] {
	return API[T]{client: client, kind: kind, plural: plural, pageSize: 500}
}

// DryRun returns an API whose writes the server judges but does not store.
func (a API[T]) DryRun() API[T] {
	a.dryRun = true
	return a
}

// Where returns the API with lists narrowed to the objects whose fields match.
func (a API[T]) Where(selector fields.Selector) API[T] {
	a.fieldSelector = selector.String()
	return a
}

// Status returns an API whose patches go to the status subresource.
func (a API[T]) Status() API[T] {
	a.subresource = []string{"status"}
	return a
}

// As returns the API for another Go type, such as one with fewer fields.
func As[U, T any](a API[T]) API[U] { return API[U](a) }

// Metadata returns an API for which the server leaves out everything but metadata.
func (a API[T]) Metadata() API[metav1.PartialObjectMetadata] {
	a.metaOnly = true
	return As[metav1.PartialObjectMetadata](a)
}

// Target names an object of this resource in a plan.
func (a API[T]) Target(namespace, name string) plan.Target {
	return plan.Target{Group: a.kind.Group, Kind: a.kind.Kind, Namespace: namespace, Name: name}
}

// Served reports whether the cluster has the resource.
func (a API[T]) Served(ctx context.Context) (bool, error) {
	resources, err := a.client.Resources(ctx, a.kind.GroupVersion())
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == a.plural }), err
}

// Get returns an object.
func (a API[T]) Get(ctx context.Context, namespace, name string) (*T, error) {
	return a.send(ctx, "get", a.request("GET", namespace).Name(name), a.Target(namespace, name))
}

// Find returns an object, or nil if the server says that there is none.
func (a API[T]) Find(ctx context.Context, namespace, name string) (*T, error) {
	object, err := a.Get(ctx, namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// Each calls visit for every object, a page at a time, so that the caller decides what stays
// in memory. raw is the object as it was sent, which is a tenth of the size of a decoded one.
func (a API[T]) Each(ctx context.Context, namespace, selector string, visit func(object *T, raw []byte)) error {
	return a.EachRaw(ctx, namespace, selector, func(raw []byte) error {
		object, err := Decode[T](raw)
		if err != nil {
			return fmt.Errorf("decode a %s: %w", a.kind.Kind, err)
		}
		visit(object, raw)
		return nil
	})
}

// EachRaw is Each for a caller that decodes only some of the objects.
func (a API[T]) EachRaw(ctx context.Context, namespace, selector string, visit func(raw []byte) error) error {
	accept := "application/json"
	if a.metaOnly {
		accept += ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	}
	var visiting errgroup.Group // One page is visited while the server makes the next.
	visiting.SetLimit(1)
	err := a.pages(ctx, func() *rest.Request {
		request := a.request("GET", namespace).Param("limit", strconv.Itoa(a.pageSize)).Param("labelSelector", selector)
		if a.fieldSelector != "" {
			request.Param("fieldSelector", a.fieldSelector)
		}
		return request.SetHeader("Accept", accept)
	}, func(body []byte) (string, error) {
		var page struct {
			Metadata metav1.ListMeta      `json:"metadata"`
			Items    []stdjson.RawMessage `json:"items"`
		}
		err := json.Unmarshal(body, &page)
		visiting.Go(func() error {
			for _, raw := range page.Items {
				if err := visit(raw); err != nil {
					return err
				}
			}
			return nil
		})
		return page.Metadata.Continue, err
	})
	return cmp.Or(err, visiting.Wait())
}

// pages hands each page's bytes to use, which returns its continue token. client-go's pager would decode whole objects.
func (a API[T]) pages(ctx context.Context, request func() *rest.Request, use func(body []byte) (next string, err error)) error {
	for next := ""; ; {
		body, err := read(request().Param("continue", next).Do(ctx))
		if err == nil {
			next, err = use(body)
		}
		if err != nil {
			return a.failure(ctx, "list "+a.resource(), err)
		}
		if next == "" {
			return nil
		}
	}
}

// List returns every object.
func (a API[T]) List(ctx context.Context, namespace, selector string) ([]*T, error) {
	var objects []*T
	err := a.Each(ctx, namespace, selector, func(object *T, _ []byte) { objects = append(objects, object) })
	return objects, err
}

// Names returns the name of every object. It asks for a bare table, since even metadata may
// hold a copy of the whole object. The answer comes from the server's cache, and may be a moment
// old: with an older etcd, a fresh one has the server decode every object.
func (a API[T]) Names(ctx context.Context) ([]string, error) {
	var names []string
	err := a.pages(ctx, func() *rest.Request {
		return a.request("GET", "").Param("resourceVersion", "0").Param("includeObject", "None").SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	}, func(body []byte) (string, error) {
		var page metav1.Table
		err := json.Unmarshal(body, &page)
		for _, row := range page.Rows {
			names = append(names, fmt.Sprint(row.Cells[0]))
		}
		return page.Continue, err
	})
	return names, err
}

func (a API[T]) resource() string {
	return schema.GroupResource{Group: a.kind.Group, Resource: a.plural}.String()
}

// Create stores a new object and returns it as the server has it.
func (a API[T]) Create(ctx context.Context, object metav1.Object) (*T, error) {
	request := a.request("POST", object.GetNamespace()).Param("fieldManager", FieldManager)
	return a.write(ctx, "create", request, object, object)
}

// Apply makes the fields that the object names ours, whoever had them, and removes those of ours that it lacks.
func (a API[T]) Apply(ctx context.Context, object metav1.Object) (*T, error) {
	request := a.request("PATCH", object.GetNamespace()).Name(object.GetName()).
		SetHeader("Content-Type", string(types.ApplyYAMLPatchType)).Param("fieldManager", FieldManager).Param("force", "true")
	return a.write(ctx, "apply", request, object, object)
}

// Update replaces the whole object, if it still has the given resourceVersion.
func (a API[T]) Update(ctx context.Context, object metav1.Object) (*T, error) {
	request := a.request("PUT", object.GetNamespace()).Name(object.GetName()).Param("fieldManager", FieldManager)
	return a.write(ctx, "update", request, object, object)
}

// Delete removes the object if it is still the one that was read. It is no error if it is gone.
func (a API[T]) Delete(ctx context.Context, object metav1.Object, options metav1.DeleteOptions) error {
	if options.Preconditions == nil {
		options.Preconditions = &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	}
	if a.dryRun {
		options.DryRun = []string{metav1.DryRunAll} // With a body, the server ignores the query.
	}
	a.metaOnly = false
	status := As[struct{}](a)
	_, err := status.write(ctx, "delete", status.request("DELETE", object.GetNamespace()).Name(object.GetName()), object, options)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (a API[T]) request(method, namespace string) *rest.Request {
	request := a.client.rest.Verb(method).AbsPath(groupPath(a.kind.GroupVersion())).
		NamespaceIfScoped(namespace, namespace != "").Resource(a.plural).
		SetHeader("Accept", "application/json").SetHeader("Content-Type", "application/json")
	if a.metaOnly {
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	}
	if a.dryRun && method != "GET" {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return request
}

func (a API[T]) write(ctx context.Context, verb string, request *rest.Request, object metav1.Object, body any) (*T, error) {
	if err := a.client.StillLocked(); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return a.send(ctx, verb, request.Body(encoded), a.Target(object.GetNamespace(), object.GetName()))
}

func (a API[T]) send(ctx context.Context, verb string, request *rest.Request, target plan.Target) (*T, error) {
	raw, err := read(request.Do(ctx))
	if err != nil {
		return nil, a.failure(ctx, verb+" "+target.String(), err)
	}
	object, err := Decode[T](raw)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", target, err)
	}
	return object, nil
}

// Decode reads an object from JSON, keeping large integers whole.
func Decode[T any](raw []byte) (*T, error) {
	object := new(T)
	// Unstructured's own decoder parses twice, and insists on a kind that list items may lack.
	if loose, ok := any(object).(*unstructured.Unstructured); ok {
		return object, json.Unmarshal(raw, &loose.Object)
	}
	return object, json.Unmarshal(raw, object)
}
