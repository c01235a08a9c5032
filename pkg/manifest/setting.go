package manifest

import (
	"encoding/json"
	"fmt"
	"strconv"

	yamlnode "go.yaml.in/yaml/v3"
)

// typedScalar is a number or a boolean that remembers how it was typed, in case it is wanted as text.
type typedScalar struct {
	value any
	text  string
}

func (s typedScalar) MarshalJSON() ([]byte, error) { return json.Marshal(s.value) }

// ParseValue reads YAML or JSON from a flag, for Fit. The two together read it as they would in a file.
func ParseValue(source, text string) (any, error) {
	tree, err := Document{File: source, Text: text}.Parse()
	if err != nil || tree.Root == nil {
		return nil, err
	}
	return valueOf(tree.Root, func(node *yamlnode.Node) any {
		switch value := checkedScalar(node); value.(type) {
		case nil, string:
			return value
		default:
			return typedScalar{value: value, text: node.Value}
		}
	}), nil
}

// Fit is Decode for values that come from somewhere else than a file.
func Fit(source string, values map[string]any, target any) error {
	_, err := Item{Object: values, node: standIn(values, 0), document: Document{File: source}}.Decode(target)
	return err
}

// standIn returns a node for a value that has none.
func standIn(value any, line int) *yamlnode.Node {
	node := &yamlnode.Node{Kind: yamlnode.ScalarNode, Line: line}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yamlnode.MappingNode
	case []any:
		node.Kind = yamlnode.SequenceNode
	case typedScalar:
		node.Value = value.text
	default:
		node.Value = plainText(value)
	}
	return node
}

// plainText writes a scalar. A number gets no exponent.
func plainText(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
