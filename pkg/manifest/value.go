package manifest

import (
	"errors"
	"iter"
	"slices"
	"strconv"

	yamlnode "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/json"
)

// Entry is a key and its value, and the mapping in which they are written.
type Entry struct{ Mapping, Key, Value *yamlnode.Node }

// Resolve follows an alias to its anchor.
func Resolve(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.AliasNode {
		return node.Alias
	}
	return node
}

// Find returns the entry of a key in a mapping, or in one that is merged into it.
func Find(node *yamlnode.Node, name string) (Entry, bool) {
	for key, entry := range entries(node) {
		if key == name {
			return entry, true
		}
	}
	return Entry{}, false
}

// entries yields a mapping's own entries, and then the merged ones. If a key comes twice, the
// first one counts. So own keys win, wherever << stands.
func entries(node *yamlnode.Node) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) { yieldEntries(Resolve(node), yield) }
}

func yieldEntries(mapping *yamlnode.Node, yield func(string, Entry) bool) bool {
	if mapping.Kind != yamlnode.MappingNode {
		return true
	}
	var bases []*yamlnode.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if isMerge(pair[0]) {
			bases = slices.Concat(basesOf(pair[1]), bases)
		} else if !yield(Resolve(pair[0]).Value, Entry{Mapping: mapping, Key: pair[0], Value: pair[1]}) {
			return false
		}
	}
	for _, base := range bases {
		if !yieldEntries(Resolve(base), yield) {
			return false
		}
	}
	return true
}

func isMerge(key *yamlnode.Node) bool { return key.Tag == "!!merge" }

// basesOf returns the mappings that the value of a << names.
func basesOf(value *yamlnode.Node) []*yamlnode.Node {
	if value.Kind == yamlnode.SequenceNode {
		return value.Content
	}
	return []*yamlnode.Node{value}
}

// valueOf returns the maps, lists and scalars of a checked node. Keys stay as they were typed.
func valueOf(node *yamlnode.Node, scalar func(*yamlnode.Node) any) any {
	switch node = Resolve(node); node.Kind {
	case yamlnode.MappingNode:
		object := make(map[string]any, len(node.Content)/2)
		for key, entry := range entries(node) {
			if _, taken := object[key]; !taken {
				object[key] = valueOf(entry.Value, scalar)
			}
		}
		return object
	case yamlnode.SequenceNode:
		list := make([]any, len(node.Content))
		for i, member := range node.Content {
			list[i] = valueOf(member, scalar)
		}
		return list
	default:
		return scalar(node)
	}
}

func checkedScalar(node *yamlnode.Node) any {
	value, _ := scalarOf(node) // Parse has refused the ones that have no value.
	return value
}

// scalarOf returns what kubectl would send for a scalar. kubectl reads YAML 1.1, in which no is
// false, and leaves a date as text.
func scalarOf(node *yamlnode.Node) (any, error) {
	if node.Style == 0 || node.Tag == "!!bool" {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
			return false, nil
		}
	}
	switch node.Tag {
	case "!!int":
		if number, err := strconv.ParseInt(node.Value, 0, 64); err == nil {
			return number, nil
		}
		return throughJSON(node)
	case "!!float", "!!null", "!!bool", "!!binary":
		return throughJSON(node)
	default:
		return node.Value, nil
	}
}

// throughJSON gives a scalar the type that it has in an unstructured object: 1.0 is an int64.
func throughJSON(node *yamlnode.Node) (any, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, errors.New("the value does not fit its tag " + node.Tag)
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, errors.New(node.Value + " is not a finite number; put it in quotes if it is text")
	}
	err = json.Unmarshal(encoded, &value)
	return value, err
}
