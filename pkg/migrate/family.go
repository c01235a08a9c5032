package migrate

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// What a run records on a deployment while it has it paused. They are labels, because the
// controller copies a deployment's annotations to its set for good. Later releases must still read them.
const (
	wasPausedLabel    = "kubectl-machines.dev/was-paused"
	currentSetLabel   = "kubectl-machines.dev/current-set"
	templateHashLabel = "kubectl-machines.dev/template-hash"

	// pausedUnset is the value of wasPausedLabel, beside true and false, for a spec without the field.
	pausedUnset = "unset"
)

// family is a deployment and its sets.
type family struct {
	deployment *kube.Object
	// current is the set whose template the deployment has. It may be nil.
	current *kube.Object
	old     []*kube.Object
	// resumed is set if an earlier run paused the deployment and did not finish.
	resumed bool
}

// newFamily tells the current set from the old ones.
func newFamily(deployment *kube.Object, sets []*kube.Object) (family, error) {
	sets = slices.Clone(sets)
	// Of equal sets the controller takes the oldest. But one that is equal only once it is renamed
	// is no match in the controller's eyes, so the one that has the machines comes first.
	slices.SortStableFunc(sets, func(a, b *kube.Object) int {
		return cmp.Or(
			cmp.Compare(min(replicas(b), 1), min(replicas(a), 1)),
			a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			cmp.Compare(a.GetName(), b.GetName()))
	})
	fingerprint, marks := machine.Fingerprint(deployment.Object), deployment.GetLabels()
	current := slices.IndexFunc(sets, func(set *kube.Object) bool { return machine.Fingerprint(set.Object) == fingerprint })
	if current < 0 {
		current = slices.IndexFunc(sets, func(set *kube.Object) bool { return replicas(set) > 0 && machine.Erased(set.Object, deployment.Object) })
	}

	f := family{deployment: deployment}
	// Whoever unpauses a marked deployment takes it over, unless that left it without a set.
	unedited := marks[templateHashLabel] == fingerprint
	if f.resumed = f.marked() && (paused(deployment) == "true" || (unedited && current < 0)); f.resumed {
		if !unedited {
			return f, templateEdited()
		}
		current = slices.IndexFunc(sets, func(set *kube.Object) bool { return string(set.GetUID()) == marks[currentSetLabel] })
	}
	if current >= 0 {
		f.current = sets[current]
		sets = slices.Delete(sets, current, current+1)
	}
	f.old = sets
	return f, nil
}

func (f family) marked() bool { return f.deployment.GetLabels()[wasPausedLabel] != "" }

// refuseRollout returns a problem during a rollout, late in which a pause adds a machine.
func (f family) refuseRollout() error {
	for _, set := range f.old {
		if f.current != nil && !f.resumed && replicas(set) > 0 {
			return plan.Skipf("RolloutInProgress", "it is rolling out: its old MachineSet %s still has machines", set.GetName()).
				Thenf("let the rollout finish, then %s", plan.RunAgain)
		}
	}
	return nil
}

func templateEdited() error {
	return plan.Failf("TemplateEdited", "its template was edited while a migration had it paused, so it stays paused").
		Thenf("to roll out that edit, set spec.paused to false; or undo the edit; then %s", plan.RunAgain)
}

// owns reports whether the deployment controls the set, or will adopt it.
func owns(deployment *kube.Object, set metav1.Object) bool {
	if controller := metav1.GetControllerOfNoCopy(set); controller != nil {
		return controller.UID == deployment.GetUID()
	}
	return set.GetNamespace() == deployment.GetNamespace() && selectorOf(deployment).Matches(labels.Set(set.GetLabels()))
}

// selectorOf returns a selector that matches nothing for an empty or invalid one, as the controller does.
func selectorOf(object *kube.Object) labels.Selector {
	var selector metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) == nil {
		if parsed, err := metav1.LabelSelectorAsSelector(&selector); err == nil && !parsed.Empty() {
			return parsed
		}
	}
	return labels.Nothing()
}

// replicas is the larger of what a set wants and what it has.
func replicas(set *kube.Object) int64 {
	wanted, found, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	if !found {
		wanted = 1
	}
	running, _, _ := unstructured.NestedInt64(set.Object, "status", "replicas")
	return max(wanted, running)
}

// paused returns spec.paused as a value of wasPausedLabel.
func paused(deployment *kube.Object) string {
	switch value, found, _ := unstructured.NestedBool(deployment.Object, "spec", "paused"); {
	case !found:
		return pausedUnset
	case value:
		return "true"
	default:
		return "false"
	}
}
