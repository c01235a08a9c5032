package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is an object of any kind, with every field that it has.
type Object = unstructured.Unstructured

// Objects is the API of a kind whose plural is regular, as that of each of Kubernetes' own is.
func (c *Client) Objects(kind schema.GroupVersionKind) API[Object] {
	resource, _ := apimeta.UnsafeGuessKindToResource(kind)
	return For[Object](c, kind, resource.Resource)
}

// Pods is the API of Pods.
func (c *Client) Pods() API[corev1.Pod] {
	return For[corev1.Pod](c, corev1.SchemeGroupVersion.WithKind("Pod"), "pods")
}

// Secrets is the API of Secrets.
func (c *Client) Secrets() API[corev1.Secret] {
	return For[corev1.Secret](c, corev1.SchemeGroupVersion.WithKind("Secret"), "secrets")
}

// ConfigMaps is the API of ConfigMaps.
func (c *Client) ConfigMaps() API[corev1.ConfigMap] {
	return For[corev1.ConfigMap](c, corev1.SchemeGroupVersion.WithKind("ConfigMap"), "configmaps")
}

// Nodes is the API of Nodes.
func (c *Client) Nodes() API[corev1.Node] {
	return For[corev1.Node](c, corev1.SchemeGroupVersion.WithKind("Node"), "nodes")
}

// Endpoints is the API of Endpoints, which old controllers use as locks.
func (c *Client) Endpoints() API[Object] {
	return For[Object](c, corev1.SchemeGroupVersion.WithKind("Endpoints"), "endpoints")
}

// Deployments is the API of Deployments.
func (c *Client) Deployments() API[appsv1.Deployment] {
	return For[appsv1.Deployment](c, appsv1.SchemeGroupVersion.WithKind("Deployment"), "deployments")
}

// Leases is the API of Leases.
func (c *Client) Leases() API[coordinationv1.Lease] {
	return For[coordinationv1.Lease](c, coordinationv1.SchemeGroupVersion.WithKind("Lease"), "leases")
}

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// CRDs is the API of CustomResourceDefinitions. Its pages are short, as one may take a megabyte.
func (c *Client) CRDs() API[CRD] {
	api := For[CRD](c, apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), "customresourcedefinitions")
	api.pageSize = 100
	return api
}

// Namespaces is the API of Namespaces.
func (c *Client) Namespaces() API[corev1.Namespace] {
	return For[corev1.Namespace](c, corev1.SchemeGroupVersion.WithKind("Namespace"), "namespaces")
}

// Can asks the server whether the user may do something.
func (c *Client) Can(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	kind := authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview")
	review, err := For[authorizationv1.SelfSubjectAccessReview](c, kind, "selfsubjectaccessreviews").
		Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}})
	return err == nil && review.Status.Allowed, err
}
