package machine

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Saved is an object as a migration found it.
type Saved struct {
	Object map[string]any
	// Rules are those of that migration.
	Rules Rules
	// Guessed is set if the backup does not record its rules, so that they are the user's word.
	Guessed bool
}

// Undo says which conversions to take back.
type Undo struct{ ProviderSpec, Location, ServerType bool }

// Revert works out the change that takes back what migrations did to an object, and leaves the object alone.
// The history has the object as each migration found it, the earliest first. Later edits of other fields stay.
func (u Undo) Revert(object map[string]any, history []Saved) (Change, error) {
	if len(history) == 0 {
		return Change{}, nil
	}
	var change Change
	reverted := runtime.DeepCopyJSON(object)
	if err := u.revertFields(&change, reverted, history); err != nil {
		return Change{}, err
	}
	// Admission adds its defaults again on each write, so they alone are no reason to write.
	if len(change.summary) > 0 {
		dropDefaults(reverted, history[0].Object)
	}
	change.Edits = Diff(object, reverted)
	return change, nil
}

func (u Undo) revertFields(change *Change, object map[string]any, history []Saved) (err error) {
	if u.Location {
		if change.Relocated, err = change.revertSetting(placeSetting(), object, history); err != nil {
			return err
		}
	}
	if u.ServerType {
		retyped, err := change.revertSetting(typeSetting(), object, history)
		if err != nil {
			return err
		}
		if retyped {
			serverType, _ := ProviderOf(object).Setting("serverType") // The migration has read it.
			change.ServerType = serverType.Value
		}
	}
	if u.ProviderSpec {
		return change.revertRename(object, history)
	}
	return nil
}

func (c *Change) revertRename(object map[string]any, history []Saved) error {
	first := slices.IndexFunc(history, func(saved Saved) bool {
		return saved.Rules.ProviderSpec && KindOf(saved.Object) != LegacyKind() && HasProviderConfig(saved.Object)
	})
	if first < 0 {
		return nil
	}
	spec, original := machineSpec(object), machineSpec(history[first].Object)
	current := spec.child("providerSpec")
	switch {
	case HasProviderConfig(object) && current.value == nil:
		return nil
	case HasProviderConfig(object) || len(current.fields()) == 0:
		return plan.Failf(reason.ChangedSince, "the migration left it with providerSpec alone, but now it has both keys or neither").
			Thenf("leave the provider's settings under one of the two keys, then %s", plan.RunAgain)
	}
	spec.copyChild(original, "providerSpec") // It can only be null.
	spec.fields()[original.child("providerConfig").key()] = current.value
	c.Renamed = true
	c.describe("providerSpec to providerConfig")
	return nil
}

// HasProviderConfig reports whether the object has the key that a current machine-controller does not know.
func HasProviderConfig(object map[string]any) bool {
	return machineSpec(object).child("providerConfig").value != nil
}

// RevertOldSet is Revert for a set that is not its deployment's current one. It also takes back Distinguish.
func (u Undo) RevertOldSet(set map[string]any, history []Saved) (Change, error) {
	change, err := u.Revert(set, history)
	if err != nil || len(history) == 0 {
		return change, err
	}
	// Distinguish may have made the maps too, so the outermost one that holds nothing else goes.
	mark, original := templateOf(set), templateOf(history[0].Object)
	var outermost node
	for _, key := range []string{"metadata", "annotations", supersededAnnotation} {
		mark, original = mark.child(key), original.child(key)
		if len(mark.fields()) > 1 {
			outermost = node{}
		} else if !outermost.present && !original.present {
			outermost = mark
		}
	}
	if mark.present && !original.present {
		change.remove(outermost)
		change.describe("drop the annotation %s", supersededAnnotation)
	}
	return change, nil
}

func templateOf(object map[string]any) node {
	return node{value: object}.child("spec").child("template")
}

// RevertLegacy returns the legacy Machine that a current one came from, ready to be created. It is made from the live
// Machine, so that later labels and status are kept. The history begins with the legacy Machine.
func (u Undo) RevertLegacy(successor map[string]any, history []Saved) (map[string]any, error) {
	legacy := runtime.DeepCopyJSON(successor)
	root, spec, original := node{value: legacy}, machineSpec(legacy), machineSpec(history[0].Object)
	provider := spec.child("providerSpec")
	if provider.child("value").fields() == nil {
		return nil, plan.Failf(reason.ChangedSince, "the Machine that took its place has lost spec.providerSpec.value").
			Thenf("put that field back, then %s", plan.RunAgain)
	}
	legacy["apiVersion"] = LegacyKind().GroupVersion().String()
	for _, key := range append(serverMetadata(), "namespace") {
		delete(root.child("metadata").fields(), key)
	}
	delete(root.child("metadata").child("annotations").fields(), LegacyFieldsAnnotation)

	spec.copyChild(original, "providerSpec") // It can only be null.
	spec.fields()[original.child("providerConfig").key()] = provider.child("value").value
	spec.copyChild(original, "roles")
	if spec.child("versions").fields() == nil {
		spec.copyChild(original, "versions")
	}
	spec.child("versions").copyChild(original.child("versions"), "containerRuntime")

	if err := u.revertFields(&Change{}, legacy, history); err != nil {
		return nil, err
	}
	dropDefaults(legacy, history[0].Object)
	dropAdded(root.child("metadata"), node{value: history[0].Object}.child("metadata"))
	return legacy, nil
}
