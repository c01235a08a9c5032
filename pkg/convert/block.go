package convert

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// replaceBlock gives a block scalar, as after "patch: |-", a new text. It becomes a literal one,
// since folding the text again would move its line breaks.
func (e *editor) replaceBlock(node *yaml.Node, text string) {
	header := e.content(node)
	e.splice(header, header+1, "|")

	first, end, indent := node.Line, node.Line, -1
	for i := first; i < len(e.lines); i++ {
		if strings.TrimSpace(e.lines[i]) == "" {
			continue
		}
		if indent < 0 {
			indent = max(indentOf(e.lines[i])-indentOf(strings.TrimLeft(node.Value, "\n")), 0)
		}
		if indentOf(e.lines[i]) < indent {
			break
		}
		end = i + 1
	}
	var block strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if line != "" {
			block.WriteString(strings.Repeat(" ", max(indent, 0)) + line)
		}
		block.WriteString(e.newline)
	}
	e.splice(e.starts[first], e.starts[end], block.String())
}

// linesOfMember returns the lines of a member of an indented list, and the column of its dash.
func (s *source) linesOfMember(member *yaml.Node) (first, end, column int, err error) {
	before := strings.TrimRight(s.text[:s.start(member)], " \t\r\n")
	for first = member.Line - 1; first > 0 && s.starts[first] >= len(before); {
		first--
	}
	if strings.TrimSpace(before[s.starts[first]:]) != "-" {
		return 0, 0, 0, errors.New("something stands between an operation and its dash")
	}
	column = indentOf(s.lines[first]) + 1
	return first, s.linesEnd(first+1, column, false), column, nil
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func isBlockScalar(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }
