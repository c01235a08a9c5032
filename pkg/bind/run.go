package bind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// cleanUpTime bounds what a failed run still does, since its own time may be up.
const cleanUpTime = 30 * time.Second

func (b *binder) run(ctx context.Context) error {
	if !slices.ContainsFunc(b.resources, (*resource).pending) {
		return b.record(ctx, nil)
	}
	started := &fault{err: plan.Skipf(reason.WaitingForEstablished, "its CRDs are not all established yet").Thenf(plan.RunAgain)}
	if err := b.record(ctx, started); err != nil {
		return err
	}
	err := b.serve(ctx)
	if err == nil {
		return b.record(ctx, nil)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	failure := &fault{err: err}
	var more plan.Problems
	if !hasReason(err, reason.WaitingForEstablished) {
		for _, r := range b.leftovers() {
			if err := b.undo(ctx, r.live); !errors.Is(err, plan.ErrUnchanged) {
				more.Add(err)
			}
		}
	}
	if more.Add(b.record(ctx, failure)); len(more) > 0 {
		return fmt.Errorf("%w; and then: %s", err, more.Error())
	}
	return err
}

// serve takes every CRD in order, and stops at the first loss. Specs change last, since that cannot be undone.
func (b *binder) serve(ctx context.Context) error {
	for _, r := range b.resources {
		r.complete(b.owner()) // A new binding has its UID only now.
	}
	if err := b.dryRun(ctx); err != nil {
		return err
	}
	var unchanged, updated []*resource
	for _, r := range b.resources {
		if err := b.take(ctx, r); err != nil {
			return err
		}
		if r.changes() {
			updated = append(updated, r)
		} else {
			unchanged = append(unchanged, r)
		}
	}
	if err := b.await(ctx, unchanged); err != nil {
		return err
	}
	for _, r := range updated {
		if err := b.confirmVerdict(ctx, r); err != nil {
			return err
		}
	}
	for _, r := range updated {
		r.touched = true
		if err := b.update(ctx, r); err != nil {
			return err
		}
	}
	return b.await(ctx, updated)
}

// check is the server dry run. The binding itself cannot be judged before its export is stored.
func (b *binder) check(ctx context.Context, exportPending bool) error {
	if err := b.dryRun(ctx); err != nil {
		return err
	}
	if exportPending {
		return plan.ErrUnverified
	}
	_, err := b.writeSpec(ctx, b.bindings.DryRun())
	return err
}

func (b *binder) dryRun(ctx context.Context) error {
	api := b.client.CRDs().DryRun()
	return plan.InParallel(ctx, len(b.resources), b.concurrency, func(ctx context.Context, i int) (err error) {
		switch r := b.resources[i]; {
		case r.live == nil:
			if _, err = api.Metadata().Create(ctx, r.wanted); apierrors.IsAlreadyExists(err) {
				return nil // The real create finds out whose it is.
			}
		case r.changes():
			_, err = b.writeCRD(ctx, api, r, interimSpec(r))
		}
		return b.resources[i].explain(err)
	})
}

func (r *resource) explain(err error) error {
	if apierrors.IsInvalid(err) && !kube.Denied(err) {
		return plan.Failf(reason.APIResourceSchemaInvalid, "the server refuses APIResourceSchema %s: %w", r.schema.object.Name, err).Thenf("fix the schema or its CRD, and publish it again")
	}
	return err
}

// take makes the binding the CRD's holder, by creating the CRD or by changing only its marks.
func (b *binder) take(ctx context.Context, r *resource) (err error) {
	api := b.client.CRDs()
	live := r.live
	switch {
	case r.held:
		return nil
	case live == nil:
		if live, err = api.Create(ctx, r.wanted); apierrors.IsAlreadyExists(err) {
			live, err = api.Get(ctx, "", r.wanted.Name)
		}
	default:
		live, err = api.Edit(ctx, live, func(live *rules.CRD) (*kube.Patch, error) {
			if rules.OwnerOf(live) != rules.OwnerOf(r.live) {
				return nil, nil
			}
			return marked(live, rules.OwnerOf(r.wanted)), nil
		})
	}
	if err != nil {
		return r.explain(err)
	}
	if !b.holds(live) {
		if err := b.freshConflicts(ctx); err != nil {
			return err
		}
		return changedSincePlan(api.Target("", live.Name))
	}
	if r.live != nil && !rules.Same(live.Spec, r.live.Spec) {
		err = changedSincePlan(api.Target("", live.Name))
	}
	r.live, r.held = live, true
	return err
}

func (b *binder) freshConflicts(ctx context.Context) error {
	existing, err := newInventory(b.client, b.concurrency).around(ctx, b.outlines())
	if err != nil {
		return err
	}
	return b.conflicts(existing)
}

// await waits once for all the CRDs: they settle side by side, which saves five seconds each on
// a cluster with several API servers.
func (b *binder) await(ctx context.Context, resources []*resource) error {
	var crds []*rules.CRD
	for _, r := range resources {
		crds = append(crds, r.wanted)
		err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
			if serving(r.live) {
				return true, nil
			}
			live, err := b.client.CRDs().Reread(ctx, r.live)
			if err != nil {
				return false, err
			}
			// The verdict may be out of date, as when the winner has given up. It counts while the clash is real.
			if r.live = live; apihelpers.IsCRDConditionFalse(live, apiextensionsv1.NamesAccepted) {
				return false, b.freshConflicts(ctx)
			}
			return serving(live), nil
		})
		if err != nil && ctx.Err() != nil {
			return plan.Failf(reason.WaitingForEstablished, "CRD %s is not established yet", r.live.Name).Thenf("see `kubectl describe crd %s`, then %s", r.live.Name, plan.RunAgain)
		}
		if err != nil {
			return err
		}
	}
	return awaitDiscovery(ctx, b.client, crds)
}

