package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// A fragment is a part of a Machine, set or deployment, such as a patch. It may lack the kind and
// the provider. The rules take only whole objects, so those two are filled in for them.

// hetznerDatacenter matches Hetzner's datacenters, by name or ID. vSphere has a datacenter key too.
var hetznerDatacenter = regexp.MustCompile(`(?i)^((fsn1|nbg1|hel1|ash|hil|sin)(-dc\d+)?|\d+)$`)

// field returns the value at a path of keys in any letter case, or nil.
func field(value any, path ...string) any {
	for _, name := range path {
		fields, _ := value.(map[string]any)
		value = fields[name]
		for key, member := range fields {
			if value == nil && strings.EqualFold(key, name) {
				value = member
			}
		}
	}
	return value
}

func fieldsAt(value any, path ...string) map[string]any {
	fields, _ := field(value, path...).(map[string]any)
	return fields
}

func listAt(value any, path ...string) []any {
	list, _ := field(value, path...).([]any)
	return list
}

func textAt(value any, path ...string) string {
	text, _ := field(value, path...).(string)
	return text
}

// nested returns an object that has only the value, at the path.
func nested(path []string, value any) map[string]any {
	for _, key := range slices.Backward(path) {
		value = map[string]any{key: value}
	}
	return fieldsAt(value)
}

// providerValue returns the object that has cloudProvider and cloudProviderSpec, or nil.
func providerValue(fragment map[string]any) map[string]any {
	for _, spec := range []any{field(fragment, "spec", "template", "spec"), field(fragment, "spec")} {
		for _, key := range []string{"providerSpec", "providerConfig"} {
			if value := fieldsAt(spec, key, "value"); value != nil {
				return value
			}
		}
	}
	return nil
}

// kindByShape returns a kind that the fragment fits, or "". Other projects have a
// spec.providerConfig too, so for a Machine it takes more than that key.
func kindByShape(fragment map[string]any) string {
	template := fieldsAt(fragment, "spec", "template", "spec")
	_, hasOld := template["providerConfig"]
	_, hasNew := template["providerSpec"]
	value := providerValue(fragment)
	switch {
	case hasOld || hasNew:
		return machine.KindDeployment
	case value["cloudProvider"] != nil || value["cloudProviderSpec"] != nil:
		return machine.KindMachine
	default:
		return ""
	}
}

// statedProvider returns the provider that the fragment names, or "".
func statedProvider(fragment map[string]any) string {
	name := textAt(providerValue(fragment), "cloudProvider")
	if isPlaceholder(name) {
		return ""
	}
	return strings.ToLower(name)
}

// guessProvider returns Hetzner for settings that no other provider has, and otherwise "".
func (c *conversion) guessProvider(fragment map[string]any) string {
	settings := fieldsAt(providerValue(fragment), "cloudProviderSpec")
	datacenter := field(settings, "datacenter")
	if inner := field(datacenter, "value"); inner != nil {
		datacenter = inner
	}
	name := strings.ToLower(fmt.Sprint(datacenter))
	if field(settings, "serverType") != nil || hetznerDatacenter.MatchString(name) || c.rules.Datacenters[name] != "" {
		return machine.Hetzner
	}
	return ""
}

// changeFragment asks the rules about a fragment of an object of that kind and provider.
func (c *conversion) changeFragment(where string, fragment map[string]any, kind, provider string) (machine.Change, error) {
	whole := runtime.DeepCopyJSON(fragment)
	whole["apiVersion"], whole["kind"] = machine.Kind(kind).ToAPIVersionAndKind()
	value := providerValue(whole)
	if value != nil && provider != "" {
		value["cloudProvider"] = provider
	}
	if provider == "" && field(value, "cloudProviderSpec", "datacenter") != nil {
		c.warnOfUnknownProvider(where)
	}
	return c.change(where, whole)
}

func (c *conversion) warnOfUnknownProvider(where string) {
	if c.rules.Location {
		c.warnf("%s: the datacenter stays, since nothing says that it is Hetzner's; "+
			"if this is a patch, convert it together with its kustomization and base", where)
	}
}
