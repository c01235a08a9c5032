package bind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// exportWrite brings one export to its wanted spec and identity.
type exportWrite struct {
	apis
	live, wanted *kcp.Export
	identity     *identity
}

// storeExport plans to create or update an export. A mirror comes with its identity's hash.
func (p *planner) storeExport(ctx context.Context, wanted *kcp.Export, mirror bool) *entry[kcp.Export] {
	wanted.TypeMeta = metav1.TypeMeta{APIVersion: kcp.V1alpha2, Kind: kcp.ExportKind}
	task := &plan.Task{Step: plan.Step{Target: p.exports.Target("", wanted.Name), Action: plan.Create, Detail: plan.Count(len(wanted.Spec.Resources), "resource")}}
	known := &entry[kcp.Export]{object: wanted, task: task}
	p.knownExports[wanted.Name] = known
	p.exportTasks = append(p.exportTasks, task)

	write := &exportWrite{apis: p.apis, wanted: wanted}
	if known.refusal = p.prepareExport(ctx, write, mirror); known.refusal != nil {
		task.Problem = known.refusal
		if write.live != nil && hasReason(known.refusal, reason.IdentityVerificationFailed) {
			task.Record = write.recordIdentity(known.refusal)
		}
		return known
	}
	if write.live != nil {
		task.Action = plan.Update
	}
	var do func(context.Context) error
	if write.needed() {
		do = write.do
	}

	schemas, err := p.schemasOf(ctx, wanted)
	switch {
	case hasReason(err, reason.SchemaNotFound):
		// Stored as kubectl would, so that its bindings can name the schema too.
		task.Problem, task.Record = err, do
	case err != nil:
		task.Problem, known.refusal = err, err
	case do != nil:
		task.Needs, task.Along = (&offer{export: &entry[kcp.Export]{}, schemas: schemas}).tasks(), write.identity.steps()
		task.Check = write.check
		task.Do = func(ctx context.Context) error {
			if err := do(ctx); err != nil {
				return err
			}
			return p.restorePruned(ctx, schemas)
		}
		if write.live != nil && !mirror {
			p.warnOfBreaking(ctx, write.live, schemas)
		}
	}
	return known
}

func (p *planner) prepareExport(ctx context.Context, w *exportWrite, mirror bool) (err error) {
	if err := refuseVirtual(w.wanted); err != nil {
		return err
	}
	for i, resource := range w.wanted.Spec.Resources {
		if !strings.HasSuffix(resource.Schema, "."+resource.Name+"."+cmp.Or(resource.Group, "core")) {
			return badExport("the schema %q is not named PREFIX.%s.%s", resource.Schema, resource.Name, resource.Group)
		}
		w.wanted.Spec.Resources[i] = kcp.ResourceOf(resource.Schema)
	}
	if w.wanted.Spec.MaximalPermissionPolicy != nil {
		p.plan.Warn("APIExport " + w.wanted.Name + " has a maximalPermissionPolicy, which only kcp enforces")
	}
	if w.live, err = p.exports.Find(ctx, "", w.wanted.Name); err != nil {
		return err
	}
	if w.live != nil && w.live.Annotations[rules.MirrorAnnotation] != w.wanted.Annotations[rules.MirrorAnnotation] {
		return plan.Failf(reason.NameTaken, "the APIExport of that name is %s", cmp.Or(describeMirror(w.live), "this cluster's own")).
			Thenf("choose another name for the export or the provider")
	}
	if !mirror {
		if w.identity, err = findIdentity(ctx, p.client, w.live, w.wanted); err != nil {
			return err
		}
		w.wanted.Spec.Identity, w.wanted.Status.IdentityHash = &kcp.Identity{SecretRef: &w.identity.ref}, w.identity.hash
	}
	if w.live != nil && !rules.Same(w.live.Spec, w.wanted.Spec) {
		// Filling in the identity alone is nothing that such a tool would undo.
		rest := w.live.Spec
		if rest.Identity = w.wanted.Spec.Identity; !rules.Same(rest, w.wanted.Spec) {
			return p.refuseManaged(ctx, w.live, p.exports.Target("", w.live.Name))
		}
	}
	return nil
}

func describeMirror(export *kcp.Export) string {
	if origin := export.Annotations[rules.MirrorAnnotation]; origin != "" {
		return "a mirror of " + origin
	}
	return ""
}

