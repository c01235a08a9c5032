package manifest

import (
	"encoding/json"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
)

// liftedLists are the long, flat JSON lists of a YAML document, by where they start. The YAML
// parser would need 80 times the size of [1,1,...], so it gets them empty.
type liftedLists map[position]*yamlnode.Node

// liftLists returns the text with the members of such lists blanked out, and the lists.
func liftLists(text string) (string, liftedLists) {
	lists := liftedLists{}
	reader := newJSONReader(text)
	var blanked strings.Builder
	for searched := 0; ; {
		length := strings.IndexByte(text[searched:], ']') + 1
		if length == 0 {
			break
		}
		start := searched + strings.LastIndexByte(text[searched:searched+length], '[')
		isList := start >= searched
		searched += length
		if !isList || strings.Count(text[start:searched], ",") < longList || !json.Valid([]byte(text[start:searched])) {
			continue
		}
		blanked.WriteString(text[reader.offset:start])
		blanked.WriteString("[" + strings.Map(blank, text[start+1:searched-1]) + "]")
		reader.moveTo(start)
		list := reader.value()
		lists[position{line: list.Line, column: list.Column}] = list
	}
	if len(lists) == 0 {
		return text, nil
	}
	blanked.WriteString(text[reader.offset:])
	return blanked.String(), lists
}

func blank(r rune) rune {
	if isBreak(r) {
		return r
	}
	return ' '
}

// putBack fills the emptied lists, and counts them. One that it does not find was no list, but
// part of a text or a comment.
func (l liftedLists) putBack(node *yamlnode.Node) (count int) {
	list := l[position{line: node.Line, column: node.Column}]
	if list != nil && node.Kind == yamlnode.SequenceNode {
		node.Content = list.Content
		return 1
	}
	for _, child := range node.Content {
		count += l.putBack(child)
	}
	return count
}
