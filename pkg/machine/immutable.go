package machine

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// SpecChanges returns the paths at which an update changes what a Machine's server was made from.
// Past twenty, the last item counts the rest.
// It mirrors the condition in manifests/webhook/hooks.yaml.
//
// Null, empty and absent count as equal, and unknown keys do not count, because machine-controller's
// typed client drops all those on every write.
func SpecChanges(name string, old, updated map[string]any) []string {
	var found differences
	for _, path := range []string{
		"providerSpec.value", "providerSpec.valueFrom", "providerConfig", "configSource",
		"versions.kubelet", "versions.controlPlane", "metadata.labels", "metadata.annotations",
	} {
		found.compare("spec."+path, at(old, path), at(updated, path))
	}
	found.compare("spec.taints", taintsOf(old), taintsOf(updated))
	if after := at(updated, "metadata.name"); after != name {
		found.compare("spec.metadata.name", at(old, "metadata.name"), after)
	}
	if before := at(old, "providerID"); before != nil {
		found.compare("spec.providerID", before, at(updated, "providerID"))
	}
	if more := found.count - len(found.paths); more > 0 {
		return append(found.paths, fmt.Sprintf("and %d more", more))
	}
	return found.paths
}

// at returns the value at a dotted path, or nil if it is empty.
func at(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	switch reflected := reflect.ValueOf(value); reflected.Kind() {
	case reflect.String, reflect.Map, reflect.Slice:
		if reflected.Len() == 0 {
			return nil
		}
	}
	return value
}

func taintsOf(spec map[string]any) any {
	value := at(spec, "taints")
	taints, isList := value.([]any)
	if !isList {
		return value
	}
	known := make([]any, len(taints))
	for i, taint := range taints {
		fields := map[string]any{}
		for _, key := range []string{"key", "value", "effect"} {
			fields[key] = at(taint, key)
		}
		known[i] = fields
	}
	return known
}

// differences collects the paths at which two values differ. It visits each value once, and spells out
// only the first few paths, so that its time is linear however deep the values are.
type differences struct {
	paths []string
	count int
	// path leads to the values that are being compared.
	path []byte
}

func (d *differences) compare(step string, a, b any) {
	outer := len(d.path)
	d.path = append(d.path, step...)
	defer func() { d.path = d.path[:outer] }()

	oldFields, wasObject := a.(map[string]any)
	newFields, isObject := b.(map[string]any)
	oldItems, wasList := a.([]any)
	newItems, isList := b.([]any)
	switch {
	case wasObject && isObject:
		d.compareFields(oldFields, newFields)
	case wasList && isList && len(oldItems) == len(newItems):
		for i := range oldItems {
			d.compare(fmt.Sprintf("[%d]", i), oldItems[i], newItems[i])
		}
	case !reflect.DeepEqual(a, b):
		d.note("")
	}
}

func (d *differences) compareFields(old, updated map[string]any) {
	both := maps.Clone(old)
	maps.Copy(both, updated)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		_, was := old[key]
		_, is := updated[key]
		if was && is {
			d.compare("."+key, old[key], updated[key])
		} else {
			d.note("." + key)
		}
	}
}

func (d *differences) note(step string) {
	const mostPaths, longestPath = 20, 300
	d.count++
	if len(d.paths) < mostPaths {
		d.paths = append(d.paths, fmt.Sprintf("%.*s", longestPath, string(d.path)+step))
	}
}
