package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is an object of any kind, with every field that it has.
type Object = unstructured.Unstructured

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

// CRDs is the API of CustomResourceDefinitions.
func (c *Client) CRDs() API[Object] {
	kind := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	return For[Object](c, kind, "customresourcedefinitions")
}
