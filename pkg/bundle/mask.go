package bundle

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// Masked returns copies with no secrets, which still show which ones differ. Either may be nil.
func Masked(live, wanted *kube.Object) (_, _ *kube.Object) {
	var before map[string]any
	if live != nil {
		before, _ = live.Object["data"].(map[string]any)
	}
	mask := func(object *kube.Object) *kube.Object {
		if object == nil {
			return nil
		}
		object = object.DeepCopy()
		if data, _ := object.Object["data"].(map[string]any); object.GetKind() == "Secret" {
			for key, value := range data {
				if data[key] = "***"; before[key] != nil && fmt.Sprint(before[key]) != value {
					data[key] = "*** (changed)"
				}
			}
		}
		if IsWorkload(object) {
			maskVariables(object.Object)
		}
		return object
	}
	return mask(live), mask(wanted)
}

func maskVariables(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			maskVariables(item)
		}
	case map[string]any:
		if name, _ := value["name"].(string); value["value"] != nil && clusterfile.IsSecretVariable(name) {
			value["value"] = "***"
		}
		for _, field := range value {
			maskVariables(field)
		}
	}
}

// YAML returns an object's content, or nothing for nil.
func YAML(object *kube.Object) []byte {
	if object == nil {
		return nil
	}
	text, _ := yaml.Marshal(Content(object)) // It came from JSON.
	return text
}
