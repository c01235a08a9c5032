package convert_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

var suite testenv.Suite

const deployment = `# The workers.
apiVersion: "cluster.k8s.io/v1alpha1"
kind: MachineDeployment
metadata:
    name: workers   # four spaces, on purpose

spec:
  template:
    spec:
      providerConfig:   # renamed in 2019
        value:
          cloudProvider: hetzner
          cloudProviderSpec:
            serverType: "cx22"
            datacenter: 'nbg1-dc3' # near the office
            networks: [ one,two ]
`

func converted(text string) string {
	return strings.NewReplacer("providerConfig:", "providerSpec:", "datacenter: 'nbg1-dc3'", "location: 'nbg1'").Replace(text)
}

func convert(t *testing.T, text string, args ...string) testenv.Output {
	t.Helper()
	e := suite.Offline(t)
	e.Stdin = text
	return e.Run(append([]string{"convert", "-f", "-"}, args...)...)
}

func parse(t *testing.T, text string) []*apiserver.Object {
	t.Helper()
	objects, err := apiserver.ParseAll(text)
	testenv.Must(t, err)
	return objects
}

func TestOnlyTheChangedLinesDiffer(t *testing.T) {
	once := convert(t, deployment, "--server-type", "CX22=cx23").Exits(0).Stdout
	testenv.Equal(t, "converted", once, strings.Replace(converted(deployment), `"cx22"`, `"cx23"`, 1))
	testenv.Equal(t, "converted twice", convert(t, once, "--server-type", "cx22=cx23").Exits(0).Stdout, once)
}

func TestOtherKindsPassThroughInOrder(t *testing.T) {
	text := "apiVersion: v1\nkind: Service\nmetadata: {name: a}\n---\n" + deployment +
		"--- # a secret\napiVersion: v1\nkind: Secret\nstringData: {a: no}\n" +
		"---\n{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, spec: {providerConfig : {}}}\n"
	testenv.Equal(t, "converted", convert(t, text).Exits(0).Stdout, converted(text))
}

func TestLegacyMachine(t *testing.T) {
	output := convert(t, `apiVersion: machine.k8s.io/v1alpha1
kind: Machine
metadata:
  name: old
  uid: "1234"
spec:
  providerConfig:
    # Ours.
    cloudProvider: aws
  roles: # always this
  - Node
  versions:
    kubelet: 1.9.6
`).Exits(0).Says("a new server")
	testenv.Equal(t, "converted", output.Stdout, `apiVersion: cluster.k8s.io/v1alpha1
kind: Machine
metadata:
  name: old
  namespace: kube-system
  annotations:
    kubectl-machines.dev/legacy-fields: '{"roles":["Node"]}'
spec:
  providerSpec:
    value:
      # Ours.
      cloudProvider: aws
  # always this
  versions:
    kubelet: 1.9.6
`)
}

func TestInPlaceKeepsTheFormOfAFile(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF":             crlf,
		"BOM":              func(text string) string { return "\ufeff" + text },
		"PowerShell":       func(text string) string { return utf16(crlf(text)) },
		"no last line end": strings.TrimSpace,
		"empty documents":  func(text string) string { return "---\n---\n# nothing\n---\n" + text + "---\n" },
	} {
		t.Run(name, func(t *testing.T) {
			e, path := suite.Offline(t), testenv.WriteFile(t, "workers.YML", save(deployment))
			testenv.Equal(t, "printed", parse(t, e.Run("convert", "-f", path).Exits(0).Stdout), parse(t, converted(deployment)))
			e.Apply("convert", "-f", filepath.Dir(path), "--in-place").Exits(0).Has("MachineDeployment workers done")
			testenv.Equal(t, "the file", testenv.ReadFile(t, path), save(converted(deployment)))
			e.Run("convert", "-f", path, "--in-place").Exits(0).Says("Nothing to do")
		})
	}
}

