package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// Difference is a setting that changes. It holds no secret.
type Difference struct {
	// Key is its path in the cluster file. From and To are empty where it is not set.
	Key, From, To string
}

// Values words the change.
func (d Difference) Values() string {
	return fmt.Sprintf("from %s to %s", cmp.Or(d.From, "(not set)"), cmp.Or(d.To, "(not set)"))
}

// differences compares two sets of values, whose keys get the prefix.
func differences(prefix string, from, to map[string]string) (all []Difference) {
	keys := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		if from[key] != to[key] {
			all = append(all, Difference{prefix + key, from[key], to[key]})
		}
	}
	return all
}

// valuesByPath returns each value of a config as JSON. A broken one has none.
func valuesByPath(text string) map[string]string {
	var config map[string]any
	_ = yaml.Unmarshal([]byte(text), &config)
	values := map[string]string{}
	var add func(prefix string, section map[string]any)
	add = func(prefix string, section map[string]any) {
		for key, value := range section {
			if inner, isSection := value.(map[string]any); isSection && len(inner) > 0 {
				add(prefix+key+".", inner)
			} else {
				values[prefix+key] = string(manifest.MustJSON(value))
			}
		}
	}
	add("", config)
	delete(values, "apiVersion")
	delete(values, "kind")
	return values
}

func egressValues(egress host.Egress) map[string]string {
	proxy := cmp.Or(egress.Proxy, &clusterfile.Proxy{})
	values := map[string]string{
		"proxy.url":          proxy.URL,
		"proxy.noProxy":      strings.Join(proxy.NoProxy, ","),
		"proxy.loginFromEnv": proxy.LoginFromEnv,
		"imageRepository":    egress.ImageRepository,
	}
	for name, registry := range egress.Registries {
		prefix := "registries." + name + "."
		values[prefix+"mirrors"] = strings.Join(registry.Mirrors, ",")
		values[prefix+"loginFromEnv"] = registry.LoginFromEnv
		values[prefix+"fallback"] = fmt.Sprint(*cmp.Or(registry.Fallback, new(true)))
		if registry.CA != "" {
			values[prefix+"ca"] = "sha256:" + kubeadm.Digest(registry.CA)
		}
	}
	return values
}

func egressDifferences(from, to host.Egress) []Difference {
	all := differences("", egressValues(from), egressValues(to))
	for _, name := range slices.Sorted(maps.Keys(to.Logins)) {
		if old := from.Logins[name]; old != "" && old != to.Logins[name] {
			all = append(all, Difference{name, "the host's login", "a new login"})
		}
	}
	return all
}
