package manifest

import (
	"fmt"
	"slices"

	yamlnode "go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const (
	// maxDepth is several times the nesting of the deepest CRDs in common use.
	maxDepth = 200
	// maxAliasGrowth is how many bytes aliases may add to a document.
	maxAliasGrowth = 4 << 20
)

// extent is the size and depth that a node has once its aliases are expanded.
type extent struct{ bytes, depth int }

// check refuses what is ambiguous or too large, before any alias is expanded.
func (d Document) check(root *yamlnode.Node) error {
	tooLarge := func(node *yamlnode.Node, cause string) error {
		return plan.Failf("TooLarge", "%s: %s", d.where(node.Line), cause).Thenf("check that this is the right file")
	}
	anchors := map[*yamlnode.Node]extent{}
	growth := 0

	var measure func(node *yamlnode.Node) (extent, error)
	measure = func(node *yamlnode.Node) (extent, error) {
		if node.Kind == yamlnode.AliasNode {
			size, finished := anchors[node.Alias]
			if growth += size.bytes; !finished || growth > maxAliasGrowth {
				return size, tooLarge(node, fmt.Sprintf("aliases expand to more than %d MiB", maxAliasGrowth>>20))
			}
			return size, nil
		}
		if err := d.checkKeys(node); err != nil {
			return extent{}, err
		}
		size := extent{bytes: len(node.Value) + 8, depth: 1}
		for _, child := range node.Content {
			inner, err := measure(child)
			if err != nil {
				return size, err
			}
			size = extent{bytes: size.bytes + inner.bytes, depth: max(size.depth, inner.depth+1)}
		}
		if size.depth > maxDepth {
			return size, tooLarge(node, fmt.Sprintf("nested more than %d levels deep", maxDepth))
		}
		if node.Anchor != "" {
			anchors[node] = size
		}
		return size, nil
	}
	_, err := measure(root)
	return err
}

func (d Document) checkKeys(node *yamlnode.Node) error {
	if node.Kind != yamlnode.MappingNode {
		return nil
	}
	seen := make(map[string]bool, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key := Resolve(pair[0])
		switch {
		case key.Kind != yamlnode.ScalarNode:
			return plan.Failf("InvalidFile", "%s: a key is not text, as when {{ }} is left in a template", d.where(key.Line)).
				Thenf("render the template first, or put the value in quotes")
		case seen[key.Value]:
			return plan.Failf("InvalidFile", "%s: key %q appears twice", d.where(pair[0].Line), key.Value).
				Thenf("remove one of the two, or add the --- that is missing between two objects")
		}
		seen[key.Value] = key.Tag != "!!merge"
	}
	return nil
}
