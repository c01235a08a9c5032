package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Patch is a JSON patch for one object. It applies only while the object has the UID and the
// generation that it was built from. A merge patch would not do: it drops the nulls in a value,
// and so makes equal templates differ.
type Patch struct {
	object metav1.Object
	guards []operation
	edits  []operation
	// made records the metadata maps that this patch has created.
	made map[string]bool
}

type operation struct {
	Op    string `json:"op"`
	From  string `json:"from,omitempty"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// NewPatch starts a patch that changes nothing.
func NewPatch(object metav1.Object) *Patch {
	p := &Patch{object: object, made: map[string]bool{}}
	p.Expect(object.GetUID(), "metadata", "uid")
	if generation := object.GetGeneration(); generation != 0 {
		p.Expect(generation, "metadata", "generation")
	}
	return p
}

// Pin makes the patch fail after any other write to the object, even to its metadata or status.
func (p *Patch) Pin() *Patch {
	return p.Expect(p.object.GetResourceVersion(), "metadata", "resourceVersion")
}

// Expect makes the patch fail unless the field has the value. An absent field equals nil.
func (p *Patch) Expect(value any, path ...string) *Patch {
	p.guards = append(p.guards, operation{Op: "test", Path: pointer(path), Value: value})
	return p
}

// Set adds or replaces a field.
func (p *Patch) Set(value any, path ...string) *Patch {
	p.edits = append(p.edits, operation{Op: "add", Path: pointer(path), Value: value})
	return p
}

// Remove deletes a field, which must exist.
func (p *Patch) Remove(path ...string) *Patch {
	p.edits = append(p.edits, operation{Op: "remove", Path: pointer(path)})
	return p
}

// Move renames a field. Its value never leaves the server.
func (p *Patch) Move(from, to []string) *Patch {
	p.edits = append(p.edits, operation{Op: "move", From: pointer(from), Path: pointer(to)})
	return p
}

// Label sets a label, unless it is set. An empty value removes it.
func (p *Patch) Label(key, value string) *Patch {
	return p.entry("labels", p.object.GetLabels(), key, value, value == "")
}

// Annotate sets an annotation, unless it is set. An empty value removes it.
func (p *Patch) Annotate(key, value string) *Patch {
	return p.entry("annotations", p.object.GetAnnotations(), key, value, value == "")
}

// SetLabel is Label for a value that may be empty.
func (p *Patch) SetLabel(key, value string) *Patch {
	return p.entry("labels", p.object.GetLabels(), key, value, false)
}

// SetAnnotation is Annotate for a value that may be empty.
func (p *Patch) SetAnnotation(key, value string) *Patch {
	return p.entry("annotations", p.object.GetAnnotations(), key, value, false)
}

func (p *Patch) entry(field string, entries map[string]string, key, value string, remove bool) *Patch {
	old, exists := entries[key]
	switch {
	case remove && exists:
		return p.Remove("metadata", field, key)
	case remove, exists && value == old:
		return p
	case len(entries) == 0 && !p.made[field]:
		// The generation does not cover metadata, and a new map would erase one made meanwhile.
		p.made[field] = true
		p.Expect(nil, "metadata", field).Set(struct{}{}, "metadata", field)
	}
	return p.Set(value, "metadata", field, key)
}

// Empty reports whether the patch would change nothing.
func (p *Patch) Empty() bool { return p == nil || len(p.edits) == 0 }

func pointer(path []string) string {
	var pointer strings.Builder
	for _, key := range path {
		pointer.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1"))
	}
	return pointer.String()
}

// Patch sends a patch once.
func (a API[T]) Patch(ctx context.Context, p *Patch) (*T, error) {
	request := a.request("PATCH", p.object.GetNamespace()).Name(p.object.GetName()).SubResource(a.subresource...).
		SetHeader("Content-Type", string(types.JSONPatchType)).Param("fieldManager", FieldManager)
	return a.write(ctx, "patch", request, p.object, slices.Concat(p.guards, p.edits))
}

// Rewrite has the server store an object again, unchanged but in today's storage version.
func (a API[T]) Rewrite(ctx context.Context, object metav1.Object) error {
	_, err := a.Metadata().Patch(ctx, &Patch{object: object, guards: []operation{{Op: "test", Path: "/metadata/name", Value: object.GetName()}}})
	// The object is gone, unless it is the whole resource that is missing for a moment.
	if apierrors.IsNotFound(err) && namesAnObject(err) {
		return nil
	}
	return err
}

// stale reports whether a write may have failed because the object changed since it was read.
// The server answers a patch's failed test with a bare 422.
func stale(err error) bool {
	return (apierrors.IsConflict(err) || apierrors.IsInvalid(err)) && !Denied(err)
}

// Edit sends the patch that build makes from the object, and returns the object as it then is.
// If someone else wrote first, it reads the object again and builds a new patch. T must be a
// whole object, with metadata.
func (a API[T]) Edit(ctx context.Context, object *T, build func(*T) (*Patch, error)) (*T, error) {
	backoff := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 1, Steps: 12}
	for {
		patch, err := build(object)
		if err != nil || patch.Empty() {
			return object, err
		}
		patched, patchErr := a.Patch(ctx, patch)
		if !stale(patchErr) || backoff.Steps == 0 {
			return patched, patchErr
		}
		if err := Sleep(ctx, backoff.Step()); err != nil {
			return nil, err
		}
		if object, err = a.Reread(ctx, patch.object); err != nil {
			return nil, err
		}
		if apierrors.IsInvalid(patchErr) && meta(object).GetResourceVersion() == patch.object.GetResourceVersion() {
			return nil, patchErr
		}
	}
}

// Reread returns the current state of an object, and refuses a new object of the same name.
func (a API[T]) Reread(ctx context.Context, old metav1.Object) (*T, error) {
	object, err := a.Get(ctx, old.GetNamespace(), old.GetName())
	if err == nil && meta(object).GetUID() != old.GetUID() {
		return nil, plan.Failf(reason.Replaced, "%s was deleted and created again after the plan was made",
			a.Target(old.GetNamespace(), old.GetName())).Thenf(plan.RunAgain)
	}
	return object, err
}

func meta(object any) metav1.Object { return object.(metav1.Object) }
