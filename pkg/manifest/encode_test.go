package manifest_test

import (
	"math"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

func TestKubectlReadsBackWhatYAMLWrites(t *testing.T) {
	awkward := rapid.SampledFrom([]rune("\u0080\u0085\u007f\u2028\ufeff\ufffe\x00\x1b\r\n\t 🚀:#'\"\\y1."))
	text := rapid.StringOf(rapid.OneOf(awkward, rapid.Rune()))
	rapid.Check(t, func(t *rapid.T) {
		want := map[string]any{"text": text.Draw(t, "text"), "list": []any{rapid.Int64().Draw(t, "number")}}
		encoded, err := manifest.YAML(want)
		if err != nil {
			t.Fatal(err)
		}
		asJSON, err := yaml.YAMLToJSON(encoded)
		if err != nil {
			t.Fatal(err)
		}
		var got map[string]any
		if err := json.Unmarshal(asJSON, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q: %v", got, want, err)
		}
	})
}

func TestYAMLReportsWhatItCannotEncode(t *testing.T) {
	if _, err := manifest.YAML(math.NaN()); err == nil {
		t.Error("NaN was encoded")
	}
}
