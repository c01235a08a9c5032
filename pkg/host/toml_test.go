package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

// awks returns a command for each awk of this computer. Debian and Ubuntu have mawk, and the RHEL family gawk.
func awks(t testing.TB) (found []string) {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts are for Linux")
	}
	for _, command := range []string{"mawk", "gawk", "busybox awk"} {
		if _, err := exec.LookPath(strings.Fields(command)[0]); err == nil {
			found = append(found, command)
		}
	}
	return append(found, "command awk")
}

func setInTOML(t testing.TB, awk, text string, path []string) (string, error) {
	file := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return "", err
	}
	call := fmt.Sprintf(`awk() { %s "$@"; }; sync() { :; }; toml_set "$file" "$path" true; cat "$file"`, awk)
	shell := exec.CommandContext(t.Context(), "sh", "-euc", script.New("", call, script.Vars{"file": file, "path": strings.Join(path, " ")}, tomlLibrary).Text)
	shell.Env = append(os.Environ(), "LC_ALL=C")
	edited, err := shell.CombinedOutput()
	return string(edited), err
}

// checkEdit has a real parser confirm that the one value has changed, and nothing else.
// It passes over a text that is no TOML, or that has something other than a table on the path.
func checkEdit(t testing.TB, awk, text string, path []string) error {
	var want, got map[string]any
	if _, err := toml.Decode(text, &want); err != nil {
		return nil
	}
	table := want
	for _, key := range path[:len(path)-1] {
		if table[key] == nil {
			table[key] = map[string]any{}
		}
		inner, isTable := table[key].(map[string]any)
		if !isTable {
			return nil
		}
		table = inner
	}
	switch table[path[len(path)-1]].(type) {
	case map[string]any, []map[string]any:
		return nil
	}
	table[path[len(path)-1]] = true

	edited, err := setInTOML(t, awk, text, path)
	if err == nil {
		_, err = toml.Decode(edited, &got)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s\nbecame\n%s", awk, err, text, edited)
	}
	if diff := cmp.Diff(fmt.Sprint(want), fmt.Sprint(got)); diff != "" {
		return fmt.Errorf("%s: %s\n%s\nbecame\n%s", awk, diff, text, edited)
	}
	return nil
}

var (
	tomlKeys = rapid.SampledFrom([]string{"a", "b", "io.cri", "bin_dir"})
	// Most of these look like structure to a program that matches lines.
	tomlValues = rapid.SampledFrom([]string{
		`1`, `false`, `""`, `'#'`, `"[a] = \" # }"`, `'C:\'`, `1979-05-27 07:32:00Z`, `[]`, "[ 'x', # ]\n  [1], {a = 2},\n]",
		"\"\"\"\n[a]\nbin_dir = \"x\"\\\n\"\"\"", "'''\n[b]\na = ''''",
	})
)

func drawKey(t *rapid.T) string {
	var spelled []string
	for _, key := range rapid.SliceOfN(tomlKeys, 1, 3).Draw(t, "keys") {
		quote := rapid.SampledFrom([]string{"", `"`, "'"}).Draw(t, "quote")
		if quote == "" && strings.Contains(key, ".") {
			quote = `"`
		}
		spelled = append(spelled, quote+key+quote)
	}
	return strings.Join(spelled, rapid.SampledFrom([]string{".", " . "}).Draw(t, "dot"))
}

func drawPair(t *rapid.T) string {
	if rapid.IntRange(0, 3).Draw(t, "inline") > 0 {
		return drawKey(t) + " = " + tomlValues.Draw(t, "value")
	}
	return drawKey(t) + "={" + strings.Join(rapid.SliceOfN(rapid.Custom(drawPair), 0, 2).Draw(t, "pairs"), ", ") + "}"
}

// drawTOML adds lines for as long as the text stays valid.
func drawTOML(t *rapid.T) string {
	text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "BOM")
	lineEnd := rapid.SampledFrom([]string{"\n", "\r\n", " # note\n"}).Draw(t, "line end")
	for range rapid.IntRange(0, 8).Draw(t, "lines") {
		line := "  [" + drawKey(t) + "]"
		if rapid.Bool().Draw(t, "pair") {
			line = drawPair(t)
		}
		if _, err := toml.Decode(text+line, new(map[string]any)); err == nil {
			text += line + lineEnd
		}
	}
	return text
}

func TestAnEditOfTOMLChangesOneValue(t *testing.T) {
	programs := awks(t)
	rapid.Check(t, func(rt *rapid.T) {
		text, path := drawTOML(rt), rapid.SliceOfN(tomlKeys, 1, 4).Draw(rt, "path")
		for _, awk := range programs {
			if err := checkEdit(t, awk, text, path); err != nil {
				rt.Fatal(err)
			}
		}
	})
}

func TestAnEditOfTOMLKeepsTheOtherText(t *testing.T) {
	const text = "# mine\n[verifier]\n  bin_dir = 'v'\n[cni]  # why\n  bin_dir   = 'old' # was\n"
	for _, awk := range awks(t) {
		edited, err := setInTOML(t, awk, text, []string{"cni", "bin_dir"})
		if want := strings.Replace(text, "'old'", "true", 1); err != nil || edited != want {
			t.Errorf("%s: %v\n%s", awk, err, edited)
		}
		if said, err := setInTOML(t, awk, "[cni\n", []string{"a"}); err == nil || !strings.Contains(said, "is not valid TOML") {
			t.Errorf("%s took a broken file: %s", awk, said)
		}
	}
}

func FuzzTOML(f *testing.F) {
	for _, seed := range []string{"", "a = { b.x = 1 }", "[a]\nb.c = 'x'", "[[x]]\nb = 1\n[a.b.d]", "x = \"\"\"\n[a.b]\n\"\"\"\n[a . 'b']\nc = [\n]"} {
		f.Add(seed)
	}
	awk := awks(f)[0]
	f.Fuzz(func(t *testing.T, text string) {
		// containerd does not read UTF-16, and the editor takes the escapes in a key as they are written.
		unread := []string{"\xff", "\xfe", "\x00", `\u`, `\U`, `\x`}
		if slices.ContainsFunc(unread, func(part string) bool { return strings.Contains(text, part) }) {
			t.Skip()
		}
		if err := checkEdit(t, awk, text, []string{"a", "b", "c"}); err != nil {
			t.Error(err)
		}
	})
}
