package migrate

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// retemplate changes a deployment's template and its current set's together. The controller
// replaces every machine if it ever sees the two differ, so the deployment is paused meanwhile.
// docs/architecture.md gives the reason for each step.
type retemplate struct {
	*migration
	planned     *kube.Object
	plannedSets []*kube.Object
	// stuck is set if its rollout waits for the server type that this run replaces.
	stuck bool
}

func (r *retemplate) check(ctx context.Context) error {
	return explainRefusal(r.planned, r.apply(ctx, true))
}

func (r *retemplate) run(ctx context.Context) error {
	err := r.apply(ctx, false)
	if err == nil {
		r.halfway.forget(r.planned)
	}
	return explainRefusal(r.planned, err)
}

func (r *retemplate) apply(ctx context.Context, checkOnly bool) error {
	f, err := r.reread(ctx)
	if err != nil {
		return err
	}
	change, err := r.course.change(f.deployment, true)
	if err != nil {
		return err
	}
	sets, deployments := r.sets, r.deployments
	if checkOnly {
		sets, deployments = sets.DryRun(), deployments.DryRun()
	}
	if !r.needsPause(f, change) {
		return r.withoutPause(ctx, f, sets, deployments)
	}

	deployment, err := deployments.Edit(ctx, f.deployment, func(live *kube.Object) (*kube.Patch, error) {
		patch, err := r.pause(ctx, f, live)
		if err == nil && !checkOnly {
			r.halfway.suspect(live) // The write may be stored even if its answer never comes.
		}
		return patch, err
	})
	if refused(err) && !f.resumed {
		r.halfway.forget(f.deployment)
	}
	if err != nil || checkOnly {
		return err
	}
	r.halfway.confirm(deployment)
	hash := deployment.GetLabels()[templateHashLabel]
	if deployment, err = r.controller.awaitObserved(ctx, r.deployments, deployment); err != nil {
		return err
	}
	if machine.Fingerprint(deployment.Object) != hash {
		return templateEdited()
	}
	changed, err := r.convertSets(ctx, r.sets, f, deployment)
	if err != nil {
		return err
	}
	for _, set := range changed {
		if _, err := r.controller.awaitObserved(ctx, r.sets, set); err != nil {
			return err
		}
	}
	_, err = r.deployments.Edit(ctx, deployment, func(live *kube.Object) (*kube.Patch, error) { return r.unpause(ctx, live, hash) })
	return err
}

// reread returns the family as it is now, provided that it is still the one in the plan and the backup.
func (r *retemplate) reread(ctx context.Context) (family, error) {
	deployment, err := r.deployments.Reread(ctx, r.planned)
	if err != nil {
		return family{}, err
	}
	if machine.Fingerprint(deployment.Object) != machine.Fingerprint(r.planned.Object) {
		return family{}, changedSincePlan("its template changed")
	}
	listed, err := r.setsOf(ctx, deployment, progressOf(deployment) != progressOf(r.planned))
	if err != nil {
		return family{}, err
	}
	for _, set := range listed {
		if !slices.ContainsFunc(r.plannedSets, func(planned *kube.Object) bool { return planned.GetUID() == set.UID }) {
			return family{}, changedSincePlan("it got the MachineSet " + set.Name)
		}
	}
	var sets []*kube.Object
	for _, planned := range r.plannedSets {
		if set, err := r.sets.Reread(ctx, planned); err == nil {
			sets = append(sets, set)
		} else if !apierrors.IsNotFound(err) {
			return family{}, err
		}
	}
	f, err := newFamily(deployment, sets)
	if err != nil {
		return family{}, err
	}
	return f, f.refuseRollout(r.stuck)
}

// withoutPause serves a deployment that has no current set, or whose old sets alone change.
func (r *retemplate) withoutPause(ctx context.Context, f family, sets, deployments kube.API[kube.Object]) error {
	if _, err := r.convertOldSets(ctx, sets, f, f.deployment); err != nil {
		return err
	}
	_, err := deployments.Edit(ctx, f.deployment, func(live *kube.Object) (*kube.Patch, error) {
		patch, err := r.conversion(f, live)
		if err == nil && f.marked() {
			unmark(patch, live, f.resumed)
		}
		return patch, err
	})
	return err
}

func (r *retemplate) conversion(f family, live *kube.Object) (*kube.Patch, error) {
	if machine.Fingerprint(live.Object) != machine.Fingerprint(f.deployment.Object) {
		return nil, changedSincePlan("its template changed")
	}
	change, err := r.course.change(live, true)
	return patchFor(live, change.Edits), err
}

