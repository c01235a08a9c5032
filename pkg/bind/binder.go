package bind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// binder plans, and then makes, the changes for one binding.
type binder struct {
	apis
	concurrency int
	adopt       bool
	// live is nil until the binding exists.
	wanted, live *kcp.Binding
	answers      map[schema.GroupResource]kcp.ClaimState
	needsExport  bool

	provider *provider
	mirror   *kcp.Export
	offer    *offer
	identity string
	// resources are sorted by CRD name, the order in which every run takes them.
	resources []*resource
}

// bind adds the task for a binding. readErr is that of reading the live one.
func (p *planner) bind(ctx context.Context, b *binder, readErr error) {
	b.apis, b.concurrency, b.adopt = p.apis, p.Concurrency, p.Adopt
	ref := b.wanted.Spec.Reference.Export
	task := &plan.Task{Step: plan.Step{Target: p.bindings.Target("", b.wanted.Name), Action: plan.Bind, Detail: "export " + ref.String()}, Problem: readErr}
	p.bindingTasks = append(p.bindingTasks, task)
	if task.Problem == nil {
		task.Problem = p.examine(ctx, b)
	}
	failure, recorded := errors.AsType[*fault](task.Problem)
	if task.Problem != nil && !recorded {
		return
	}
	// A mirror follows only an export that was bound, except that the webhook needs a first one.
	if ref.Path != "" && (!recorded || (b.mirror == nil && b.identity != "" && !hasReason(failure, invalidSchema))) {
		task.Needs = b.offer.tasks()
		b.offer = p.mirror(ctx, b)
	}
	if recorded {
		if failure.condition().Reason != internalError { // A failed read is no reason to give anything up.
			p.undoLeftovers(ctx, b)
		}
		if !b.settled(failure) {
			task.Record = func(ctx context.Context) error { return b.record(ctx, failure) }
		}
		return
	}

	p.binders = append(p.binders, b)
	task.Needs = append(task.Needs, b.offer.tasks()...)
	for _, resource := range b.resources {
		resource.schema = b.offer.schemas[resource.index]
		p.crds.promise(resource.outline(), b.wanted.Name)
		if resource.changes() {
			task.Along = append(task.Along, resource.step(p.client.CRDs().Target("", resource.wanted.Name)))
		}
	}
	if claims := b.claimsValid(); claims.Status == metav1.ConditionFalse {
		p.plan.Warn("APIBinding " + b.wanted.Name + ": " + claims.Message)
	}
	if slices.ContainsFunc(task.Needs, func(t *plan.Task) bool { return t.Problem != nil || t.Do != nil }) ||
		slices.ContainsFunc(b.resources, (*resource).pending) || !b.settled(nil) {
		task.Do = b.run
		task.Check = func(ctx context.Context) error {
			return b.check(ctx, slices.ContainsFunc(task.Needs, (*plan.Task).Runnable))
		}
	}
}

// examine finds all that would stop the binding, before anything is written.
func (p *planner) examine(ctx context.Context, b *binder) error {
	if b.live != nil {
		if bound := b.live.Spec.Reference.Export; bound != b.wanted.Spec.Reference.Export {
			return plan.Failf("ReferenceImmutable", "it exists, and binds %s", bound).
				Thenf("choose another name, or `kubectl machines bind remove %s` first, which keeps the data", b.live.Name)
		}
		if b.live.DeletionTimestamp != nil {
			return plan.Skipf("Terminating", "it is being deleted").Thenf("wait until it is gone, then %s", plan.RunAgain)
		}
	}
	err := p.findOffer(ctx, b)
	b.wanted = b.withAnswers()
	if err != nil {
		return err
	}
	if b.live != nil && !rules.Same(b.live.Spec, b.wanted.Spec) {
		if err := p.refuseManaged(ctx, b.live, p.bindings.Target("", b.live.Name)); err != nil {
			return err
		}
	}

	for i, source := range b.offer.schemas {
		b.resources = append(b.resources, &resource{index: i, schema: source, wanted: rules.CRDOf(source.object)})
	}
	slices.SortFunc(b.resources, func(a, b *resource) int { return cmp.Compare(a.wanted.Name, b.wanted.Name) })
	existing, err := p.crds.around(ctx, b.outlines())
	if err == nil {
		err = b.readCRDs(ctx, existing)
	}
	if err != nil {
		return exportFault(err)
	}
	if err := b.conflicts(existing); err != nil {
		return err
	}
	return p.examineResources(ctx, b)
}

func (b *binder) outlines() []rules.Resource {
	outlines := make([]rules.Resource, len(b.resources))
	for i, resource := range b.resources {
		outlines[i] = resource.outline()
	}
	return outlines
}

func (b *binder) owner() rules.Owner {
	owner := rules.Owner{Binding: b.wanted.Name, Identity: b.identity}
	if b.live != nil {
		owner.UID = b.live.UID
	}
	return owner
}

func (b *binder) holds(crd metav1.Object) bool {
	return b.live != nil && rules.OwnerOf(crd).UID == b.live.UID
}