func (b *binder) update(ctx context.Context, r *resource) error {
	if len(r.upgrade.OldDefaults) > 0 {
		if err := b.rewriteObjects(ctx, r.live); err != nil {
			return err
		}
	}
	if len(r.upgrade.Dropped) > 0 {
		if err := b.migrateStorage(ctx, r); err != nil {
			return err
		}
	}
	return b.setSpec(ctx, r, r.wanted.Spec)
}

func (b *binder) setSpec(ctx context.Context, r *resource, spec apiextensionsv1.CustomResourceDefinitionSpec) error {
	live, err := b.writeCRD(ctx, b.client.CRDs(), r, spec)
	if err == nil {
		r.live = live
	}
	return r.explain(err)
}

// writeCRD writes over the spec that was compared, and no other.
func (b *binder) writeCRD(ctx context.Context, api kube.API[rules.CRD], r *resource, spec apiextensionsv1.CustomResourceDefinitionSpec) (*rules.CRD, error) {
	return api.Edit(ctx, r.live, func(live *rules.CRD) (*kube.Patch, error) {
		if live.Generation != r.live.Generation && !rules.Same(live.Spec, spec) {
			return nil, changedSincePlan(api.Target("", live.Name))
		}
		return r.patchTo(live, spec), nil
	})
}

// writeSpec creates the binding, or brings its claims and labels up to date.
func (b *binder) writeSpec(ctx context.Context, api kube.API[kcp.Binding]) (*kcp.Binding, error) {
	if b.live != nil {
		return api.Edit(ctx, b.live, func(live *kcp.Binding) (*kube.Patch, error) {
			if live.Generation != b.live.Generation && !rules.Same(live.Spec, b.wanted.Spec) {
				return nil, changedSincePlan(api.Target("", live.Name))
			}
			return b.specPatch(live), nil
		})
	}
	binding := &kcp.Binding{TypeMeta: metav1.TypeMeta{APIVersion: kcp.V1alpha2, Kind: kcp.BindingKind}, ObjectMeta: *b.wanted.DeepCopy(), Spec: b.wanted.Spec}
	if b.adopt {
		metav1.SetMetaDataAnnotation(&binding.ObjectMeta, rules.AdoptAnnotation, "true")
	}
	created, err := api.Create(ctx, binding)
	if apierrors.IsAlreadyExists(err) { // The same command runs twice.
		if created, err = api.Get(ctx, "", binding.Name); err == nil && !rules.Same(created.Spec, binding.Spec) {
			err = changedSincePlan(api.Target("", binding.Name))
		}
	}
	return created, err
}

func (b *binder) specPatch(live *kcp.Binding) *kube.Patch {
	patch := mergeMetadata(kube.NewPatch(live), b.wanted)
	if !rules.Same(live.Spec, b.wanted.Spec) {
		patch.Set(b.wanted.Spec, "spec")
	}
	return patch
}
