package machine

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// SpecChanges returns the paths at which an update changes what a Machine's server was made from.
// It mirrors the condition in manifests/webhook/hooks.yaml.
//
// Null, empty and absent count as equal, and unknown keys do not count, because machine-controller's
// typed client drops all those on every write.
func SpecChanges(name string, old, updated map[string]any) []string {
	var paths []string
	for _, path := range []string{
		"providerSpec.value", "providerSpec.valueFrom", "providerConfig", "configSource",
		"versions.kubelet", "versions.controlPlane", "metadata.labels", "metadata.annotations",
	} {
		paths = appendDifferences(paths, "spec."+path, at(old, path), at(updated, path))
	}
	paths = appendDifferences(paths, "spec.taints", taintsOf(old), taintsOf(updated))
	if after := at(updated, "metadata.name"); after != name {
		paths = appendDifferences(paths, "spec.metadata.name", at(old, "metadata.name"), after)
	}
	if before := at(old, "providerID"); before != nil {
		paths = appendDifferences(paths, "spec.providerID", before, at(updated, "providerID"))
	}
	return paths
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

func appendDifferences(paths []string, path string, a, b any) []string {
	if reflect.DeepEqual(a, b) {
		return paths
	}
	switch first := a.(type) {
	case map[string]any:
		if second, ok := b.(map[string]any); ok {
			both := maps.Clone(first)
			maps.Copy(both, second)
			for _, key := range slices.Sorted(maps.Keys(both)) {
				_, was := first[key]
				if _, is := second[key]; was && is {
					paths = appendDifferences(paths, path+"."+key, first[key], second[key])
				} else {
					paths = append(paths, path+"."+key)
				}
			}
			return paths
		}
	case []any:
		if second, ok := b.([]any); ok && len(first) == len(second) {
			for i := range first {
				paths = appendDifferences(paths, fmt.Sprintf("%s[%d]", path, i), first[i], second[i])
			}
			return paths
		}
	}
	return append(paths, path)
}
