package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// maxProblems is how many faults of one object are reported.
const maxProblems = 50

// Choice is a string type with a few values, which may be written in any letter case.
type Choice interface{ Choices() []string }

// Items reads the objects of the files. What cannot be read is a problem, and hides nothing else.
func Items(paths []string, stdin io.Reader) (items []Item, problems plan.Problems) {
	for _, path := range paths {
		file, err := Read(path, stdin)
		if err != nil {
			problems.Add(err)
			continue
		}
		for _, document := range file.Documents {
			tree, err := document.Parse()
			if err != nil {
				problems.Add(err)
				continue
			}
			if tree.Root != nil && tree.Root.Kind == yamlnode.ScalarNode && tree.Root.Tag != "!!null" {
				problems.Add(document.invalid(tree.Root.Line, "this is plain text, not an object"))
			}
			items = slices.AppendSeq(items, tree.Items())
		}
	}
	return items, problems
}

// Text returns the string at a path of keys in any letter case, or "".
func (item Item) Text(path ...string) string {
	var value any = item.Object
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = nil
		for key, member := range object {
			if strings.EqualFold(key, name) {
				value = member
			}
		}
	}
	text, _ := value.(string)
	return text
}

// Decode fills a struct from the item, and reports every unknown key and wrong type with its
// line. It takes what has only one meaning: a key in another letter case, a number where text
// belongs, a quoted number, and one value where a list belongs.
//
// Where values pass, the struct is filled even if others do not. The result maps each path, such
// as hosts[0].name, to its FILE:LINE.
func (item Item) Decode(target any) (Positions, error) {
	_, positions, err := item.decode(target)
	return positions, err
}

// Canonical is Decode, and returns the item as JSON: with only the keys that it has, spelled as the struct has them.
func (item Item) Canonical(target any) ([]byte, error) {
	encoded, _, err := item.decode(target)
	return encoded, err
}

func (item Item) decode(target any) ([]byte, Positions, error) {
	d := &decoder{document: item.document, fields: map[reflect.Type]map[string]reflect.Type{}, lines: map[string]int{}}
	encoded, err := json.Marshal(d.fit(item.Object, item.node, reflect.TypeOf(target), ""))
	if err == nil {
		err = json.Unmarshal(encoded, target)
	}
	if err != nil && len(d.problems) == 0 {
		d.problems.Add(item.document.invalid(item.node.Line, err.Error()))
	}
	return encoded, Positions{document: item.document, lines: d.lines}, d.problems.Err()
}

// Positions knows where the values of a decoded item stand.
type Positions struct {
	document Document
	lines    map[string]int
}

