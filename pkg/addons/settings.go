package addons

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// parseSets sorts NAME.KEY=VALUE by add-on and key.
func parseSets(texts []string) (map[string]map[string]string, error) {
	sets := map[string]map[string]string{}
	for _, text := range texts {
		path, value, hasValue := strings.Cut(text, "=")
		name, key, hasKey := strings.Cut(path, ".")
		if !hasValue || !hasKey {
			return nil, plan.Failf(reason.Usage, "--set %s is not NAME.KEY=VALUE", path).Thenf("write it like --set hcloud-ccm.network=prod")
		}
		if strings.Contains(key, "[") || strings.HasPrefix(strings.ToLower(key), "pools.") {
			return nil, plan.Failf(reason.Usage, "--set %s: a list can only be set whole", path).Thenf("change it in the cluster file, and give that with -f")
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
	encoded := manifest.MustJSON(file.Addons)
	_ = json.Unmarshal(encoded, &settings)
	if cni := string(file.Network.CNI); slices.Contains(Names(), cni) && settings[cni] == nil {
		settings[cni] = json.RawMessage("{}")
	}
	return settings
}

// layer puts this run's settings over the remembered ones. A key in the file ends an earlier --set
// of it, and so does an empty value.
func (r *record) layer(file json.RawMessage, set map[string]string) {
	r.Set = labels.Merge(r.Set, nil) // A copy, and never nil.
	if file != nil {
		r.File = file
		maps.DeleteFunc(r.Set, func(key, _ string) bool { return r.fileValues().states(key) })
	}
	for key, text := range set {
		value, _ := valueOf(key, text) // settings reports a broken one.
		maps.DeleteFunc(r.Set, func(earlier, _ string) bool {
			_, isVariable := variableIn(earlier)
			return supersedes(key, earlier) || (isVariable && tree{key: value}.states(earlier))
		})
	}
	for key, text := range set {
		if text != "" {
			r.Set[key] = text
		}
	}
	if clearsFlags(set) {
		r.KeptFlags = nil
	}
	r.dropReplacedFlags()
}

// dropReplacedFlags forgets the kept flags whose place a setting has taken.
func (r *record) dropReplacedFlags() {
	values, _ := r.values() // settings reports a broken one.
	own, _ := values.extraArgs()
	if values.states("interface") {
		own = append(own, "--iface")
	}
	r.KeptFlags = withoutReplaced(r.KeptFlags, bundle.ParseFlags(own))
}

// clearsFlags reports whether there is an empty --set of extraArgs.
func clearsFlags(set map[string]string) bool {
	text, isGiven := set[spelling(set, argsKey)]
	return isGiven && text == ""
}

func (r *record) fileValues() tree {
	values := tree{}
	_ = json.Unmarshal(r.File, &values) // We wrote it, or there is none.
	return values
}

// values returns the file's settings with those of --set over them.
func (r *record) values() (tree, error) {
	values := r.fileValues()
	for key := range r.Set {
		values.dropRival(key)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Set)) {
		value, err := valueOf(key, r.Set[key])
		if err != nil {
			return tree{}, err
		}
		fields, name := values.parentOf(key)
		fields[name] = value
	}
	return values, nil
}

// states reports whether the file or a --set gives a key.
func (r *record) states(key string) bool {
	values, _ := r.values() // settings reports a broken one.
	return values.states(key)
}

// valueOf reads the value of a --set, in which a list or an object is YAML. The value of a
// variable is always text, as it was typed.
func valueOf(key, text string) (any, error) {
	path := pathOf(key)
	isEnv := strings.EqualFold(path[0], envKey)
	isYAML := strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")
	if !isYAML || (isEnv && len(path) > 1) {
		return text, nil
	}
	return manifest.ParseValue(key, text)
}

// settings returns the add-on's settings, in their field of the result.
func (r *record) settings(addon string) (settings clusterfile.Addons, err error) {
	values, err := r.values()
	if err != nil {
		return settings, plan.Failf(reason.InvalidSetting, "--set %s.%w", addon, err).Thenf("write a list as [a, b], and an object as {key: value}")
	}
	if own, err := values.extraArgs(); err == nil && len(r.KeptFlags) > 0 { // Fit reports the error.
		var words []any
		for _, word := range slices.Concat(r.KeptFlags, own) {
			words = append(words, word)
		}
		values[spelling(values, argsKey)] = words
	}
	if err := manifest.Fit("--set", map[string]any{addon: map[string]any(values)}, &settings); err != nil {
		return settings, err
	}
	return settings, settings.Complete(r.Cluster, "--set")
}
