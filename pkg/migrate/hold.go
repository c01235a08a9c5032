package migrate

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// What a move records on the new Machine. Later releases must still read both.
const (
	// legacyUIDAnnotation says which legacy Machine this one took over from. It stays for good.
	legacyUIDAnnotation = "kubectl-machines.dev/legacy-uid"
	// holder is our entry in machine.HoldAnnotation.
	holder = "kubectl-machines"
)

func legacyUID(successor *kube.Object) types.UID {
	return types.UID(successor.GetAnnotations()[legacyUIDAnnotation])
}

func holders(object *kube.Object) []string {
	return strings.FieldsFunc(object.GetAnnotations()[machine.HoldAnnotation], func(r rune) bool { return r == ',' })
}

func held(object *kube.Object) bool {
	return slices.Contains(holders(object), holder) && legacyUID(object) != ""
}

// holdValue returns the hold annotation with or without our entry, and with everyone else's.
func holdValue(object *kube.Object, hold bool) string {
	names := holders(object)
	if !hold {
		names = slices.DeleteFunc(names, func(name string) bool { return name == holder })
	} else if !slices.Contains(names, holder) {
		names = append(names, holder)
	}
	return strings.Join(names, ",")
}

// holdFor returns the patch that holds a Machine, and marks it as the counterpart of a legacy one.
func holdFor(successor *kube.Object, legacy types.UID) *kube.Patch {
	return kube.NewPatch(successor).Pin().
		Annotate(machine.HoldAnnotation, holdValue(successor, true)).
		Annotate(legacyUIDAnnotation, string(legacy))
}

// refuseNamesake returns a problem unless the current Machine stands for the legacy one. An
// unmarked one with the same Node is what machine-controller's own migration leaves when it crashes.
func refuseNamesake(legacy, successor *kube.Object) error {
	mark := legacyUID(successor)
	if mark == legacy.GetUID() || (mark == "" && nodeRef(legacy) != "" && nodeRef(legacy) == nodeRef(successor)) {
		return nil
	}
	return plan.Failf(reason.NameTaken, "%s exists and is another machine", kube.TargetOf(successor)).
		Thenf("compare the two and retire one; deleting either deletes its server if a controller is running")
}

func successorTerminating(successor *kube.Object) error {
	return plan.Failf(reason.Terminating, "%s is being deleted, and releasing it would delete its server", kube.TargetOf(successor)).
		Thenf("to keep the server, save the Machine, remove its finalizers and %s; to lose it, remove the annotation %s",
			plan.RunAgain, machine.HoldAnnotation)
}

func nodeRef(object *kube.Object) string {
	name, _, _ := unstructured.NestedString(object.Object, "status", "nodeRef", "name")
	return name
}

func controllersFinalizer(name string) bool {
	return name == machine.DeleteFinalizer || name == machine.NodeFinalizer || strings.HasPrefix(name, "kubermatic.io/")
}

func controllersFinalizers(object *kube.Object) []string {
	return slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return !controllersFinalizer(name) })
}

// withFinalizers adds to a pinned patch those of the finalizers that the object lacks.
func withFinalizers(patch *kube.Patch, object *kube.Object, finalizers []string) *kube.Patch {
	has := object.GetFinalizers()
	missing := slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool { return slices.Contains(has, name) })
	if len(missing) == 0 {
		return patch
	}
	return patch.Set(append(has, missing...), "metadata", "finalizers")
}

// knownFinalizer includes the one that our own deletion adds.
func knownFinalizer(name string) bool {
	return controllersFinalizer(name) || name == metav1.FinalizerOrphanDependents
}