// pause returns the one patch that pauses, converts and marks the deployment. It first tries
// everything as a dry run, so that a refusal leaves nothing paused.
func (r *retemplate) pause(ctx context.Context, f family, live *kube.Object) (*kube.Patch, error) {
	build := func(live *kube.Object) (*kube.Patch, error) {
		patch, err := r.conversion(f, live)
		if err != nil {
			return nil, err
		}
		if !f.resumed {
			patch.Label(wasPausedLabel, paused(live))
		}
		return patch.Set(true, "spec", "paused").Label(currentSetLabel, string(f.current.GetUID())), nil
	}
	// Admission may add defaults, so only the server knows what the template will be.
	preview, err := r.deployments.DryRun().Edit(ctx, live, build)
	if err != nil {
		return nil, err
	}
	if !r.sticks(preview) {
		return nil, changedBack()
	}
	if _, err := r.convertSets(ctx, r.sets.DryRun(), f, preview); err != nil {
		return nil, err
	}
	patch, err := build(live)
	if err != nil {
		return nil, err
	}
	return patch.Label(templateHashLabel, machine.Fingerprint(preview.Object)), nil
}

// convertSets makes the current set, and no other, equal to the deployment. It returns the sets
// whose change the controller has to see.
func (r *retemplate) convertSets(ctx context.Context, sets kube.API[kube.Object], f family, deployment *kube.Object) ([]*kube.Object, error) {
	changed, err := r.convertOldSets(ctx, sets, f, deployment)
	if err != nil {
		return nil, err
	}
	current, err := sets.Edit(ctx, f.current, func(set *kube.Object) (*kube.Patch, error) {
		return patchFor(set, r.mirror(set, deployment)), nil
	})
	if err != nil {
		return nil, err
	}
	if machine.Fingerprint(current.Object) != machine.Fingerprint(deployment.Object) {
		return nil, unstable(current)
	}
	return append(changed, current), nil
}

func (r *retemplate) convertOldSets(ctx context.Context, sets kube.API[kube.Object], f family, deployment *kube.Object) ([]*kube.Object, error) {
	var changed []*kube.Object
	for _, old := range f.old {
		set, err := sets.Edit(ctx, old, func(set *kube.Object) (*kube.Patch, error) {
			change, _ := r.course.changeOldSet(set) // The plan has reported that error.
			if f.current != nil {
				change.Edits = keepDistinct(set, change.Edits, deployment)
			}
			return patchFor(set, change.Edits), nil
		})
		switch {
		case apierrors.IsNotFound(err): // The controller prunes its history.
		case err != nil:
			return nil, err
		case set.GetGeneration() != old.GetGeneration() && !terminating(set):
			changed = append(changed, set)
		}
	}
	return changed, nil
}

// keepDistinct returns edits that do not leave an old set equal to its deployment. The oldest equal set
// wins, and would get all the machines anew.
func keepDistinct(set *kube.Object, edits []machine.Edit, deployment *kube.Object) []machine.Edit {
	result := converted(set, edits)
	if machine.Fingerprint(result.Object) != machine.Fingerprint(deployment.Object) {
		return edits
	}
	machine.Apply(result.Object, machine.Distinguish(result.Object))
	return machine.Diff(set.Object, result.Object)
}

// mirror returns the edits that make the current set equal to its deployment. In an undo the set gets
// its own earlier form if that is equal too, since the two may differ in empty fields.
func (m *migration) mirror(set, deployment *kube.Object) []machine.Edit {
	model := deployment.Object
	if history := m.saved.history(set); len(history) > 0 {
		original := history[0].Object
		sameKey := machine.HasProviderConfig(original) == machine.HasProviderConfig(model)
		if sameKey && machine.Fingerprint(original) == machine.Fingerprint(model) {
			model = original
		}
	}
	return machine.Mirror(set.Object, model)
}

// sticks reports whether a deployment, as admission has returned it, still has the change.
func (m *migration) sticks(preview *kube.Object) bool {
	again, err := m.course.change(preview, true)
	return err == nil && len(again.Edits) == 0
}

func changedBack() error {
	return plan.Failf(reason.TemplatesDiffer, "admission changes its template back").
		Thenf("find the mutating webhook or policy that does this and suspend it, then %s", plan.RunAgain)
}

func (r *retemplate) unpause(ctx context.Context, live *kube.Object, hash string) (*kube.Patch, error) {
	build := func(live *kube.Object) (*kube.Patch, error) {
		if machine.Fingerprint(live.Object) != hash {
			return nil, templateEdited()
		}
		return unmark(kube.NewPatch(live), live, true), nil
	}
	preview, err := r.deployments.DryRun().Edit(ctx, live, build)
	if err != nil {
		return nil, err
	}
	if machine.Fingerprint(preview.Object) != hash {
		return nil, unstable(live)
	}
	return build(live)
}

func unmark(patch *kube.Patch, deployment *kube.Object, restorePause bool) *kube.Patch {
	switch was := deployment.GetLabels()[wasPausedLabel]; {
	case !restorePause || was == "" || was == paused(deployment):
	case was == pausedUnset:
		patch.Remove("spec", "paused")
	default:
		patch.Set(was == "true", "spec", "paused")
	}
	return patch.Label(wasPausedLabel, "").Label(currentSetLabel, "").Label(templateHashLabel, "")
}

func unstable(object *kube.Object) error {
	return plan.Failf(reason.TemplatesDiffer, "admission alters the template of %s, so the deployment and its set would differ and roll", kube.TargetOf(object)).
		Thenf("find the mutating webhook or policy that does this and suspend it, then %s", plan.RunAgain)
}
