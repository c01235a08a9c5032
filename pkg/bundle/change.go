package bundle

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Change is what one object needs.
type Change struct {
	// Live is nil for an object that is absent.
	Wanted, Live *kube.Object
	// Result is the object as the server would store it. It is nil if nothing changes.
	Result *kube.Object
	Action plan.Action

	api kube.API[kube.Object]
	// unverified is set if the server cannot judge the object yet, as when its namespace is to come.
	unverified bool
}

// Read marks the objects as the bundle's, and reads what the cluster has of them.
func Read(ctx context.Context, client *kube.Client, name string, objects Objects, concurrency int) ([]*Change, error) {
	changes := make([]*Change, len(objects))
	return changes, plan.InParallel(ctx, len(objects), concurrency, func(ctx context.Context, i int) (err error) {
		c := &Change{Wanted: objects[i], api: client.Objects(objects[i].GroupVersionKind()), Action: plan.Create}
		c.Live, err = c.api.Find(ctx, c.Wanted.GetNamespace(), c.Wanted.GetName())
		if c.Live != nil {
			c.Action = plan.Update
			keepSelector(c.Live, c.Wanted)
		}
		changes[i] = c
		mark(c.Wanted, name)
		return err
	})
}

func mark(object *kube.Object, name string) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{Label: name}))
	if object.GetKind() != "Secret" {
		encoded := manifest.MustJSON(object.Object)
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{appliedAnnotation: fmt.Sprintf("%.8x", sha256.Sum256(encoded))}))
	}
}

// keepSelector spares a workload its recreation: a selector cannot change, and builds of one release differ in it.
func keepSelector(live, wanted *kube.Object) {
	selector, found, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
	if !found || !IsWorkload(wanted) {
		return
	}
	podLabels, _, _ := unstructured.NestedStringMap(wanted.Object, "spec", "template", "metadata", "labels")
	_ = unstructured.SetNestedStringMap(wanted.Object, labels.Merge(podLabels, selector), "spec", "template", "metadata", "labels")
	_ = unstructured.SetNestedStringMap(wanted.Object, selector, "spec", "selector", "matchLabels")
}

// Foreign reports whether the object exists, and someone else made it.
func (c *Change) Foreign() bool { return c.Live != nil && c.Live.GetLabels()[Label] == "" }

// Judge finds out what would change, and returns all that the server would refuse.
func Judge(ctx context.Context, changes []*Change, concurrency int) error {
	refusals := make([]error, len(changes))
	_ = plan.InParallel(ctx, len(changes), concurrency, func(ctx context.Context, i int) error {
		refusals[i] = changes[i].judge(ctx)
		return nil
	})
	var problems plan.Problems
	for _, err := range refusals {
		problems.Add(err)
	}
	return problems.Err()
}

func (c *Change) judge(ctx context.Context) (err error) {
	switch {
	case c.Live != nil && c.Live.GetDeletionTimestamp() != nil:
		return plan.Skipf(reason.Terminating, "%s is being deleted", kube.TargetOf(c.Live)).Thenf("wait until it is gone, then %s", plan.RunAgain)
	case c.Live != nil && covers(c.Live.Object, c.Wanted.Object):
		return nil // This spares the server a dry run, which is slow for a CRD.
	case c.Foreign():
		c.Result, err = c.previewTakeOver(ctx)
	default:
		c.Result, err = c.api.DryRun().Apply(ctx, c.Wanted)
	}
	switch {
	case c.Live == nil && apierrors.IsNotFound(err):
		c.Result, c.unverified = c.Wanted, true
	case c.Live != nil && recreatable(c.Wanted, err):
		c.Result, c.Action = c.Wanted, plan.Replace
	case err != nil:
		return err
	case c.Live != nil && reflect.DeepEqual(Content(c.Live), Content(c.Result)):
		c.Result = nil
	}
	return nil
}

// covers reports whether the live value has all that the wanted one names.
func covers(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range wanted {
			if !covers(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, covers)
	default:
		return wanted == nil || live == wanted || (live == nil && reflect.ValueOf(wanted).IsZero())
	}
}

// recreatable is for the kinds that hold no data and run no pods.
func recreatable(object *kube.Object, err error) bool {
	return apierrors.IsInvalid(err) && !kube.Denied(err) &&
		slices.Contains([]string{"CSIDriver", "StorageClass", "RoleBinding", "ClusterRoleBinding"}, object.GetKind()) &&
		slices.ContainsFunc([]string{"immutable", "cannot change", "are forbidden"}, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

// Content returns an object without what the server keeps about it.
func Content(object *kube.Object) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	bare := &kube.Object{Object: content}
	delete(content, "metadata")
	bare.SetName(object.GetName())
	bare.SetNamespace(object.GetNamespace())
	bare.SetLabels(object.GetLabels())
	if annotations := object.GetAnnotations(); len(annotations) > 0 {
		delete(annotations, "kubectl.kubernetes.io/last-applied-configuration") // It may hold a token.
		bare.SetAnnotations(annotations)
	}
	return content
}

// Task returns the task that makes the change.
func (c *Change) Task() *plan.Task {
	task := &plan.Task{Step: plan.Step{Target: kube.TargetOf(c.Wanted), Action: c.Action}}
	switch {
	case c.Result == nil:
		return task
	case c.Action == plan.Replace:
		task.Detail = "the server refuses to change it"
	case c.Foreign():
		task.Detail = "take it over"
	}
	task.Do = c.Do
	if !c.unverified && c.Action != plan.Replace {
		task.Check = func(context.Context) error { return nil } // Judge has asked the server.
	}
	return task
}

// Do makes the change.
func (c *Change) Do(ctx context.Context) (err error) {
	if c.Action == plan.Replace {
		err = remove(ctx, c.api, c.Live)
	} else if c.Foreign() {
		err = c.takeOver(ctx)
	}
	if err == nil {
		_, err = c.api.Apply(ctx, c.Wanted)
	}
	return err
}

func remove(ctx context.Context, api kube.API[kube.Object], live *kube.Object) error {
	return api.Delete(ctx, live, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}

// Deletion returns the task that deletes a live object.
func Deletion(client *kube.Client, live *kube.Object) *plan.Task {
	api := client.Objects(live.GroupVersionKind())
	return &plan.Task{
		Step:  plan.Step{Target: kube.TargetOf(live), Action: plan.Delete},
		Check: func(ctx context.Context) error { return remove(ctx, api.DryRun(), live) },
		Do:    func(ctx context.Context) error { return remove(ctx, api, live) },
	}
}
