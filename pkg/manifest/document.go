package manifest

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlnode "go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Document is the text of one YAML or JSON document, and where it starts.
type Document struct {
	File string
	Line int
	Text string

	// aliases is shared by the documents of a file.
	aliases *aliasBudget
}

// Tree is a parsed document.
type Tree struct {
	// Root has the positions, counted from the start of the document. It is nil for an empty one.
	Root *yamlnode.Node

	document Document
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
	if !isText(d.Text) {
		bad := slices.IndexFunc(Lines(d.Text), func(line string) bool { return !isText(line) })
		return nil, plan.Failf(reason.InvalidFile, "%s: this is not UTF-8 text", d.where(bad+1)).Thenf("save the file as UTF-8")
	}
	root, err := d.root()
	if err == nil && root != nil {
		err = d.check(root)
	}
	if err != nil {
		return nil, err
	}
	return &Tree{Root: root, document: d}, nil
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func (d Document) root() (*yamlnode.Node, error) {
	if root := parseJSON(d.Text); root != nil {
		return root, nil
	}
	if blanked, lists := liftLists(d.Text); len(lists) > 0 {
		root, _ := d.parseYAML(blanked) // An error is reported for the real text.
		if root != nil && lists.putBack(root) == len(lists) {
			return root, nil
		}
	}
	return d.parseYAML(d.Text)
}

func (d Document) parseYAML(text string) (*yamlnode.Node, error) {
	var document, extra yamlnode.Node
	decoder := yamlnode.NewDecoder(strings.NewReader(text))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil:
		return nil, d.syntaxError(err)
	}
	switch err := decoder.Decode(&extra); {
	case errors.Is(err, io.EOF):
		return document.Content[0], nil
	case err != nil:
		return nil, d.syntaxError(err)
	default:
		return nil, d.invalid(extra.Line, "a second document starts without a --- line")
	}
}

// Items yields the document's objects. Each is made when its turn comes, so that a long List is
// never in memory as both nodes and maps.
func (t *Tree) Items() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		if t.Root != nil {
			t.yieldItems(t.Root, nil, yield)
		}
	}
}

func (t *Tree) yieldItems(node *yamlnode.Node, path []string, yield func(Item) bool) bool {
	switch Resolve(node).Kind {
	case yamlnode.SequenceNode:
		for i, member := range Resolve(node).Content {
			if member.Kind != yamlnode.ScalarNode && !t.yieldItems(member, slices.Concat(path, []string{strconv.Itoa(i)}), yield) {
				return false
			}
		}
	case yamlnode.MappingNode:
		if members, isList := Find(node, "items"); isList && hasListKind(node) {
			return t.yieldItems(members.Value, slices.Concat(path, []string{"items"}), yield)
		}
		object, _ := valueOf(node, checkedScalar).(map[string]any)
		return yield(Item{Object: object, Path: path, Where: t.document.where(node.Line), document: t.document, node: node})
	}
	return true
}

func hasListKind(node *yamlnode.Node) bool {
	kind, found := Find(node, "kind")
	return found && strings.HasSuffix(strings.ToLower(Resolve(kind.Value).Value), "list")
}

// Where returns the file and line at which the document starts.
func (d Document) Where() string { return d.where(1) }

// where turns a line of the document into FILE:LINE.
func (d Document) where(line int) string {
	if d.Line == 0 {
		return d.File // It is no file, and has no lines.
	}
	return fmt.Sprintf("%s:%d", d.File, d.Line+line-1)
}

func (d Document) invalid(line int, cause string) error {
	return plan.Failf(reason.InvalidFile, "%s: %s", d.where(line), cause).Thenf("%s", d.adviceOnSyntax())
}

func (d Document) adviceOnSyntax() string {
	const advice = "fix the file at or near that line"
	if strings.ContainsAny(d.Text, "\t\u00a0") {
		return advice + "; a tab or a no-break space there looks like a space"
	}
	return advice
}

// countedFromZero matches the errors of the YAML library's parser, which counts lines from 0. Its scanner counts from 1.
var countedFromZero = regexp.MustCompile(`^did not find expected (',' or|'-' indicator|key|node content|<document start>)`)

func (d Document) syntaxError(err error) error {
	lines := Lines(d.Text)
	line, cause := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
		if countedFromZero.MatchString(cause) && line < len(lines) {
			line++
		}
	}
	if line <= len(lines) && slices.ContainsFunc(lines[max(line-1, 0):min(line+1, len(lines))], indentedByTab) {
		cause += "; YAML is indented with spaces, not tabs"
	}
	return d.invalid(line, cause)
}

func indentedByTab(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }
