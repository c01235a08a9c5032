package convert_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	converter "github.com/kubectl-machines/kubectl-machines/pkg/convert"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func allRules() machine.Rules {
	return machine.Rules{Legacy: true, ProviderSpec: true, Location: true, ServerTypes: map[string]string{"cx22": "cx23"}}
}

func job(text string) *converter.Job {
	job := converter.Read([]string{manifest.Stdin}, strings.NewReader(text))
	job.Convert(allRules())
	return job
}

// restyle shuffles keys, and picks brackets, quotes and comments at random.
func restyle(t *rapid.T, node *yaml.Node, inBrackets bool) (comments int) {
	if node.Kind == yaml.ScalarNode {
		if node.Tag == "!!str" {
			node.Style = rapid.SampledFrom([]yaml.Style{0, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle}).Draw(t, "quotes")
		}
		return 0
	}
	node.Style = 0
	if inBrackets = inBrackets || rapid.IntRange(0, 3).Draw(t, "brackets") == 3; inBrackets {
		node.Style = yaml.FlowStyle
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		j := 2 * rapid.IntRange(i/2, len(node.Content)/2-1).Draw(t, "order")
		c := node.Content
		c[i], c[i+1], c[j], c[j+1] = c[j], c[j+1], c[i], c[i+1]
		if !inBrackets && rapid.Bool().Draw(t, "comment") {
			c[i].HeadComment, comments = "# größe", comments+1
		}
	}
	for _, child := range node.Content {
		comments += restyle(t, child, inBrackets)
	}
	return comments
}

func TestAnyStyleOfWritingGivesTheSameObject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		object := rapid.SampledFrom([]*apiserver.Object{
			mc.Machine("a"), mc.Deployment("b"), mc.LegacyMachine("c"),
			apiserver.With(mc.LegacyMachine("d"), "metadata", `{name: d, uid: u, generation: 2, annotations: {a: b}}`),
			apiserver.With(mc.Machine("e"), "spec.providerConfig.value.cloudProviderSpec.location", `""`),
			apiserver.With(mc.Machine("f"), "spec.providerSpec", "null"),
		}).Draw(t, "object")
		var root yaml.Node
		encoded, _ := json.Marshal(object.Object)
		if err := yaml.Unmarshal(encoded, &root); err != nil {
			t.Fatal(err)
		}
		comments := restyle(t, root.Content[0], false)
		text, _ := yaml.Marshal(&root)

		change, err := allRules().Convert(object.Object)
		if err != nil {
			t.Fatal(err)
		}
		machine.Apply(object.Object, change.Edits)
		got := job(string(text))
		objects, _ := got.Objects()
		if len(got.Problems()) > 0 || !reflect.DeepEqual(objects[0].Object, object.Object) || strings.Count(got.Text(), "# größe") != comments {
			t.Fatalf("%s\nbecame\n%s\n%v", text, got.Text(), got.Problems())
		}
	})
}

func FuzzConvert(f *testing.F) {
	f.Add(deployment)
	f.Add("a: &a [1]\n---\n{\"b\": 1} {}\n--- |\n text\n...\n")
	for _, object := range []*apiserver.Object{mc.LegacyMachine("a"), mc.Machine("b")} {
		asJSON, _ := json.Marshal(object.Object)
		asYAML, _ := yaml.Marshal(object.Object)
		f.Add(string(asJSON))
		f.Add(string(asYAML))
	}
	f.Fuzz(func(t *testing.T, text string) {
		once := job(text)
		if len(once.Problems()) > 0 {
			return
		}
		twice := job(once.Text())
		first, _ := once.Objects()
		second, _ := twice.Objects()
		if twice.InPlace().HasWork() || len(first) != len(second) {
			t.Errorf("a second conversion changed\n%s\nto\n%s", once.Text(), twice.Text())
		}
	})
}
