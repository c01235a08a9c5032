package machine

import (
	"maps"
	"slices"
	"strings"
)

// dropDefaults removes from an object's Machine spec what machine-controller's webhook has added since the original.
// A value that a user may have added, and that means something, stays.
func dropDefaults(object, original map[string]any) {
	spec, was := machineSpec(object), machineSpec(original)
	name := node{value: object}.child("metadata").child("name").text()
	if nodeName := spec.child("metadata").child("name"); nodeName.text() == name && !was.child("metadata").child("name").present {
		delete(spec.child("metadata").fields(), nodeName.key())
	}
	// The two may have their provider under different keys.
	if provider := providerField(spec); was.fields() != nil {
		aligned := maps.Clone(was.fields())
		aligned[provider.key()] = providerField(was).value
		was.value = aligned
	}
	dropAdded(spec, was)
}

// dropAdded removes the defaults that are in an object and not in its original, at any depth.
func dropAdded(object, original node) {
	for _, key := range slices.Collect(maps.Keys(object.fields())) {
		field, was := object.child(key), original.child(key)
		dropAdded(field, was)
		if !was.present && isDefault(object.key(), field) {
			delete(object.fields(), key)
		}
	}
}

func isDefault(parent string, field node) bool {
	switch {
	case parent == "labels" || parent == "annotations":
		return strings.HasPrefix(field.key(), "v1.") && strings.Contains(field.key(), ".machine-controller.kubermatic.io/")
	case parent == "operatingSystemSpec" && field.value == false:
		return true
	case field.fields() != nil:
		return len(field.fields()) == 0
	default:
		return compact(field.value) == nil
	}
}
