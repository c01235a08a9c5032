package manifest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlnode "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Document is the text of one YAML or JSON document, and where it starts.
type Document struct {
	File string
	Line int
	Text string
}

// Tree is a parsed document.
type Tree struct {
	// Root has the positions, counted from the start of the document. It is nil for an empty one.
	Root *yamlnode.Node
	// Value is what kubectl would send for the document.
	Value any
	// Items are the objects in Value.
	Items []Item
}

// Item is an object that is a document, or a member of a list that is one.
type Item struct {
	Object map[string]any
	// Path leads from the document's root to the object.
	Path []string
	// Where is the file and line of the object.
	Where string

	document Document
	node     *yamlnode.Node
}

// Parse reads the document. An error names the file and the line.
func (d Document) Parse() (*Tree, error) {
	if !utf8.ValidString(d.Text) || strings.ContainsRune(d.Text, 0) {
		bad := slices.IndexFunc(Lines(d.Text), func(line string) bool { return !utf8.ValidString(line) || strings.ContainsRune(line, 0) })
		return nil, plan.Failf("InvalidFile", "%s: this is not UTF-8 text", d.where(bad+1)).Thenf("save the file as UTF-8")
	}
	var document, extra yamlnode.Node
	decoder := yamlnode.NewDecoder(strings.NewReader(d.Text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return &Tree{}, nil
	}
	if err == nil {
		if err = decoder.Decode(&extra); errors.Is(err, io.EOF) {
			err = nil
		} else if err == nil {
			return nil, d.invalid(extra.Line, "a second document starts without a --- line")
		}
	}
	if err != nil {
		return nil, d.syntaxError(err)
	}

	tree := &Tree{Root: document.Content[0]}
	if err := d.check(tree.Root); err != nil {
		return nil, err
	}
	// Values come from kubectl's own parser, since the two differ on words such as "no".
	encoded, err := yaml.YAMLToJSON([]byte(d.Text))
	if err == nil {
		err = json.Unmarshal(encoded, &tree.Value)
	}
	if err != nil {
		return nil, d.syntaxError(err)
	}
	tree.Items = d.items(tree.Value, tree.Root, nil)
	return tree, nil
}

func (d Document) items(value any, node *yamlnode.Node, path []string) []Item {
	var items []Item
	switch value := value.(type) {
	case []any:
		for i, member := range value {
			items = append(items, d.items(member, Resolve(node).Content[i], slices.Concat(path, []string{strconv.Itoa(i)}))...)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		if _, _, members := Entry(node, "items"); members != nil && strings.HasSuffix(strings.ToLower(kind), "list") {
			return d.items(value["items"], members, slices.Concat(path, []string{"items"}))
		}
		items = []Item{{Object: value, Path: path, Where: d.where(node.Line), document: d, node: node}}
	}
	return items
}

// Resolve follows an alias to its anchor.
func Resolve(node *yamlnode.Node) *yamlnode.Node {
	if node.Kind == yamlnode.AliasNode {
		return node.Alias
	}
	return node
}

// Entry finds a key in a mapping or in one merged into it, and returns the mapping that has it.
func Entry(node *yamlnode.Node, name string) (mapping, key, value *yamlnode.Node) {
	mapping = Resolve(node)
	if mapping.Kind != yamlnode.MappingNode {
		return nil, nil, nil
	}
	var merged []*yamlnode.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case pair[0].Value == name:
			return mapping, pair[0], pair[1]
		case pair[0].Tag == "!!merge" && pair[1].Kind == yamlnode.SequenceNode:
			merged = append(merged, pair[1].Content...)
		case pair[0].Tag == "!!merge":
			merged = append(merged, pair[1])
		}
	}
	for _, base := range merged {
		if mapping, key, value = Entry(base, name); key != nil {
			return mapping, key, value
		}
	}
	return nil, nil, nil
}

// where turns a line of the document into FILE:LINE.
func (d Document) where(line int) string {
	if d.Line == 0 {
		return d.File // It is no file, and has no lines.
	}
	return fmt.Sprintf("%s:%d", d.File, d.Line+line-1)
}

func (d Document) invalid(line int, cause string) error {
	return plan.Failf("InvalidFile", "%s: %s", d.where(line), cause).Thenf("mend the file at or near that line, where a tab or a no-break space may hide")
}

func (d Document) syntaxError(err error) error {
	line, cause := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	if lines := Lines(d.Text); line <= len(lines) && slices.ContainsFunc(lines[max(line-1, 0):min(line+1, len(lines))], indentedByTab) {
		cause += "; YAML is indented with spaces, not tabs"
	}
	return d.invalid(line, cause)
}

func indentedByTab(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }
