package migrate

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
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
	unedited := marks[templateHashLabel] == fingerprint
	// Whoever unpauses a marked deployment takes it over, unless that left it without a set.
	f.resumed = f.marked() && (paused(deployment) == "true" || (unedited && current < 0))
	if f.resumed {
		current = slices.IndexFunc(sets, func(set *kube.Object) bool { return string(set.GetUID()) == marks[currentSetLabel] })
		// An edit that only brings back the set's template, as applying the old file does, asks for no rollout.
		if !unedited && (current < 0 || machine.Fingerprint(sets[current].Object) != fingerprint) {
			return f, templateEdited()
		}
	}
	if current >= 0 {
		f.current = sets[current]
		sets = slices.Delete(sets, current, current+1)
	}
	f.old = sets
	return f, nil
}

func (f family) marked() bool { return marked(f.deployment) }

// marked reports whether a run has paused the deployment and not finished with it.
func marked(deployment *kube.Object) bool { return deployment.GetLabels()[wasPausedLabel] != "" }

func templateEdited() error {
	return plan.Failf(reason.TemplateEdited, "its template was edited while a migration had it paused, so it stays paused").
		Thenf("take that edit back and %s, which unpauses it safely; then make the edit again to roll it out", plan.RunAgain)
}

// controllerOf returns the UID of the object's controller, which is empty if it has none.
func controllerOf(object metav1.Object) types.UID {
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		return controller.UID
	}
	return ""
}

// byController sorts sets by the UID of their controller. Those with none are under the empty UID.
type byController[S metav1.Object] map[types.UID][]S

func (b byController[S]) add(set S) { b[controllerOf(set)] = append(b[controllerOf(set)], set) }

// of returns the sets that the deployment controls, or will adopt.
func (b byController[S]) of(deployment *kube.Object) []S {
	own, selector := slices.Clone(b[deployment.GetUID()]), selectorOf(deployment)
	for _, orphan := range b[""] {
		if orphan.GetNamespace() == deployment.GetNamespace() && selector.Matches(labels.Set(orphan.GetLabels())) {
			own = append(own, orphan)
		}
	}
	return own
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
	running, _, _ := unstructured.NestedInt64(set.Object, "status", "replicas")
	return max(wanted(set), running)
}

// wanted returns spec.replicas of a set or deployment.
func wanted(object *kube.Object) int64 {
	count, found, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	if !found {
		return 1
	}
	return count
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
