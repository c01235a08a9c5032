//go:build e2e

package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// filled repeats a member until there are that many mebibytes.
func filled(member string, mebibytes int) string {
	return strings.Repeat(member, mebibytes<<20/len(member))
}

func BenchmarkConvert(b *testing.B) {
	suite := &testenv.Suite{}
	b.Cleanup(suite.Stop)
	e := suite.Offline(b)
	timesItsSize := func(what, text string, status int, args ...string) {
		path := testenv.WriteFile(b, "input.yaml", text)
		took := measureExit(e, e.Command(append([]string{"convert", "-f", path}, args...)...), status)
		what = fmt.Sprintf("convert, memory to size: %s (%.0f MB, %.2gs)", what, took.megabytes, took.time.Seconds())
		figure(what, took.megabytes*1e6/float64(len(text)), 40)
	}

	deployment := mc.Deployment("workers").Object
	asJSON, err := json.Marshal(deployment)
	testenv.Must(b, err)
	asYAML, err := yaml.Marshal([]any{deployment})
	testenv.Must(b, err)
	yamlList := "apiVersion: v1\nkind: List\nitems:\n" + filled(string(asYAML), 16)
	jsonList := `{"apiVersion":"v1","kind":"List","items":[` + filled(string(asJSON)+",", 16) + string(asJSON) + "]}"
	timesItsSize("16 MiB List, YAML", yamlList, 0)
	timesItsSize("the same, --in-place", yamlList, 0, "--in-place")
	timesItsSize("the same, --diff", yamlList, 0, "--diff")
	timesItsSize("the same, -o json", yamlList, 0, "-o", "json")
	timesItsSize("16 MiB List, JSON on one line", jsonList, 0)

	ones := "[" + filled("1,", 4) + "1]"
	timesItsSize("4 MiB of [1,1,...]", ones, 0)
	timesItsSize("the same, in a YAML deployment", string(asYAML)+"  ones: "+ones+"\n", 0)

	// Each document alone is within the limit, and they are refused once the file's is used up.
	aliases := "---\na: &a [" + strings.Repeat("{a: b},", 300) + "]\nb: [" + strings.Repeat("*a,", 500) + "]\n"
	timesItsSize("4 MiB that aliases make 4 GiB", filled(aliases, 4), 1)
}
