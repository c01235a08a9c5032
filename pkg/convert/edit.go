package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

var (
	comment = regexp.MustCompile(`(?:^|\s)(#[^\r\n]*)`)
	// plainText needs no quotes, in a mapping of either style.
	plainText = regexp.MustCompile(`^[a-zA-Z/][\w./-]*$`)
	// reservedWord would be read as a boolean or as null.
	reservedWord = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// editor turns edits into replacements of text. Printing the parsed document again would be
// simpler, but every YAML printer changes indentation, blank lines and line ends.
type editor struct {
	*source
	newline string
	// removed holds the keys that go, since a comma's fate depends on what follows it.
	removed map[*yaml.Node]bool
	splices []splice
}

type splice struct {
	start, end int
	text       string
	// depth is the indentation of added lines.
	depth int
}

// entry is a key and its value. They are nil if the mapping lacks the key.
// In a list, which then stands for the mapping, both are the member.
type entry struct{ mapping, key, value *yaml.Node }

// editText returns the text of a document with the edits made.
func editText(text string, root *yaml.Node, edits []machine.Edit) (string, error) {
	e := &editor{newline: "\n", removed: map[*yaml.Node]bool{}}
	if strings.Contains(text, "\r\n") {
		e.newline = "\r\n"
	}
	// With a spare line end, the last line is like any other.
	e.source = newSource(text + e.newline)

	entries := make([]entry, len(edits))
	for i, edit := range edits {
		if entries[i] = locate(root, edit.Path); entries[i].mapping == nil || (entries[i].key == nil && edit.Op != machine.Set) {
			return "", fmt.Errorf("%s is not written out", strings.Join(edit.Path, "."))
		}
		e.removed[entries[i].key] = e.removed[entries[i].key] || edit.Op == machine.Remove
	}
	for i, edit := range edits {
		if err := e.edit(entries[i], edit); err != nil {
			return "", err
		}
	}
	return strings.TrimSuffix(e.result(), e.newline), nil
}

func locate(node *yaml.Node, path []string) entry {
	var found entry
	for _, step := range path {
		if node == nil {
			return entry{}
		}
		parent := manifest.Resolve(node)
		if index, err := strconv.Atoi(step); err == nil && parent.Kind == yaml.SequenceNode {
			node = parent.Content[index]
			found = entry{mapping: parent, key: node, value: node}
			continue
		}
		written, _ := manifest.Find(parent, step)
		found = entry{mapping: cmp.Or(written.Mapping, parent), key: written.Key, value: written.Value}
		node = found.value
	}
	return found
}

func (e *editor) edit(at entry, edit machine.Edit) error {
	switch {
	case edit.Op == machine.Rename:
		return e.replace(at.key, quoted(edit.Name, at.key))
	case edit.Op == machine.Nest:
		return e.nest(at, edit.Name)
	case edit.Op == machine.Remove:
		return e.remove(at)
	case at.key == nil:
		e.add(at.mapping, edit.Path[len(edit.Path)-1], edit.Value)
		return nil
	case isImplicitNull(at.value):
		colon, err := e.afterColon(at.key)
		e.splice(colon, colon, " "+inline(edit.Value, at.key))
		return err
	case isBlockScalar(at.value):
		e.replaceBlock(at.value, fmt.Sprint(edit.Value))
		return nil
	case at.value.Tag == "!!str":
		return e.replace(at.value, inline(edit.Value, at.value))
	default:
		return e.replace(at.value, inline(edit.Value, at.key))
	}
}

func (e *editor) replace(node *yaml.Node, text string) error {
	end, err := e.end(node)
	e.splice(e.content(node), end, text)
	return err
}

func (e *editor) add(mapping *yaml.Node, name string, value any) {
	if inBrackets(mapping) {
		at := e.content(mapping) + 1
		if len(mapping.Content) == 0 {
			e.splice(at, at, jsonText(name)+": "+jsonText(value))
			return
		}
		// The new entry comes first, with the same space before it as the old first one.
		gap := e.text[at : len(e.text)-len(strings.TrimLeft(e.text[at:], " \t\r\n"))]
		e.splice(at, at, gap+quoted(name, mapping.Content[0])+": "+jsonText(value)+",")
		return
	}
	last := mapping.Content[len(mapping.Content)-2]
	indent := strings.Repeat(" ", last.Column-1)
	text := indent + name + ": " + inline(value, last) + e.newline
	if fields, ok := value.(map[string]any); ok {
		text = indent + name + ":" + e.newline
		for key, field := range fields {
			text += indent + "  " + key + ": " + inline(field, last) + e.newline
		}
	}
	at := e.starts[e.blockEnd(last)]
	e.splices = append(e.splices, splice{start: at, end: at, text: text, depth: len(indent)})
}

// remove deletes an entry, or a member of a list, and keeps the comments in it.
func (e *editor) remove(at entry) error {
	switch {
	case inBrackets(at.mapping):
		return e.removeInBrackets(at)
	case at.mapping.Kind == yaml.SequenceNode:
		first, end, column, err := e.linesOfMember(at.key)
		if err == nil {
			e.cut(e.starts[first], e.starts[end], strings.Repeat(" ", column-1), e.newline)
		}
		return err
	default:
		e.cut(e.starts[at.key.Line-1], e.starts[e.blockEnd(at.key)], strings.Repeat(" ", at.key.Column-1), e.newline)
		return nil
	}
}

// cut deletes text, except for its comments. Each of those goes between before and after.
func (e *editor) cut(start, end int, before, after string) {
	var kept strings.Builder
	for _, match := range comment.FindAllStringSubmatch(e.text[start:end], -1) {
		kept.WriteString(before + match[1] + after)
	}
	e.splice(start, end, kept.String())
}

func (e *editor) removeInBrackets(at entry) error {
	// A one-line List has columns in the millions, and no comment there needs that indentation.
	indent := strings.Repeat(" ", min(at.key.Column-1, 120))
	width := 2
	if at.mapping.Kind == yaml.SequenceNode {
		width = 1
	}
	siblings := at.mapping.Content
	i := slices.Index(siblings, at.key)
	for next := i + width; next < len(siblings); next += width {
		if !e.removed[siblings[next]] {
			e.cut(e.start(at.key), e.start(siblings[i+width]), "", e.newline+indent)
			return nil
		}
	}
	// Nothing stays after it, so the comma before it goes too.
	start, startErr := e.start(at.key), error(nil)
	if i > 0 {
		start, startErr = e.end(siblings[i-1])
	}
	end, endErr := e.end(at.value)
	if err := errors.Join(startErr, endErr); err != nil || start > end {
		return errMultiLine
	}
	e.cut(start, end, " ", e.newline+indent)
	return nil
}

func (e *editor) nest(at entry, name string) error {
	if at.value.Kind != yaml.MappingNode || inBrackets(at.value) {
		end, err := e.end(at.value)
		e.splice(e.start(at.value), e.start(at.value), "{"+quoted(name, at.key)+": ")
		e.splice(end, end, "}")
		return err
	}
	inner := at.value.Content[0].Column
	heading := strings.Repeat(" ", inner-1) + name + ":"
	if at.value.Anchor == "" {
		e.splice(e.starts[at.key.Line], e.starts[at.key.Line], heading+e.newline)
	} else {
		// The anchor has to move down with the value.
		colon, err := e.afterColon(at.key)
		if err != nil {
			return err
		}
		e.splice(colon, colon, e.newline+heading)
	}
	for line, end := at.key.Line, e.blockEnd(at.key); line < end; line++ {
		if strings.TrimRight(e.lines[line], "\r\n") != "" {
			e.splice(e.starts[line], e.starts[line]+1, strings.Repeat(" ", max(inner-at.key.Column, 0))+e.lines[line][:1])
		}
	}
	return nil
}

func (e *editor) splice(start, end int, text string) {
	e.splices = append(e.splices, splice{start: start, end: max(start, end), text: text})
}

// result makes the splices. At one offset, insertions come first, from the inside out, and then
// the longest cut. A splice inside a cut is dropped, and so is a repeat from a shared anchor.
func (e *editor) result() string {
	rank := func(s splice) int {
		if s.start == s.end {
			return -len(e.text) - 1 - s.depth
		}
		return s.start - s.end
	}
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.start-b.start, rank(a)-rank(b)) })
	var text strings.Builder
	done, made := 0, map[splice]bool{}
	for _, s := range e.splices {
		if s.start >= done && !made[s] {
			text.WriteString(e.text[done:s.start] + s.text)
			done, made[s] = s.end, true
		}
	}
	return text.String() + e.text[done:]
}

// inline writes a value on one line, quoted like the node if it is text.
func inline(value any, like *yaml.Node) string {
	if text, ok := value.(string); ok {
		return quoted(text, like)
	}
	return jsonText(value)
}

func quoted(text string, like *yaml.Node) string {
	switch {
	case like.Style&yaml.DoubleQuotedStyle != 0, strings.Contains(text, "\n"):
		return jsonText(text)
	case like.Style&yaml.SingleQuotedStyle == 0 && plainText.MatchString(text) && !reservedWord.MatchString(text):
		return text
	default:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
}

func jsonText(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It holds only what JSON has.
	return strings.TrimSuffix(text.String(), "\n")
}
