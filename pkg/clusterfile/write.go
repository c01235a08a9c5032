package clusterfile

import (
	"embed"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

//go:embed examples
var examples embed.FS

// Example returns the starter file of a kind: hosts or hetzner.
func Example(kind string) (string, error) {
	text, err := examples.ReadFile("examples/" + kind + ".yaml")
	return string(text), err
}

// Text returns the file as YAML, with its keys in the order of the docs, and a comment for each of the notes.
func (c *Cluster) Text(notes []string) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(manifest.MustJSON(c), &document); err != nil {
		return "", err
	}
	useBlocks(&document)
	var text strings.Builder
	text.WriteString("# yaml-language-server: $schema=cluster.schema.json\n")
	for _, note := range notes {
		text.WriteString("# " + strings.ReplaceAll(strings.Trim(strconv.Quote(note), `"`), `\"`, `"`) + "\n")
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := encoder.Encode(&document)
	return text.String(), err
}

// useBlocks drops JSON's brackets, and those of its quotes that no text needs.
func useBlocks(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.Tag == "!!str" {
		_ = node.Encode(node.Value) // Text always encodes.
		return
	}
	node.Style = 0
	for _, child := range node.Content {
		useBlocks(child)
	}
}
