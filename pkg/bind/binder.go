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
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// binder plans, and then makes, the changes for one binding.
type binder struct {
	apis
	concurrency int
	adopt       bool
	// live is nil until the binding exists.
	wanted, live *kcp.Binding
	answers      Answers
	needsExport  bool
	task         *plan.Task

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
	b.task, p.bindingTasks = task, append(p.bindingTasks, task)
	if task.Problem == nil {
		task.Problem = p.examine(ctx, b)
	}
	failure, recorded := errors.AsType[*fault](task.Problem)
	if task.Problem != nil && !recorded {
		task.Record = b.recordBehind(task.Problem)
		return
	}
	// A mirror follows only an export that was bound, except that the webhook needs a first one.
	if ref.Path != "" && (!recorded || (b.mirror == nil && b.identity != "" && !hasReason(failure, reason.APIResourceSchemaInvalid))) {
		task.Needs = b.offer.tasks()
		b.offer = p.mirror(ctx, b)
	}
	if recorded {
		if failure.condition().Reason != reason.InternalError { // A failed read is no reason to give anything up.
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
		if file := resource.earlierBackup(); file != "" {
			p.plan.Warn("a run that stopped has saved the objects of " + resource.live.Name + " in " + file + "; restore from that file")
		}
	}
	if claims := b.claimsValid(); claims.Status == metav1.ConditionFalse {
		p.plan.Warn("APIBinding " + b.wanted.Name + ": " + claims.Message)
	}
	if slices.ContainsFunc(task.Needs, func(t *plan.Task) bool { return t.Problem != nil || t.Do != nil }) ||
		slices.ContainsFunc(b.resources, (*resource).pending) || !b.settled(nil) {
		task.Do = b.run
		task.Check = func(ctx context.Context) error {
			return b.check(ctx, slices.ContainsFunc(b.offer.tasks(), (*plan.Task).Runnable))
		}
	}
}

// examine finds all that would stop the binding, before anything is written.
func (p *planner) examine(ctx context.Context, b *binder) error {
	if b.live != nil {
		if b.live.Spec.Reference != b.wanted.Spec.Reference {
			return p.refuseOtherReference(ctx, b)
		}
		if b.live.DeletionTimestamp != nil {
			return plan.Skipf(reason.Terminating, "it is being deleted").Thenf("wait until it is gone, then %s", plan.RunAgain)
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
		b.resources = append(b.resources, &resource{index: i, schema: source, wanted: rules.CRDOf(source.object), verdict: Safe})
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

// refuseOtherReference answers a binding that exists for another export. That is more often a typo than a wish
// to replace the binding, so it first looks whether the other export is there at all.
func (p *planner) refuseOtherReference(ctx context.Context, b *binder) error {
	name, bound := b.live.Name, b.live.Spec.Reference.Export
	probe := &binder{wanted: b.wanted, needsExport: true}
	if err := p.findOffer(ctx, probe); err != nil {
		return plan.Failf(reason.ReferenceImmutable, "it binds %s, and %s cannot be bound: %s", bound, b.wanted.Spec.Reference.Export, err.Error()).
			Thenf("check the spelling; to bring the binding up to date, run `kubectl machines bind sync %s`", name)
	}
	problem := plan.Failf(reason.ReferenceImmutable, "it exists, and binds %s", bound)
	if probe.identity == b.pinnedIdentity() {
		return problem.Thenf("that is the same export; to bring the binding up to date, run `kubectl machines bind sync %s`", name)
	}
	return problem.Thenf("give the new binding another name; or, to replace this one, "+
		"first run `kubectl machines bind remove %s`, which keeps the data", name)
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
	switch clash := conflicts[0]; {
	case clash.Holder != "":
		next = fmt.Sprintf("publish it under other names; or, if %s is no longer needed, `kubectl machines bind remove %[1]s` keeps its data, and --adopt then takes that over", clash.Holder)
	case clash.Adoptable:
		next = "add --adopt to take it over, with its objects"
	}
	return bindingFault(plan.Failf(reason.NamingConflicts, "%s", plan.Listed(rules.Messages(conflicts), "; ")).Thenf("%s", next))
}

// examineResources checks each CRD that would be written, and reports all their problems together.
func (p *planner) examineResources(ctx context.Context, b *binder) error {
	var faults plan.Problems
	checked := map[schema.GroupVersion]bool{}
	for _, r := range b.resources {
		switch {
		case r.live != nil && r.live.DeletionTimestamp != nil:
			faults.Add(plan.Skipf(reason.WaitingForEstablished, "CRD %s is being deleted", r.live.Name).Thenf("wait until it is gone, then %s", plan.RunAgain))
		case r.held && rules.OwnerOf(r.live).Identity != b.identity:
			return b.identityChanged()
		case r.changes():
			if err := validateSchema(ctx, r.schema.object); err != nil {
				faults.Add(err)
				continue
			}
			faults.Add(p.refuseShadowed(ctx, r, checked))
		}
	}
	if len(faults) > 0 {
		return bindingFault(faults)
	}

	p.judged = append(p.judged, b)
	var refusals plan.Problems
	for _, r := range b.resources {
		if r.changes() {
			refusals.Add(p.refuseUnsafe(ctx, r))
		}
	}
	refusals.Add(p.refuseWithoutConsent(b))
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
			return plan.Failf(reason.APIResourceSchemaInvalid, "APIResourceSchema %s is in %s, which Kubernetes or an extension server already answers for", r.schema.object.Name, gv).
				Thenf("publish it in another group")
		}
	}
	return nil
}

// refuseUnsafe judges one CRD, and returns what stands in its way besides a missing flag for the verdict.
func (p *planner) refuseUnsafe(ctx context.Context, r *resource) error {
	var refusals plan.Problems
	if r.schema.object.Spec.NameValidation == "PathSegmentName" {
		p.plan.Warn(r.wanted.Name + " asks for PathSegmentName, which only kcp has: its objects' names have to be DNS subdomains")
	}
	refusals.Add(p.refuseWebhook(ctx, r))
	if r.live == nil {
		return refusals.Err()
	}
	// A label that the project ships, such as app.kubernetes.io/instance, is no sign of another manager.
	_, foreign := rules.Published(r.live).Split(r.live)
	refusals.Add(p.refuseManaged(ctx, &foreign, p.client.CRDs().Target("", r.live.Name)))
	refusals.Add(p.judge(ctx, r))
	p.warnOfUpgrade(r)
	return refusals.Err()
}
