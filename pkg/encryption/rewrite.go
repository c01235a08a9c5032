package encryption

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Rewrite has the API server store every encrypted object again, and so with the config's new key. It changes no object's content.
// It passes over those that had the new key in stored, so that a rerun goes on where the last one stopped.
func Rewrite(ctx context.Context, client *kube.Client, c Config, stored Stored, concurrency int) error {
	done := map[string]bool{}
	for _, entry := range stored {
		done[entry.Revision] = c.NewKey.wrote(entry)
	}
	var problems plan.Problems
	for _, resource := range c.Resources() {
		problems.Add(rewriteResource(ctx, client, resource, done, concurrency))
	}
	return problems.Err()
}

// rewriteResource goes on after an object that is refused.
func rewriteResource(ctx context.Context, client *kube.Client, resource string, done map[string]bool, concurrency int) error {
	var api kube.API[kube.Object]
	var objects []*metav1.PartialObjectMetadata
	err := outlastRestart(ctx, client, func(ctx context.Context) error {
		found, err := client.ObjectsOf(ctx, schema.ParseGroupResource(resource))
		if found != nil {
			api = *found
			objects, err = api.Metadata().List(ctx, "", "")
		}
		return err
	})
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(object *metav1.PartialObjectMetadata) bool { return done[object.ResourceVersion] })
	plan.Doing(ctx, fmt.Sprintf("rewrite %d %s", len(objects), resource))
	failures := make([]error, len(objects))
	_ = plan.InParallel(ctx, len(objects), concurrency, func(ctx context.Context, i int) error {
		failures[i] = outlastRestart(ctx, client, func(ctx context.Context) error { return api.Rewrite(ctx, objects[i]) })
		return nil // Each keeps its own error.
	})
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d %s were not rewritten; the first: %w", len(failures), len(objects), resource, failures[0])
	}
	return nil
}

// outlastRestart repeats a call while an API server restarts. One that has only just started forbids everything, until it has read the roles.
func outlastRestart(ctx context.Context, client *kube.Client, call func(context.Context) error) error {
	err := kube.RetryTransient(ctx, call)
	if !apierrors.IsForbidden(err) || kube.Denied(err) {
		return err
	}
	if kube.Await(ctx, func(ctx context.Context) (bool, error) { return client.Ready(ctx) == nil, nil }) != nil {
		return err
	}
	return kube.RetryTransient(ctx, call)
}
