package manifest

import (
	"fmt"
	"slices"

	yamlnode "go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// maxDepth is several times the nesting of the deepest CRDs in common use.
const maxDepth = 200

// aliasBudget is how many bytes aliases may add to all documents of a file together.
type aliasBudget struct {
	limit, spent int
	// byDocument is what each has spent, by its line, so that parsing one again costs nothing.
	byDocument map[int]int
}

// newAliasBudget allows a small file 100 times its size, up to 4 MiB, and a large one 4 times.
func newAliasBudget(fileSize int) *aliasBudget {
	return &aliasBudget{limit: max(min(100*fileSize, 4<<20), 4*fileSize), byDocument: map[int]int{}}
}

func (b *aliasBudget) leftFor(line int) int { return b.limit - b.spent + b.byDocument[line] }

func (b *aliasBudget) spend(line, bytes int) {
	if bytes > 0 {
		b.spent += bytes - b.byDocument[line]
		b.byDocument[line] = bytes
	}
}

// extent is the size and depth that a node has once its aliases are expanded.
type extent struct{ bytes, depth int }

// checker refuses what is ambiguous or too large, before any alias is expanded.
type checker struct {
	Document
	anchors map[*yamlnode.Node]extent
	growth  int
}

func (d Document) check(root *yamlnode.Node) error {
	if d.aliases == nil {
		d.aliases = newAliasBudget(len(d.Text))
	}
	c := &checker{Document: d, anchors: map[*yamlnode.Node]extent{}}
	if _, err := c.measure(root, false); err != nil {
		return err
	}
	d.aliases.spend(d.Line, c.growth)
	return nil
}

func (c *checker) measure(node *yamlnode.Node, isKey bool) (extent, error) {
	var err error
	switch {
	case node.Kind == yamlnode.AliasNode:
		return c.measureAlias(node)
	case node.Kind == yamlnode.MappingNode:
		err = c.checkKeys(node)
	case node.Kind == yamlnode.ScalarNode && !isKey:
		err = c.checkScalar(node)
	}
	if err != nil {
		return extent{}, err
	}
	size := extent{bytes: len(node.Value) + 8, depth: 1}
	for i, child := range node.Content {
		inner, err := c.measure(child, node.Kind == yamlnode.MappingNode && i%2 == 0)
		if err != nil {
			return size, err
		}
		size = extent{bytes: size.bytes + inner.bytes, depth: max(size.depth, inner.depth+1)}
	}
	if size.depth > maxDepth {
		return size, plan.Failf(reason.TooLarge, "%s: nested more than %d levels deep", c.where(node.Line), maxDepth).
			Thenf("check that this is the right file")
	}
	if node.Anchor != "" {
		c.anchors[node] = size
	}
	return size, nil
}

func (c *checker) measureAlias(alias *yamlnode.Node) (extent, error) {
	size, finished := c.anchors[alias.Alias]
	c.growth += size.bytes
	if !finished || c.growth > c.aliases.leftFor(c.Line) {
		limit := fmt.Sprintf("%d KiB, the limit for a file of this size", c.aliases.limit>>10)
		return size, plan.Failf(reason.TooLarge, "%s: aliases expand to more than %s", c.where(alias.Line), limit).
			Thenf("check that this is the right file, or write some of the aliases out")
	}
	return size, nil
}

func (c *checker) checkScalar(node *yamlnode.Node) error {
	if _, err := scalarOf(node); err != nil {
		return plan.Failf(reason.InvalidFile, "%s: %w", c.where(node.Line), err).Thenf("correct that value")
	}
	return nil
}

func (c *checker) checkKeys(mapping *yamlnode.Node) error {
	isNoMapping := func(node *yamlnode.Node) bool { return Resolve(node).Kind != yamlnode.MappingNode }
	seen := make(map[string]bool, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := Resolve(pair[0])
		switch {
		case key.Kind != yamlnode.ScalarNode:
			return plan.Failf(reason.InvalidFile, "%s: a key is not text, as when {{ }} is left in a template", c.where(key.Line)).
				Thenf("render the template first, or put the value in quotes")
		case isMerge(pair[0]) && slices.ContainsFunc(basesOf(pair[1]), isNoMapping):
			return plan.Failf(reason.InvalidFile, "%s: << merges something that has no keys", c.where(key.Line)).
				Thenf("give it an alias of a mapping, or a list of those")
		case seen[key.Value]:
			return plan.Failf(reason.InvalidFile, "%s: key %q appears twice", c.where(pair[0].Line), key.Value).
				Thenf("remove one of the two, or add the --- that is missing between two objects")
		}
		seen[key.Value] = !isMerge(key)
	}
	return nil
}
