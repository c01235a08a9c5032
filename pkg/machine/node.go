package machine

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// node is a place in an unstructured object, which may be vacant.
type node struct {
	path    []string
	value   any
	present bool
}

// child ignores letter case when there is no exact match, as the controller does in provider specs.
func (n node) child(key string) node {
	fields := n.fields()
	if _, exact := fields[key]; !exact {
		for _, other := range slices.Sorted(maps.Keys(fields)) {
			if strings.EqualFold(other, key) {
				key = other
				break
			}
		}
	}
	value, present := fields[key]
	return node{path: slices.Concat(n.path, []string{key}), value: value, present: present}
}

// key returns the last step of the path, as the object spells it.
func (n node) key() string { return n.path[len(n.path)-1] }

// copyChild gives n the other's field of that name, or removes it if the other has none.
func (n node) copyChild(other node, key string) {
	delete(n.fields(), n.child(key).key())
	if field := other.child(key); field.present && n.fields() != nil {
		n.fields()[field.key()] = runtime.DeepCopyJSONValue(field.value)
	}
}

func (n node) fields() map[string]any {
	fields, _ := n.value.(map[string]any)
	return fields
}

func (n node) text() string {
	text, _ := n.value.(string)
	return text
}

func (n node) String() string { return strings.Join(n.path, ".") }

// machineSpec returns the spec of a Machine, or the one in a set's or deployment's template.
func machineSpec(object map[string]any) node {
	spec := node{value: object}.child("spec")
	if KindOf(object).Kind == KindMachine {
		return spec
	}
	return spec.child("template").child("spec")
}