// warnOfBreaking tells the provider what its consumers will be told.
func (p *planner) warnOfBreaking(ctx context.Context, live *kcp.Export, schemas []*entry[kcp.Schema]) {
	before, _ := p.schemasOf(ctx, live) // An export that was broken has nothing to compare with.
	after := map[string]*rules.CRD{}
	for _, schema := range schemas {
		crd := rules.CRDOf(schema.object)
		after[crd.Name] = crd
	}
	for _, schema := range before {
		old := rules.CRDOf(schema.object)
		if after[old.Name] == nil {
			p.plan.Warn("APIExport " + live.Name + " drops " + old.Name + "; clusters that have bound it keep it")
			continue
		}
		old.Status.StoredVersions = []string{rules.StorageVersion(old)}
		warn := func(text string, changes []string) {
			p.plan.Warn(fmt.Sprintf(text, old.Name) + quoted(first(changes, namedInARefusal, "change")))
		}
		switch upgrade := compat.Compare(old, after[old.Name]); {
		case len(upgrade.Impossible) > 0:
			warn("bindings cannot follow this change to %s:", upgrade.Impossible)
		case len(upgrade.Breaking) > 0:
			warn("bindings will need --allow-breaking for this change to %s:", upgrade.Breaking)
		case len(upgrade.Stricter) > 0:
			warn("bindings will need --allow-stricter for this change to %s, and objects that pass it:", upgrade.Stricter)
		}
	}
}

func (w *exportWrite) needed() bool {
	return w.live == nil || len(w.identity.steps()) > 0 || !w.specPatch(w.live).Empty() || !w.statusPatch(w.live, kcp.True()).Empty()
}

func (w *exportWrite) specPatch(live *kcp.Export) *kube.Patch {
	patch := mergeMetadata(kube.NewPatch(live), w.wanted)
	if !rules.Same(live.Spec, w.wanted.Spec) {
		patch.Set(w.wanted.Spec, "spec")
	}
	return patch
}

func (w *exportWrite) statusPatch(live *kcp.Export, valid kcp.Condition) *kube.Patch {
	status := live.Status
	status.IdentityHash = cmp.Or(status.IdentityHash, w.wanted.Status.IdentityHash)
	status.Conditions = status.Conditions.With(kcp.IdentityValid, valid)
	if rules.Same(status, live.Status) {
		return nil
	}
	return kube.NewPatch(live).Pin().Set(status, "status")
}

func (w *exportWrite) writeSpec(ctx context.Context, api kube.API[kcp.Export]) (*kcp.Export, error) {
	if w.live == nil {
		bare := *w.wanted
		bare.Status = kcp.ExportStatus{}
		return api.Create(ctx, &bare)
	}
	return api.Edit(ctx, w.live, func(live *kcp.Export) (*kube.Patch, error) {
		if live.Generation != w.live.Generation && !rules.Same(live.Spec, w.wanted.Spec) {
			return nil, changedSincePlan(api.Target("", live.Name))
		}
		return w.specPatch(live), nil
	})
}

func (w *exportWrite) check(ctx context.Context) error {
	_, err := w.writeSpec(ctx, w.exports.DryRun())
	return err
}

func (w *exportWrite) do(ctx context.Context) error {
	if err := w.identity.store(ctx); err != nil {
		return err
	}
	stored, err := w.writeSpec(ctx, w.exports)
	if apierrors.IsAlreadyExists(err) { // Two runs mirror the same export.
		if stored, err = w.exports.Get(ctx, "", w.wanted.Name); err == nil && !w.specPatch(stored).Empty() {
			err = changedSincePlan(w.exports.Target("", stored.Name))
		}
	}
	if err != nil {
		return err
	}
	_, err = w.exports.Status().Edit(ctx, stored, func(live *kcp.Export) (*kube.Patch, error) { return w.statusPatch(live, kcp.True()), nil })
	return err
}

// recordIdentity returns nil if the export's status has the problem already.
func (w *exportWrite) recordIdentity(problem error) func(context.Context) error {
	invalid := kcp.False(reason.IdentityVerificationFailed, kcp.SeverityError, problem.Error())
	if w.statusPatch(w.live, invalid).Empty() {
		return nil
	}
	return func(ctx context.Context) error {
		_, err := w.exports.Status().Edit(ctx, w.live, func(live *kcp.Export) (*kube.Patch, error) { return w.statusPatch(live, invalid), nil })
		return err
	}
}

// mergeMetadata adds the wanted labels and annotations, and leaves others alone.
func mergeMetadata(patch *kube.Patch, wanted metav1.Object) *kube.Patch {
	for _, key := range slices.Sorted(maps.Keys(wanted.GetLabels())) {
		patch.SetLabel(key, wanted.GetLabels()[key])
	}
	for _, key := range slices.Sorted(maps.Keys(wanted.GetAnnotations())) {
		patch.SetAnnotation(key, wanted.GetAnnotations()[key])
	}
	return patch
}

func changedSincePlan(target plan.Target) error {
	return plan.Failf(reason.Conflict, "%s was changed after the plan was made", target).Thenf(plan.RunAgain)
}

func hasReason(err error, reasons ...string) bool {
	problem, ok := errors.AsType[*plan.Problem](err)
	return ok && slices.Contains(reasons, problem.Reason)
}
