package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ObjectsOf returns the API of a resource in the first version that serves it, or nil if none does.
func (c *Client) ObjectsOf(ctx context.Context, resource schema.GroupResource) (*API[Object], error) {
	versions, err := c.versionsOf(ctx, resource.Group)
	if err != nil {
		return nil, err
	}
	for _, version := range versions {
		gv := schema.GroupVersion{Group: resource.Group, Version: version}
		resources, err := c.Resources(ctx, gv)
		if err != nil {
			return nil, err
		}
		for _, served := range resources {
			if served.Name == resource.Resource {
				return new(For[Object](c, gv.WithKind(served.Kind), served.Name)), nil
			}
		}
	}
	return nil, nil
}

func (c *Client) versionsOf(ctx context.Context, group string) (versions []string, err error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	var all metav1.APIGroupList
	if err := c.readDocument(ctx, "/apis", &all); err != nil {
		return nil, explain("discover "+group, err)
	}
	for _, listed := range all.Groups {
		for _, version := range listed.Versions {
			if listed.Name == group {
				versions = append(versions, version.Version)
			}
		}
	}
	return versions, nil
}