// readCRDs reads in full those of the binding's CRDs that exist.
func (b *binder) readCRDs(ctx context.Context, existing []rules.Existing) error {
	owners := map[string]rules.Owner{}
	for _, crd := range existing {
		if crd.Owner.UID != "" || !crd.Held { // The others are only promised.
			owners[crd.CRD()] = crd.Owner
		}
	}
	return plan.InParallel(ctx, len(b.resources), b.concurrency, func(ctx context.Context, i int) (err error) {
		r := b.resources[i]
		if owner, exists := owners[r.wanted.Name]; exists {
			if r.live, err = b.client.CRDs().Find(ctx, "", r.wanted.Name); r.live != nil && rules.OwnerOf(r.live).UID != owner.UID {
				return changedSincePlan(b.client.CRDs().Target("", r.live.Name))
			}
		}
		r.held = r.live != nil && b.holds(r.live)
		r.complete(b.owner())
		return err
	})
}

func (b *binder) conflicts(existing []rules.Existing) error {
	conflicts := rules.Conflicts(b.owner(), b.adopt, b.outlines(), existing)
	if len(conflicts) == 0 {
		return nil
	}
	next := "remove or rename one of the two"
	switch first := conflicts[0]; {
	case first.Holder != "":
		next = fmt.Sprintf("publish it under other names; or, if %s is no longer needed, `kubectl machines bind remove %[1]s` keeps its data, and --adopt then takes that over", first.Holder)
	case first.Adoptable:
		next = "add --adopt to take it over, with its objects"
	}
	return bindingFault(plan.Failf(namingConflicts, "%s", plan.Listed(rules.Messages(conflicts), "; ")).Thenf("%s", next))
}

// examineResources checks each CRD that would be written, and reports all their problems together.
func (p *planner) examineResources(ctx context.Context, b *binder) error {
	var faults, refusals plan.Problems
	checked := map[schema.GroupVersion]bool{}
	for _, r := range b.resources {
		switch {
		case r.live != nil && r.live.DeletionTimestamp != nil:
			faults.Add(plan.Skipf(waiting, "CRD %s is being deleted", r.live.Name).Thenf("wait until it is gone, then %s", plan.RunAgain))
		case r.held && rules.OwnerOf(r.live).Identity != b.identity:
			return b.identityChanged()
		case r.changes():
			if err := validateSchema(ctx, r.schema.object); err != nil {
				faults.Add(err)
				continue
			}
			faults.Add(p.refuseShadowed(ctx, r, checked))
			refusals.Add(p.refuseUnsafe(ctx, r))
		}
	}
	if len(faults) > 0 {
		return bindingFault(faults)
	}
	return refusals.Err()
}

func (p *planner) refuseShadowed(ctx context.Context, r *resource, checked map[schema.GroupVersion]bool) error {
	for _, version := range r.wanted.Spec.Versions {
		gv := schema.GroupVersion{Group: r.wanted.Spec.Group, Version: version.Name}
		if checked[gv] || !version.Served {
			continue
		}
		checked[gv] = true
		if shadowed, err := p.crds.servedElsewhere(ctx, gv); err != nil {
			return err
		} else if shadowed {
			return plan.Failf(invalidSchema, "APIResourceSchema %s is in %s, which Kubernetes or an extension server already answers for", r.schema.object.Name, gv).
				Thenf("publish it in another group")
		}
	}
	return nil
}

// refuseUnsafe returns what only the user can allow. It is no state of the binding, and is not recorded.
func (p *planner) refuseUnsafe(ctx context.Context, r *resource) error {
	var refusals plan.Problems
	name := r.wanted.Name
	if r.schema.object.Spec.NameValidation == "PathSegmentName" {
		p.plan.Warn(name + " asks for PathSegmentName, which only kcp has: its objects' names have to be DNS subdomains")
	}
	if url := conversionURL(r.wanted); url != "" && url != conversionURL(r.live) {
		p.plan.Warn(fmt.Sprintf("the API server will send objects of %s to %s, and cannot read them in other versions while that is down", name, url))
		if !p.AllowConversionURL {
			refusals.Add(plan.Failf("ConversionURL", "%s has its objects converted at %s", name, url).Thenf("add --allow-conversion-url if you trust that address"))
		}
	}
	if r.live == nil {
		return refusals.Err()
	}
	refusals.Add(p.refuseManaged(ctx, r.live, p.client.CRDs().Target("", name)))
	r.upgrade = rules.Compare(r.live, r.wanted)
	for _, version := range r.upgrade.Unserved {
		p.plan.Warn(fmt.Sprintf("clients can no longer use version %s of %s", version, name))
	}
	switch changes := plan.Listed(r.upgrade.Breaking, "; "); {
	case len(r.upgrade.Impossible) > 0:
		refusals.Add(plan.Failf("ImpossibleChange", "%s: %s, which Kubernetes does not allow", name, plan.Listed(r.upgrade.Impossible, "; ")).
			Thenf("have it published under another plural, and move the objects over"))
	case changes == "":
	case p.AllowBreaking:
		p.plan.Warn("a breaking change to " + name + ": " + changes)
	case len(r.upgrade.Dropped) > 0:
		refusals.Add(plan.Failf("BreakingChange", "%s: %s", name, changes).
			Thenf("save the objects with `kubectl get %s -A -o yaml`, then add --allow-breaking, which first rewrites each as %s", name, storageVersion(r.wanted)))
	default:
		refusals.Add(plan.Failf("BreakingChange", "%s: %s", name, changes).
			Thenf("save the objects with `kubectl get %s -A -o yaml`, then add --allow-breaking", name))
	}
	return refusals.Err()
}
