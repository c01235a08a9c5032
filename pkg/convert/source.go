package convert

import (
	"errors"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

var errMultiLine = errors.New("a value to change spans several lines")

// source finds nodes in the text of a document. The parser tells only where they start.
type source struct {
	text  string
	lines []string
	// starts has the offset of each line, and then the length of the text.
	starts []int
	// wide has the offset of each character, for lines that are not ASCII.
	wide map[int][]int
}

func newSource(text string) *source {
	s := &source{text: text, lines: manifest.Lines(text), starts: []int{0}, wide: map[int][]int{}}
	for i, line := range s.lines {
		s.starts = append(s.starts, s.starts[i]+len(line))
		if utf8.RuneCountInString(line) != len(line) {
			for offset := range line {
				s.wide[i] = append(s.wide[i], offset)
			}
		}
	}
	return s
}

// start returns the offset of a node, at its anchor or tag if it has one.
func (s *source) start(node *yaml.Node) int {
	line, column := node.Line-1, node.Column-1
	if offsets := s.wide[line]; column < len(offsets) {
		column = offsets[column]
	}
	return min(s.starts[line]+column, len(s.text))
}

// content returns the offset of a node, past its anchor and tag.
func (s *source) content(node *yaml.Node) int {
	at := s.start(node)
	for at < len(s.text) && (s.text[at] == '&' || s.text[at] == '!') {
		at = s.skip(at+max(strings.IndexAny(s.text[at:], " \t\r\n"), 1), " \t\r\n")
	}
	return at
}

// skip passes the given characters, and comments.
func (s *source) skip(at int, characters string) int {
	for at < len(s.text) {
		switch {
		case s.text[at] == '#':
			at += max(strings.IndexAny(s.text[at:], "\r\n"), 1)
		case strings.IndexByte(characters, s.text[at]) >= 0:
			at++
		default:
			return at
		}
	}
	return at
}

// end returns the offset after an alias, a scalar or a collection in brackets.
func (s *source) end(node *yaml.Node) (int, error) {
	at := s.content(node)
	switch {
	case isImplicitNull(node):
		return s.start(node), nil
	case node.Kind == yaml.AliasNode:
		return at + len("*") + len(node.Value), nil
	case node.Kind != yaml.ScalarNode:
		at++
		if len(node.Content) > 0 {
			var err error
			if at, err = s.end(node.Content[len(node.Content)-1]); err != nil {
				return 0, err
			}
		}
		return min(s.skip(at, ", \t\r\n")+1, len(s.text)), nil
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return s.closingQuote(at), nil
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 && strings.HasPrefix(s.text[at:], node.Value):
		return at + len(node.Value), nil
	default:
		return 0, errMultiLine
	}
}

func (s *source) closingQuote(opening int) int {
	quote := s.text[opening]
	for at := opening + 1; at < len(s.text); at++ {
		switch {
		case quote == '"' && s.text[at] == '\\', quote == '\'' && strings.HasPrefix(s.text[at:], "''"):
			at++
		case s.text[at] == quote:
			return at + 1
		}
	}
	return len(s.text)
}

// afterColon returns the offset after the colon that follows a key.
func (s *source) afterColon(key *yaml.Node) (int, error) {
	end, err := s.end(key)
	return min(s.skip(end, " \t")+1, len(s.text)), err
}

// blockEnd returns the index of the line after an entry of an indented mapping. Comments and
// blank lines that only follow the entry belong to the next.
func (s *source) blockEnd(key *yaml.Node) int {
	end := key.Line
	for i := key.Line; i < len(s.lines); i++ {
		content := strings.TrimLeft(s.lines[i], " ")
		indent, words := len(s.lines[i])-len(content), strings.Fields(content)
		switch {
		case len(words) == 0, content[0] == '#' && indent < key.Column:
		case indent >= key.Column, indent == key.Column-1 && words[0] == "-":
			end = i + 1
		default:
			return end
		}
	}
	return end
}

func isImplicitNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && node.Style == 0
}

func inBrackets(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }
