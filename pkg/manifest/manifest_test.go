package manifest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func read(text string) ([]manifest.Item, plan.Problems) {
	return manifest.Items([]string{manifest.Stdin}, strings.NewReader(text))
}

func one(t *testing.T, text string) manifest.Item {
	t.Helper()
	items, problems := read(text)
	if len(problems) > 0 || len(items) != 1 {
		t.Fatalf("%.200s: %d objects, %v", text, len(items), problems)
	}
	return items[0]
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%.200s (-want +got):\n%s", what, diff)
	}
}

// asKubectl reads YAML with kubectl's own parser.
func asKubectl(text string) (object map[string]any, err error) {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = utiljson.Unmarshal(encoded, &object)
	}
	return object, err
}

func TestScalarsAreWhatKubectlSends(t *testing.T) {
	for scalar := range strings.SplitSeq(`y|No|ON|oN|true|"no"|'1'|~|Null||1|-1|+1|010|08|0o17|0x1F|0b11|-0b11|1_000|1__0|1.0|1.10|.5|1e3|1e400|`+
		`9007199254740993|18446744073709551615|99999999999999999999|2026-01-02|2026-01-02T03:04:05Z|1:30|<<|=|.inf|.NaN|`+
		`!!str 1|!!str yes|!!int "1"|!!int a|!!float 1|!!bool yes|!!bool a|!!null ~|!!binary aGk=|!!binary ?|!vault 1|"\u00e9"`, "|") {
		text := "a: " + scalar + "\n"
		want, err := asKubectl(text)
		if _, problems := read(text); err != nil {
			equal(t, text+" is refused", len(problems), 1)
			continue
		}
		equal(t, text, one(t, text).Object, want)
	}
}

func TestOwnKeysWinOverMergedOnes(t *testing.T) {
	const anchors = "a: &a {type: cx23, max: 3, min: 1}\nb: &b {<<: *a, min: 2, zone: x}\n"
	for mapping, want := range map[string]string{
		"{type: cx53, max: 9, <<: *a}": "map[max:9 min:1 type:cx53]",
		"{<<: *a, type: cx53, max: 9}": "map[max:9 min:1 type:cx53]",
		"{max: , <<: *b}":              "map[max:<nil> min:2 type:cx23 zone:x]",
		"{<<: [*a, *b]}":               "map[max:3 min:1 type:cx23 zone:x]",
		"{<<: *a, <<: *b}":             "map[max:3 min:2 type:cx23 zone:x]",
		`{"<<": text}`:                 "map[<<:text]",
	} {
		equal(t, mapping, fmt.Sprint(one(t, anchors+"c: "+mapping).Object["c"]), want)
	}
	_, problems := read("a: {<<: text}")
	equal(t, "merging text", fmt.Sprint(problems), "stdin:1: << merges something that has no keys")
}

type pool struct {
	Image  string            `json:"image"`
	Max    int               `json:"max"`
	Public bool              `json:"public"`
	Args   []string          `json:"args"`
	Labels map[string]string `json:"labels"`
}

func TestAFileAndAFlagGiveTheValuesAsTyped(t *testing.T) {
	const text = `{image: 161547269, max: 1_000_000, public: yes, args: [1.10, no, 010], ` +
		`labels: {y: a, on: b, 1.10: c, ~: d, v: 1.30, <<: {y: merged, w: off}}}`
	want := pool{
		Image: "161547269", Max: 1000000, Public: true, Args: []string{"1.10", "no", "010"},
		Labels: map[string]string{"y": "a", "on": "b", "1.10": "c", "~": "d", "v": "1.30", "w": "off"},
	}
	var fromFile, fromFlag, stored pool
	_, err := one(t, text).Decode(&fromFile)
	equal(t, "error", err, nil)
	equal(t, "from a file", fromFile, want)

	value, err := manifest.ParseValue("--set", text)
	equal(t, "error", err, nil)
	equal(t, "error", manifest.Fit("--set", value.(map[string]any), &fromFlag), nil)
	equal(t, "from a flag", fromFlag, want)

	equal(t, "error", manifest.Fit("--set", map[string]any{"image": 161547269.0, "max": 1e21 / 1e14}, &stored), nil)
	equal(t, "from encoding/json", stored, pool{Image: "161547269", Max: 10000000})
}

func TestJSONThatYAMLRefusesIsRead(t *testing.T) {
	long := strings.Repeat("k", 2000)
	want := map[string]any{"a": "🚀", "b": "a/b", "c": "\u0080\u0085", long: int64(1)}
	text := `{"a": "\ud83d\ude80", "b"` + "\n" + `: "a\/b",` + "\n\t\"c\": \"\u0080\u0085\", \"" + long + `": 1}`
	for _, before := range []string{"", "\t", "# note\n---\r\n"} {
		equal(t, before, one(t, before+text).Object, want)
	}
}

func TestLongListsAreReadWhereverTheyStand(t *testing.T) {
	list := "[" + strings.Repeat(`1, "é", 2.5, null,`+"\n   ", 60) + "3]"
	for _, text := range []string{
		"a: LIST\nb: {é: LIST, c: d}\n", "a: &x LIST\nb: *x\n", "a: |\n  LIST\nb: LIST\n", "a: 'LIST'\n", "a: x LIST\n",
		`{"a": LIST}`, "a:\n- LIST\n- [LIST]\n",
	} {
		text = strings.ReplaceAll(text, "LIST", list)
		want, err := asKubectl(text)
		equal(t, "error", err, nil)
		equal(t, text, one(t, text).Object, want)
	}
	_, problems := read("a: " + list + "\na: again")
	equal(t, "a later line", fmt.Sprint(problems), `stdin:62: key "a" appears twice`)
}

func TestAliasesAreBoundedForTheWholeFile(t *testing.T) {
	// Each document grows by 1 MiB, which one alone may.
	document := "---\na: &a " + strings.Repeat("x", 16<<10) + "\nb: [" + strings.Repeat("*a, ", 63) + "]\n"
	items, problems := read(strings.Repeat(document, 10) + "---\nplain: 1\n")
	equal(t, "read and refused", []int{len(items), len(problems)}, []int{5, 6})
	equal(t, "reason", plan.ReasonOf(problems[0]), "TooLarge")

	documents := manifest.Split("f", document)
	for range 10 {
		_, err := documents[0].Parse()
		equal(t, "parsing one again", err, nil)
	}

	_, problems = read("a: &a [" + strings.Repeat("x,", 100) + "]\nb: [" + strings.Repeat("*a,", 100) + "]")
	equal(t, "a small file", fmt.Sprint(problems), "stdin:2: aliases expand to more than 50 KiB, the limit for a file of this size")
}

func TestExclude(t *testing.T) {
	t.Chdir(t.TempDir())
	all := []string{"repo/a.yaml", "repo/charts/x/templates/b.yaml", "repo/charts/x/c.json"}
	for _, path := range all {
		equal(t, "error", os.MkdirAll(filepath.Dir(path), 0o755), nil)
		equal(t, "error", os.WriteFile(path, nil, 0o600), nil)
	}
	left := func(pattern string, roots ...string) string {
		var names []string
		for _, path := range (manifest.Selection{Roots: roots, Recursive: true, Exclude: []string{pattern}}).Paths() {
			names = append(names, filepath.Base(path)[:1])
		}
		slices.Sort(names)
		return strings.Join(names, "")
	}
	for pattern, want := range map[string]string{
		"templates": "ac", "templates/": "ac", "charts/*/templates": "ac", "./repo/charts": "a", "*.json": "ab",
		"charts/**": "a", "charts/**/*.yaml": "ac", "**/x/*": "a", "temp": "abc", "*": "",
	} {
		equal(t, pattern, left(pattern, "./repo"), want)
		equal(t, pattern+", with each file given", left(pattern, all...), want)
	}
	equal(t, "the root itself", left("repo", "repo"), "abc")
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1, -2.5e3, true, null, {"b": "\ud83d\ude80\"\\"}], "": {}}`)
	f.Add(`{"a": [` + strings.Repeat("1,[],", 80) + "2]}")
	f.Fuzz(func(t *testing.T, text string) {
		tree, err := manifest.Document{File: "f", Line: 1, Text: text}.Parse()
		var want map[string]any
		if !utf8.ValidString(text) || utiljson.Unmarshal([]byte(text), &want) != nil || want == nil || want["kind"] != nil {
			return
		}
		if err != nil {
			if !strings.Contains(err.Error(), "twice") && !strings.Contains(err.Error(), "levels deep") {
				t.Fatal(err)
			}
			return
		}
		// 1.0 and 1 are the same to the API server.
		normal := func(object map[string]any) (value any) {
			encoded, _ := json.Marshal(object)
			_ = json.Unmarshal(encoded, &value)
			return value
		}
		if got := slices.Collect(tree.Items())[0].Object; !reflect.DeepEqual(normal(got), normal(want)) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestASyntaxErrorNamesItsLine(t *testing.T) {
	for _, third := range []string{"c: {d: 1", "c: [1, 2", "c: ]", "- c", "c: @d"} {
		_, problems := read("a: 1\nb: 2\n" + third + "\nz: 3\n")
		_, place, _ := strings.Cut(fmt.Sprint(problems.Err()), ":")
		line, _, _ := strings.Cut(place, ":")
		equal(t, third, line, "3")
	}
}
