//go:build e2e

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// crd returns a CRD with that many documented fields, of about 250 bytes each.
func crd(group string, n, fields int) *apiserver.Object {
	properties := map[string]any{}
	for i := range fields {
		properties[fmt.Sprint("field", i)] = map[string]any{"type": "string", "description": strings.Repeat("It is a field. ", 14)}
	}
	object := apiserver.Parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: k%[2]ds.%[1]s}, spec: {group: %[1]s, scope: Namespaced, names: {plural: k%[2]ds, kind: K%[2]d}}}`, group, n)
	object.Object["spec"].(map[string]any)["versions"] = []any{map[string]any{
		"name": "v1", "served": true, "storage": true, "schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object", "properties": properties}},
	}}
	return object
}

// crowd adds 1,000 CRDs of 50 kB, and waits until the server has come to rest.
func crowd(b *testing.B, e *testenv.Env) {
	inParallel(b, 1000, func(i int) error {
		return e.Client.Create(b.Context(), crd(fmt.Sprintf("crowd%d.example.com", i/10), i, 200))
	})
	_, err := e.InstallCRD(b.Context(), crd("last.example.com", 0, 1))
	testenv.Must(b, err)
	awaitIdle()
}

func kubectl(e *testenv.Env, args ...string) *exec.Cmd {
	command := exec.CommandContext(e.T.Context(), filepath.Join(e.Assets, "kubectl"), args...)
	command.Env = []string{"KUBECONFIG=" + e.Kubeconfig, "HOME=" + e.Home}
	return command
}

func BenchmarkBind(b *testing.B) {
	e := newEnv(b)
	groups := 0
	fifty := func() string {
		var text strings.Builder
		groups++
		for n := range 50 {
			encoded, _ := crd(fmt.Sprintf("g%d.example.com", groups), n, 20).MarshalJSON()
			fmt.Fprintf(&text, "---\n%s\n", encoded)
		}
		return testenv.WriteFile(b, "crds.yaml", text.String())
	}
	bind := func() cost {
		file := fifty()
		export := fmt.Sprint("export", groups)
		e.Apply("bind", "publish", export, "-f", file).Exits(0)
		awaitIdle()
		return measure(e, e.Command("bind", "apiexport", export, "--yes"))
	}
	byHand := func() cost {
		file := fifty()
		awaitIdle()
		return timed(func() {
			measure(e, kubectl(e, "create", "-f", file))
			measure(e, kubectl(e, "wait", "--for=condition=Established", "-f", file))
		})
	}
	var ours, theirs, crowded, theirsCrowded cost
	for range rounds {
		theirs, ours = theirs.best(byHand()), ours.best(bind())
	}
	ratio("bind 50 CRDs, to kubectl create and wait", ours, theirs, 1)
	crowd(b, e)
	for range rounds {
		theirsCrowded, crowded = theirsCrowded.best(byHand()), crowded.best(bind())
	}
	figure("seconds that 1,000 other CRDs add", (crowded.time - ours.time).Seconds(), 1)
	ratio("bind 50 CRDs among 1,000, to kubectl create and wait", crowded, theirsCrowded, 1)
	figure("MB among 1,000 other CRDs", crowded.megabytes, 200)
}