// Of returns the FILE:LINE of a path, or of its nearest parent that the file has.
func (p Positions) Of(path string) string {
	for path != "" && p.lines[path] == 0 {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return p.document.where(p.lines[path])
}

type decoder struct {
	document Document
	fields   map[reflect.Type]map[string]reflect.Type
	lines    map[string]int
	problems plan.Problems
}

func (d *decoder) refuse(node *yamlnode.Node, path, format string, args ...any) {
	if len(d.problems) < maxProblems {
		cause := strings.TrimPrefix(path+": ", ": ") + fmt.Sprintf(format, args...)
		d.problems.Add(plan.Failf(reason.InvalidFile, "%s: %s", d.document.where(node.Line), cause).Thenf("correct that key or value"))
	}
}

// fit returns the value in the form that the type's JSON has, or nil if it has none.
func (d *decoder) fit(value any, node *yamlnode.Node, typ reflect.Type, path string) any {
	for typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if d.lines[path] == 0 {
		d.lines[path] = node.Line
	}
	node = Resolve(node)
	object, isObject := value.(map[string]any)
	custom, isCustom := reflect.TypeAssert[json.Unmarshaler](reflect.New(typ))
	switch {
	case value == nil || typ.Kind() == reflect.Interface:
		return value
	case isObject && (typ.Kind() == reflect.Map || typ.Kind() == reflect.Struct && (!isCustom || len(d.fieldsOf(typ)) > 0)):
		return d.fitObject(object, node, typ, path)
	case isCustom:
		encoded, _ := json.Marshal(value)
		if err := custom.UnmarshalJSON(encoded); err != nil {
			d.refuse(node, path, "%v", err)
			return nil
		}
		return value
	case typ.Kind() == reflect.Slice && typ.Elem().Kind() != reflect.Uint8:
		return d.fitList(value, node, typ, path)
	default:
		return d.fitScalar(value, node, typ, path)
	}
}

func (d *decoder) fitList(value any, node *yamlnode.Node, typ reflect.Type, path string) any {
	members, isList := value.([]any)
	nodes := node.Content
	if !isList {
		members, nodes = []any{value}, []*yamlnode.Node{node}
	}
	fitted := make([]any, len(members))
	for i, member := range members {
		if i == len(nodes) {
			nodes = append(nodes, standIn(member, node.Line))
		}
		fitted[i] = d.fit(member, nodes[i], typ.Elem(), fmt.Sprintf("%s[%d]", path, i))
	}
	return fitted
}

func (d *decoder) fitScalar(value any, node *yamlnode.Node, typ reflect.Type, path string) any {
	if scalar, isTyped := value.(typedScalar); isTyped {
		value = scalar.value
	}
	text, isText := value.(string)
	if !isText {
		text = node.Value // As it was typed: 1.30 is not 1.3, and no is not false.
	}
	want := "keys and values"
	switch kind := typ.Kind(); {
	case kind == reflect.String || kind == reflect.Slice:
		want = "text"
		choice, isChoice := reflect.TypeAssert[Choice](reflect.Zero(typ))
		if isChoice {
			want = "one of " + strings.Join(choice.Choices(), ", ")
			if i := slices.IndexFunc(choice.Choices(), func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
				return choice.Choices()[i]
			}
		} else if node.Kind == yamlnode.ScalarNode || isText {
			return text
		}
	case kind == reflect.Bool:
		want = "true or false"
		if parsed, err := strconv.ParseBool(plainText(value)); err == nil {
			return parsed
		}
	case reflect.Zero(typ).CanInt():
		want = "a whole number"
		if parsed, err := strconv.ParseInt(plainText(value), 10, typ.Bits()); err == nil {
			return parsed
		}
	case reflect.Zero(typ).CanUint():
		want = "a whole number, from 0"
		if parsed, err := strconv.ParseUint(plainText(value), 10, typ.Bits()); err == nil {
			return parsed
		}
	case reflect.Zero(typ).CanFloat():
		want = "a number"
		if parsed, err := strconv.ParseFloat(plainText(value), 64); err == nil {
			return parsed
		}
	}
	found := map[yamlnode.Kind]string{yamlnode.MappingNode: "keys and values", yamlnode.SequenceNode: "a list"}[node.Kind]
	if found == "" {
		found = fmt.Sprintf("%.60q", text)
	}
	d.refuse(node, path, "expected %s, found %s", want, found)
	return nil
}

func (d *decoder) fitObject(object map[string]any, node *yamlnode.Node, typ reflect.Type, path string) any {
	written := map[string]Entry{}
	for key, entry := range entries(node) {
		written[key] = cmp.Or(written[key], entry)
	}
	nodesOf := func(key string) (keyNode, valueNode *yamlnode.Node) {
		if entry, found := written[key]; found {
			return entry.Key, entry.Value
		}
		return node, standIn(object[key], node.Line)
	}
	keys := slices.Sorted(maps.Keys(object))
	slices.SortStableFunc(keys, func(a, b string) int {
		first, _ := nodesOf(a)
		second, _ := nodesOf(b)
		return first.Line - second.Line
	})

	fitted := make(map[string]any, len(object))
	for _, key := range keys {
		keyNode, valueNode := nodesOf(key)
		name, member := key, reflect.Type(nil)
		if typ.Kind() == reflect.Map {
			member = typ.Elem()
		} else if name, member = d.field(typ, key); member == nil {
			if len(d.problems) < maxProblems {
				d.refuse(keyNode, path, "unknown key %q; %s", key, d.hintFor(typ, key))
			}
			continue
		}
		if _, twice := fitted[name]; twice {
			d.refuse(keyNode, path, "key %q appears twice, in different letter cases", name)
		}
		inner := strings.TrimPrefix(path+"."+name, ".")
		d.lines[inner] = keyNode.Line
		fitted[name] = d.fit(object[key], valueNode, member, inner)
	}
	return fitted
}

// hintFor says what an unknown key may have been meant to be: one of a section, or one that is spelled alike.
func (d *decoder) hintFor(typ reflect.Type, key string) string {
	fields := d.fieldsOf(typ)
	known := slices.Sorted(maps.Keys(fields))
	sections := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !d.hasKey(fields[name], key) })
	if len(sections) > 0 {
		return "it belongs under " + strings.Join(sections, " or ")
	}
	if similar := Similar(key, known); similar != "" {
		return fmt.Sprintf("the nearest known key is %q", similar)
	}
	return "the known keys are " + cmp.Or(strings.Join(known, ", "), "none")
}

func (d *decoder) hasKey(typ reflect.Type, key string) bool {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct {
		return false
	}
	_, member := d.field(typ, key)
	return member != nil
}

func (d *decoder) field(typ reflect.Type, key string) (string, reflect.Type) {
	fields := d.fieldsOf(typ)
	if member, exact := fields[key]; exact {
		return key, member
	}
	for name, member := range fields {
		if strings.EqualFold(name, key) {
			return name, member
		}
	}
	return "", nil
}

// fieldsOf returns a struct's JSON keys. An untagged struct field adds its own keys, which covers
// both inlined structs and unions such as "a schema or a list of schemas".
func (d *decoder) fieldsOf(typ reflect.Type) map[string]reflect.Type {
	if fields, known := d.fields[typ]; known {
		return fields
	}
	fields := map[string]reflect.Type{}
	d.fields[typ] = fields
	for field := range typ.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case !field.IsExported() || name == "-":
		case name != "":
			fields[name] = field.Type
		case inner.Kind() == reflect.Struct:
			maps.Copy(fields, d.fieldsOf(inner))
		}
	}
	return fields
}
