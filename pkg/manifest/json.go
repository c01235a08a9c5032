package manifest

import (
	"encoding/json"
	"strings"
	"unicode/utf8"

	yamlnode "go.yaml.in/yaml/v3"
)

// longList is the number of members after which equal scalars of a list share one node. A node
// takes 160 bytes, and a member of [1,1,...] only two.
const longList = 100

// jsonReader makes nodes of valid JSON. The YAML parser refuses some of that, such as the
// surrogate pair "\ud83d\ude80" and the escape "\/".
type jsonReader struct {
	text   string
	offset int
	position
}

// position counts from 1, and in characters, as the YAML parser does.
type position struct{ line, column int }

func newJSONReader(text string) *jsonReader {
	return &jsonReader{text: text, position: position{line: 1, column: 1}}
}

// moveTo goes forward to an offset.
func (r *jsonReader) moveTo(offset int) {
	for line := range eachLine(r.text[r.offset:offset]) {
		r.column += utf8.RuneCountInString(line)
		if last, _ := utf8.DecodeLastRuneInString(line); isBreak(last) {
			r.position = position{line: r.line + 1, column: 1}
		}
	}
	r.offset = offset
}

// peek moves to the next value or closing bracket, and returns its first byte.
func (r *jsonReader) peek() byte {
	r.moveTo(len(r.text) - len(strings.TrimLeft(r.text[r.offset:], " \t\r\n,:")))
	return r.text[r.offset]
}

func (r *jsonReader) value() *yamlnode.Node {
	first := r.peek()
	node := &yamlnode.Node{Line: r.line, Column: r.column}
	switch first {
	case '{':
		node.Kind, node.Style = yamlnode.MappingNode, yamlnode.FlowStyle
		r.members(node)
	case '[':
		node.Kind, node.Style = yamlnode.SequenceNode, yamlnode.FlowStyle
		r.members(node)
	default:
		r.scalar(node)
	}
	node.Tag = node.ShortTag()
	return node
}

func (r *jsonReader) members(parent *yamlnode.Node) {
	r.moveTo(r.offset + 1)
	shared := map[string]*yamlnode.Node{}
	for r.peek() != '}' && r.peek() != ']' {
		start := r.offset
		member := r.value()
		text := r.text[start:r.offset]
		// The last member keeps its own position, which tells where the list ends.
		if parent.Kind == yamlnode.SequenceNode && len(parent.Content) >= longList && len(member.Content) == 0 && r.peek() != ']' {
			if shared[text] == nil {
				shared[text] = member
			}
			member = shared[text]
		}
		parent.Content = append(parent.Content, member)
	}
	r.moveTo(r.offset + 1)
}

func (r *jsonReader) scalar(node *yamlnode.Node) {
	node.Kind = yamlnode.ScalarNode
	rest := r.text[r.offset:]
	if rest[0] != '"' {
		node.Value = rest[:strings.IndexAny(rest, " \t\r\n,]}")]
		r.moveTo(r.offset + len(node.Value))
		return
	}
	end := 1
	for ; rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			end++
		}
	}
	node.Style, node.Value = yamlnode.DoubleQuotedStyle, rest[1:end]
	if strings.Contains(node.Value, `\`) {
		_ = json.Unmarshal([]byte(rest[:end+1]), &node.Value) // The text is valid.
	}
	r.moveTo(r.offset + end + 1)
}

// parseJSON returns nil unless the text is a JSON object or list, after any comments and "---".
func parseJSON(text string) *yamlnode.Node {
	start := 0
	for line := range eachLine(text) {
		if !isPreamble(line) && strings.TrimRight(line, " \t\r\n") != "---" {
			break
		}
		start += len(line)
	}
	body := strings.TrimLeft(text[start:], " \t")
	if body == "" || (body[0] != '{' && body[0] != '[') || !json.Valid([]byte(body)) {
		return nil
	}
	reader := newJSONReader(text)
	reader.moveTo(start)
	return reader.value()
}