func TestInPlaceKeepsModeAndLink(t *testing.T) {
	e, path := suite.Offline(t), testenv.WriteFile(t, "workers.yaml", deployment)
	link := filepath.Join(t.TempDir(), "link.yaml")
	testenv.Must(t, os.Symlink(path, link))
	testenv.Must(t, os.Chmod(path, 0o640))

	e.Apply("convert", "-f", link, "--in-place", "--dry-run=client").Exits(0).Has("MachineDeployment workers planned")
	testenv.Equal(t, "after a dry run", testenv.ReadFile(t, path), deployment)

	e.Run("convert", "-f", link, "--in-place").Exits(0)
	testenv.Equal(t, "the file", testenv.ReadFile(t, path), converted(deployment))
	entries, err := os.ReadDir(filepath.Dir(path))
	testenv.Must(t, err)
	info, err := entries[0].Info()
	testenv.Must(t, err)
	testenv.Equal(t, "files and mode", fmt.Sprint(len(entries), info.Mode()), "1 -rw-r-----")
}

func TestJSONAndLists(t *testing.T) {
	const item = `{"apiVersion":"cluster.k8s.io/v1alpha1","kind":"Machine","spec":{"big":9007199254740993,"providerConfig":{"value":{}}}}`
	for _, text := range []string{item + "\n", `{"apiVersion":"v1","kind":"List","items":[` + item + ",\n\t" + item + "]}\n", "[" + item + "]\n"} {
		testenv.Equal(t, "converted", convert(t, text).Exits(0).Stdout, strings.ReplaceAll(text, "providerConfig", "providerSpec"))
	}
	testenv.Equal(t, "objects of a stream", len(parse(t, convert(t, item+"\n"+item).Exits(0).Stdout)), 2)
	testenv.Contains(t, convert(t, item, "-o", "json").Exits(0).Stdout, `"providerSpec"`, "9007199254740993")
}

func TestABadDocumentIsNamedAndKept(t *testing.T) {
	const machine = "apiVersion: cluster.k8s.io/v1alpha1\nkind: Machine\nmetadata: {name: bad}\n"
	bomb := "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for name, test := range map[string]struct{ text, says string }{
		"broken":    {"a: b\nc: d: e\n", "stdin:2: mapping values"},
		"tabs":      {"a:\n\tb: c\n", "not tabs"},
		"twice":     {"kind: A\nkind: B\n", `stdin:2: key "kind" appears twice`},
		"Latin-1":   {"a: b\nc: caf\xe9\n", "stdin:2: this is not UTF-8"},
		"deep":      {strings.Repeat("[", 300) + strings.Repeat("]", 300) + "\n", "more than 200 levels"},
		"bomb":      {bomb, "aliases expand to more than"},
		"both keys": {machine + "spec: {providerConfig : {value: {}}, providerSpec: {value: {}}}\n", "stdin:1: it has both"},
		"shared anchor": {machine + "copy: &c {cloudProvider: hetzner, cloudProviderSpec: {datacenter: fsn1-dc14}}\nspec: {providerSpec: {value: *c}}\n",
			"other values would change too"},
	} {
		t.Run(name, func(t *testing.T) {
			output := convert(t, test.text+"---\n"+deployment).Exits(1).Says(test.says, "next: ")
			testenv.Equal(t, "printed", output.Stdout, test.text+"---\n"+converted(deployment))
		})
	}
}

func TestABadFileDoesNotStopTheRest(t *testing.T) {
	e, good, huge := suite.Offline(t), testenv.WriteFile(t, "good.yaml", deployment), testenv.WriteFile(t, "huge.yaml", "")
	testenv.Must(t, os.Truncate(huge, 65<<20))
	e.Run("convert", "--in-place", "-f", "missing.yaml", "-f", huge, "-f", t.TempDir(), "-f", good).Exits(1).
		Says("missing.yaml: no such file", "larger than 64 MiB", "has no .yaml")
	testenv.Equal(t, "the good file", testenv.ReadFile(t, good), converted(deployment))
}
