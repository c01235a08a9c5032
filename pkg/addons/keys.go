package addons

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// A key is a setting's dotted path, such as loadBalancers.type. Letter case does not count in it.
// The name of a variable is the exception: http_proxy is not HTTP_PROXY, and it may have dots.

const (
	argsKey      = "extraArgs"
	envKey       = "env"
	valueFromKey = "envValueFrom"
)

var variableKey = regexp.MustCompile(`(?i)^(?:env\.(.+)|envValueFrom\.(.+?)(\.(?:secret|configMap)KeyRef(?:\..*)?)?)$`)

// pathOf splits a key into its parts.
func pathOf(key string) []string {
	match := variableKey.FindStringSubmatch(key)
	switch {
	case match == nil:
		return strings.Split(key, ".")
	case match[1] != "":
		return []string{envKey, match[1]}
	default:
		return append([]string{valueFromKey, match[2]}, strings.Split(match[3], ".")[1:]...)
	}
}

// variableIn returns the name of the variable that a key is about.
func variableIn(key string) (name string, found bool) {
	if !variableKey.MatchString(key) {
		return "", false
	}
	return pathOf(key)[1], true
}

// supersedes reports whether a --set of one key ends an earlier --set of another. A variable has
// either a value or a source, so each ends the other.
func supersedes(key, earlier string) bool {
	name, isVariable := variableIn(key)
	earlierName, wasVariable := variableIn(earlier)
	if !isVariable || !wasVariable {
		return strings.EqualFold(key, earlier)
	}
	path, earlierPath := pathOf(key), pathOf(earlier)
	covers := slices.EqualFunc(path, earlierPath[:min(len(path), len(earlierPath))], strings.EqualFold)
	return name == earlierName && (covers || path[0] != earlierPath[0])
}

// tree holds settings as JSON has them, before they are fitted to their types.
type tree map[string]any

// parentOf returns the object that holds a key, and the key as that object spells it. It makes
// the objects on the way.
func (t tree) parentOf(key string) (fields map[string]any, name string) {
	_, isVariable := variableIn(key)
	fields = t
	for depth, part := range pathOf(key) {
		if depth > 0 {
			inner, isObject := fields[name].(map[string]any)
			if !isObject {
				inner = map[string]any{}
				fields[name] = inner
			}
			fields = inner
		}
		name = part
		if !isVariable || depth != 1 {
			name = spelling(fields, part)
		}
	}
	return fields, name
}

// spelling returns a name in the letter case that a map has it in, if it does.
func spelling[V any](fields map[string]V, name string) string {
	for key := range fields {
		if strings.EqualFold(key, name) {
			return key
		}
	}
	return name
}

// states reports whether the settings give a key, or give its variable in either way.
func (t tree) states(key string) bool {
	keys := []string{key}
	if name, isVariable := variableIn(key); isVariable {
		keys = []string{envKey + "." + name, valueFromKey + "." + name}
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		fields, name := t.parentOf(key)
		return fields[name] != nil
	})
}

func (t tree) extraArgs() ([]string, error) {
	var own clusterfile.Overrides
	err := manifest.Fit("--set", map[string]any{argsKey: t[spelling(t, argsKey)]}, &own)
	return own.ExtraArgs, err
}

// dropRival removes the source of a variable that gets a value, or the other way round.
func (t tree) dropRival(key string) {
	name, isVariable := variableIn(key)
	if !isVariable {
		return
	}
	rival := envKey
	if pathOf(key)[0] == envKey {
		rival = valueFromKey
	}
	fields, _ := t[rival].(map[string]any)
	delete(fields, name)
}
