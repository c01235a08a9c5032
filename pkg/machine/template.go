package machine

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
)

// Fingerprint is equal for two sets or deployments when the controller, once providerConfig is
// renamed, takes their templates for the same. It fits in a label.
func Fingerprint(object map[string]any) string {
	template := comparableTemplate(object)
	provider := providerField(machineSpec(object))
	// The controller compares value as bytes, so there a null is not the same as nothing.
	template["value"] = provider.child("value").value
	template["valueFrom"] = compact(provider.child("valueFrom").value)
	encoded, _ := json.Marshal(template) // It was decoded from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// Erased reports whether a set has lost its provider settings and otherwise matches the
// deployment. A running controller does that to a set that still has providerConfig.
func Erased(set, deployment map[string]any) bool {
	return compact(providerField(machineSpec(set)).value) == nil &&
		reflect.DeepEqual(comparableTemplate(set), comparableTemplate(deployment))
}

// comparableTemplate keeps what the controller's types keep, apart from the provider.
func comparableTemplate(object map[string]any) map[string]any {
	template := templateOf(object)
	meta := maps.Clone(template.child("metadata").fields())
	if labels, ok := meta["labels"].(map[string]any); ok {
		labels = maps.Clone(labels)
		delete(labels, templateHashLabel)
		meta["labels"] = labels
	}
	kept := map[string]any{"template": compact(meta)}
	for _, key := range commonSpecKeys() {
		kept[key] = compact(template.child("spec").child(key).value)
	}
	return kept
}

func commonSpecKeys() []string {
	return []string{"metadata", "taints", "versions", "configSource", "providerID"}
}

// compact drops nulls and empty values, which the controller's types do not tell from absent
// ones. A label or annotation with an empty value is still there.
func compact(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, field := range value {
			if entries, _ := field.(map[string]any); len(entries) > 0 && (key == "labels" || key == "annotations") {
				kept[key] = entries
			} else if field = compact(field); field != nil {
				kept[key] = field
			}
		}
		if len(kept) > 0 {
			return kept
		}
	case []any:
		var kept []any
		for _, item := range value {
			kept = append(kept, compact(item))
		}
		if len(kept) > 0 {
			return kept
		}
	default:
		if value != "" {
			return value
		}
	}
	return nil
}

// Mirror returns the edits that give a set its deployment's Machine spec, as stored. Keys that
// the controller does not know stay as the set has them.
func Mirror(set, deployment map[string]any) []Edit {
	var change Change
	from, to := machineSpec(deployment), machineSpec(set)
	for _, key := range append(commonSpecKeys(), "providerSpec", "providerConfig") {
		switch want, have := from.child(key), to.child(key); {
		case !want.present:
			change.remove(have)
		case !have.present || !reflect.DeepEqual(want.value, have.value):
			change.set(have, want.value)
		}
	}
	return change.Edits
}

// supersededAnnotation is on the template of an old set that would otherwise equal its deployment's.
const supersededAnnotation = "kubectl-machines.dev/superseded"

// Distinguish returns the edit that keeps an old set from matching its deployment.
func Distinguish(set map[string]any) []Edit {
	var change Change
	meta := templateOf(set).child("metadata")
	switch annotations := meta.child("annotations"); {
	case meta.fields() == nil:
		change.set(meta, map[string]any{"annotations": map[string]any{supersededAnnotation: "true"}})
	case annotations.fields() == nil:
		change.set(annotations, map[string]any{supersededAnnotation: "true"})
	default:
		change.set(annotations.child(supersededAnnotation), "true")
	}
	return change.Edits
}
