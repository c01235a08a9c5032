package machine

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// Op is a kind of edit.
type Op int

// The edits that conversions are made of.
const (
	// Set gives the field Value, and adds it if need be.
	Set Op = iota
	// Remove deletes the field.
	Remove
	// Rename changes the field's key to Name.
	Rename
	// Nest moves the field's value one level down, under the key Name.
	Nest
)

// Edit is one change to one field. The same edits become a patch for a live object and a
// change of text for a file, so the two cannot disagree.
//
// Paths name fields as they were before any edit. A list of edits is in an order in which it
// can be applied one by one: inner fields first.
type Edit struct {
	Op    Op
	Path  []string
	Name  string
	Value any
}

// Renamed returns the path that a Rename leads to.
func (e Edit) Renamed() []string {
	return slices.Concat(e.Path[:len(e.Path)-1], []string{e.Name})
}

// Apply makes the edits to the object that they were made for.
func Apply(object map[string]any, edits []Edit) {
	for _, edit := range edits {
		parent, key := object, edit.Path[len(edit.Path)-1]
		for _, step := range edit.Path[:len(edit.Path)-1] {
			parent, _ = parent[step].(map[string]any)
		}
		switch edit.Op {
		case Set:
			parent[key] = runtime.DeepCopyJSONValue(edit.Value)
		case Remove:
			delete(parent, key)
		case Rename:
			parent[edit.Name] = parent[key]
			delete(parent, key)
		case Nest:
			parent[key] = map[string]any{edit.Name: parent[key]}
		}
	}
}

// Diff returns the edits that turn one object into another.
func Diff(from, to map[string]any) []Edit {
	var change Change
	change.diff(nil, from, to)
	return change.Edits
}

func (c *Change) diff(path []string, from, to map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, kept := to[key]; !kept {
			c.Edits = append(c.Edits, Edit{Op: Remove, Path: slices.Concat(path, []string{key})})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		fieldPath := slices.Concat(path, []string{key})
		old, present := from[key]
		oldFields, wasObject := old.(map[string]any)
		newFields, isObject := to[key].(map[string]any)
		switch {
		case wasObject && isObject:
			c.diff(fieldPath, oldFields, newFields)
		case !present || !reflect.DeepEqual(old, to[key]):
			c.Edits = append(c.Edits, Edit{Op: Set, Path: fieldPath, Value: to[key]})
		}
	}
}
