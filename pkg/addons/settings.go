package addons

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// parseSets sorts NAME.KEY=VALUE by add-on and key.
func parseSets(texts []string) (map[string]map[string]string, error) {
	sets := map[string]map[string]string{}
	for _, text := range texts {
		path, value, hasValue := strings.Cut(text, "=")
		name, key, hasKey := strings.Cut(path, ".")
		if !hasValue || !hasKey {
			return nil, plan.Failf("Usage", "--set %s is not NAME.KEY=VALUE", path).Thenf("write it like --set hcloud-ccm.network=prod")
		}
		if strings.Contains(key, "[") || strings.HasPrefix(strings.ToLower(key), "pools.") {
			return nil, plan.Failf("Usage", "--set %s: a list can only be set whole", path).Thenf("change it in the cluster file, and give that with -f")
		}
		name, err := canonical(name)
		if err != nil {
			return nil, err
		}
		if sets[name] == nil {
			sets[name] = map[string]string{}
		}
		sets[name][key] = value
	}
	return sets, nil
}

// settingsIn returns each add-on's settings in a file, its CNI's included.
func settingsIn(file *clusterfile.Cluster) map[string]json.RawMessage {
	settings := map[string]json.RawMessage{}
	if file == nil {
		return settings
	}
	encoded, _ := json.Marshal(file.Addons)
	_ = json.Unmarshal(encoded, &settings)
	if cni := string(file.Network.CNI); slices.Contains(Names(), cni) && settings[cni] == nil {
		settings[cni] = json.RawMessage("{}")
	}
	return settings
}

// layer puts this run's settings over the remembered ones. A key in the file ends an earlier --set
// of it, and so does an empty value.
func (r *record) layer(file json.RawMessage, set map[string]string) {
	if r.Set = maps.Clone(r.Set); r.Set == nil {
		r.Set = map[string]string{}
	}
	if file != nil {
		r.File = file
		maps.DeleteFunc(r.Set, func(key, _ string) bool {
			fields, name := parentOf(r.fileValues(), key)
			return fields[name] != nil
		})
	}
	for key, value := range set {
		maps.DeleteFunc(r.Set, func(old, _ string) bool { return strings.EqualFold(old, key) })
		if value != "" {
			r.Set[key] = value
		}
	}
}

func (r *record) fileValues() map[string]any {
	values := map[string]any{}
	_ = json.Unmarshal(r.File, &values) // We wrote it, or there is none.
	return values
}

// parentOf returns the object that holds a dotted key, and the key as that object spells it.
func parentOf(values map[string]any, path string) (map[string]any, string) {
	name, rest, nested := strings.Cut(path, ".")
	for key := range values {
		if strings.EqualFold(key, name) {
			name = key
		}
	}
	if !nested {
		return values, name
	}
	inner, isObject := values[name].(map[string]any)
	if !isObject {
		inner = map[string]any{}
		values[name] = inner
	}
	return parentOf(inner, rest)
}

// settings returns the add-on's settings, in their field of the result.
func (r *record) settings(addon string) (settings clusterfile.Addons, err error) {
	values := r.fileValues()
	for _, key := range slices.Sorted(maps.Keys(r.Set)) {
		var value any = r.Set[key]
		if text := r.Set[key]; strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
			if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
				return settings, plan.Failf("InvalidSetting", "--set %s.%s: %w", addon, key, err).Thenf("write a list as [a, b], and an object as {key: value}")
			}
		}
		fields, name := parentOf(values, key)
		fields[name] = value
	}
	if err := manifest.Fit("--set", map[string]any{addon: values}, &settings); err != nil {
		return settings, err
	}
	return settings, settings.Complete(r.Cluster, "--set")
}
