package kube

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ClusterScopedOwner returns the object that a reference names, or nil if there is no
// cluster-scoped object with that UID.
func (c *Client) ClusterScopedOwner(ctx context.Context, ref metav1.OwnerReference) (*metav1.PartialObjectMetadata, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	resources, err := c.Resources(ctx, kind.GroupVersion())
	for _, resource := range resources {
		if resource.Kind != ref.Kind || resource.Namespaced || strings.Contains(resource.Name, "/") {
			continue
		}
		owner, err := For[Object](c, kind, resource.Name).Metadata().Find(ctx, "", ref.Name)
		if owner == nil || owner.UID != ref.UID {
			return nil, err
		}
		return owner, nil
	}
	return nil, err
}
