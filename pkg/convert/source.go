package convert

import (
	"errors"
	"sort"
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
	// wide lists, for each line, the characters that take several bytes.
	wide map[int][]landmark
}

// landmark is the column after a wide character, counted from 0, and its offset in the line.
type landmark struct{ column, offset int }

func newSource(text string) *source {
	s := &source{text: text, lines: manifest.Lines(text), starts: []int{0}, wide: map[int][]landmark{}}
	for i, line := range s.lines {
		s.starts = append(s.starts, s.starts[i]+len(line))
		column := 0
		for offset, r := range line {
			column++
			if r >= utf8.RuneSelf {
				s.wide[i] = append(s.wide[i], landmark{column: column, offset: offset + utf8.RuneLen(r)})
			}
		}
	}
	return s
}

// start returns the offset of a node, at its anchor or tag if it has one.
func (s *source) start(node *yaml.Node) int {
	line, offset := node.Line-1, node.Column-1
	landmarks := s.wide[line]
	passed := sort.Search(len(landmarks), func(i int) bool { return landmarks[i].column >= node.Column })
	if passed > 0 {
		offset += landmarks[passed-1].offset - landmarks[passed-1].column
	}
	return min(s.starts[line]+offset, len(s.text))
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
	case !isBlockScalar(node) && strings.HasPrefix(s.text[at:], node.Value):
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
func (s *source) blockEnd(key *yaml.Node) int { return s.linesEnd(key.Line, key.Column, true) }

// linesEnd returns the index after the lines that are indented past a column, from a line on.
// Under a key, a list may also have its dashes in that column.
func (s *source) linesEnd(line, column int, underKey bool) int {
	end := line
	for i := line; i < len(s.lines); i++ {
		indent, words := indentOf(s.lines[i]), strings.Fields(s.lines[i])
		switch {
		case len(words) == 0, words[0][0] == '#' && indent < column:
		case indent >= column, underKey && indent == column-1 && words[0] == "-":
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
