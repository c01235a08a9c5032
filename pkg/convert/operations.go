package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

var (
	configPointer  = regexp.MustCompile(`^(/spec(?:/template/spec)?)/providerConfig(/|$)`)
	settingPointer = regexp.MustCompile(`^(/spec(?:/template/spec)?/provider(?:Config|Spec)/value/cloudProviderSpec)/([^/]+)(/.*)?$`)
)

// operation is one step of a JSON 6902 patch.
type operation struct{ manifest.Item }

// operationsOf returns nil unless the document is a JSON 6902 patch.
func operationsOf(tree *manifest.Tree) []operation {
	if tree.Root == nil || tree.Root.Kind != yaml.SequenceNode {
		return nil
	}
	var operations []operation
	for item := range tree.Items() {
		_, hasPath := item.Object["path"].(string)
		if len(item.Path) != 1 || item.Object["op"] == nil || !hasPath {
			return nil
		}
		operations = append(operations, operation{item})
	}
	return operations
}

func (o operation) steps() []string { return strings.Split(o.Text("path"), "/")[1:] }

// fragment returns the operation's value, at its place in an object.
func (o operation) fragment() map[string]any { return nested(o.steps(), o.Object["value"]) }

// setting returns the key of the provider's setting that the operation is about, or "".
func (o operation) setting() string {
	if match := settingPointer.FindStringSubmatch(o.Text("path")); match != nil {
		return match[2]
	}
	return ""
}

func (o operation) clears() bool {
	value, hasValue := o.Object["value"]
	return o.Text("op") == "remove" || (o.Text("op") != "test" && hasValue && (value == nil || value == ""))
}

// jsonPatch is what the conversion of an operation has to know about the whole patch.
type jsonPatch struct {
	use
	// toLocation is set if datacenter becomes location in this patch.
	toLocation bool
	// sets has the provider's settings that the patch gives a value.
	sets map[string]bool
}

func (c *conversion) jsonPatchOf(operations []operation) jsonPatch {
	patch := jsonPatch{use: c.uses[patchID{owner: c.owner, inline: c.inline}], sets: map[string]bool{}}
	guessed := ""
	for _, o := range operations {
		fragment := o.fragment()
		if kind := kindByShape(fragment); patch.kind.Empty() && kind != "" {
			patch.kind = machine.Kind(kind)
		}
		patch.provider = cmp.Or(statedProvider(fragment), patch.provider)
		guessed = cmp.Or(guessed, c.guessProvider(fragment))
		if o.Text("op") != "test" && !o.clears() {
			patch.sets[o.setting()] = true
		}
	}
	patch.provider = cmp.Or(patch.provider, guessed)
	patch.toLocation = c.rules.Location && patch.provider == machine.Hetzner
	return patch
}

// operations converts a JSON 6902 patch, whole or not at all. It returns each operation's edits by its index.
func (c *conversion) operations(operations []operation, where string) map[string][]machine.Edit {
	patch := c.jsonPatchOf(operations)
	if patch.kind.Empty() {
		return nil
	}
	c.understood, c.foundMachines = true, true
	edits := map[string][]machine.Edit{}
	var details []string
	for _, o := range operations {
		if patch.kind == machine.LegacyKind() {
			break
		}
		own, detail, err := c.operation(o, patch)
		if err != nil {
			c.refuse(patchTarget(where), fmt.Errorf("%s: %w", o.Where, err))
			return nil
		}
		if len(own) > 0 {
			edits[o.Path[0]] = own
			details = appendNew(details, strings.Split(detail, ", ")...)
		}
	}
	if err := c.uses[patchID{owner: c.owner, inline: c.inline}].check(c.rules, len(edits) > 0); err != nil {
		c.refuse(patchTarget(where), err)
		return nil
	}
	if len(edits) > 0 {
		c.describe(patchTarget(where), strings.Join(details, ", "))
	}
	return edits
}

func (c *conversion) operation(o operation, patch jsonPatch) (edits []machine.Edit, detail string, err error) {
	// Both keys become one, so clearing the one would undo setting the other.
	rival := map[string]string{"datacenter": "location", "location": "datacenter"}[o.setting()]
	if o.clears() && o.setting() == "datacenter" && patch.emptyDatacenter {
		patch.toLocation = false
	}
	if patch.toLocation && o.clears() && rival != "" && patch.sets[rival] {
		return []machine.Edit{{Op: machine.Remove}}, "no operation that clears " + o.setting(), nil
	}
	if patch.provider == "" && o.setting() == "datacenter" {
		c.warnOfUnknownProvider(o.Where)
	}

	var change machine.Change
	if fragment := o.fragment(); fragment != nil && o.Object["value"] != nil {
		change, err = c.changeFragment(o.Where, fragment, patch.kind.Kind, patch.provider)
	}
	if err != nil {
		return nil, "", err
	}
	edits, renames := c.pointerEdits(o, patch.toLocation)
	return append(edits, valueEdits(o, change)...), cmp.Or(change.String(), strings.Join(renames, ", ")), nil
}

// pointerEdits renames the keys in an operation's path and from.
func (c *conversion) pointerEdits(o operation, toLocation bool) (edits []machine.Edit, renames []string) {
	for _, key := range []string{"path", "from"} {
		old, _ := o.Object[key].(string)
		pointer := old
		if c.rules.ProviderSpec && configPointer.MatchString(pointer) {
			pointer = configPointer.ReplaceAllString(pointer, "$1/providerSpec$2")
			renames = append(renames, "providerConfig to providerSpec")
		}
		if match := settingPointer.FindStringSubmatch(pointer); toLocation && match != nil && match[2] == "datacenter" {
			pointer = match[1] + "/location" + match[3]
			renames = append(renames, "datacenter to location")
		}
		if pointer != old {
			edits = append(edits, machine.Edit{Op: machine.Set, Path: []string{key}, Value: pointer})
		}
	}
	return edits, renames
}

// valueEdits returns those edits of the operation's fragment that fall within its value.
func valueEdits(o operation, change machine.Change) []machine.Edit {
	var edits []machine.Edit
	depth := len(o.steps())
	for _, edit := range change.Edits {
		if len(edit.Path) > depth || (len(edit.Path) == depth && edit.Op == machine.Set) {
			edit.Path = slices.Concat([]string{"value"}, edit.Path[depth:])
			edits = append(edits, edit)
		}
	}
	return edits
}

func appendNew[T comparable](list []T, members ...T) []T {
	for _, member := range members {
		if !slices.Contains(list, member) {
			list = append(slices.Clip(list), member)
		}
	}
	return list
}
