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

// BenchmarkBindUpgrade moves 20,000 GRPCRoutes to a release of Gateway API that is stricter, and back.
func BenchmarkBindUpgrade(b *testing.B) {
	releases := testenv.Data(b, "bind", "releases")
	e := newEnv(b)
	publish := func(release string) {
		e.Apply("bind", "publish", "gateway", "-f", filepath.Join(releases, "gateway-grpcroutes-"+release+".yaml")).Exits(0)
		awaitIdle()
	}
	publish("v1.3.0")
	e.Apply("bind", "apiexport", "gateway").Exits(0)
	inParallel(b, 20_000, func(i int) error {
		return e.Client.Create(b.Context(), apiserver.Parse(grpcRoute, i))
	})
	publish("v1.4.1")
	testenv.Contains(b, e.Run("bind", "diff").Exits(1).Stdout, "stricter; it hurts none of 20000 stored objects")

	sync := func(flags ...string) cost {
		return measure(e, e.Command(append([]string{"bind", "sync", "--yes"}, flags...)...))
	}
	var check, get cost
	for range rounds {
		get = get.best(measure(e, kubectl(e, "get", "grpcroutes", "-A", "-o", "json")))
		check = check.best(sync("--allow-stricter", "--dry-run=client"))
	}
	ratio("check 20,000 GRPCRoutes, to kubectl get -A -o json", check, get, 1)
	figure("MB of that check", check.megabytes, 150)

	upgrade := sync("--allow-stricter")
	ratio("the whole sync, which lists them twice", upgrade, get, 1)
	figure("MB of that sync", upgrade.megabytes, 150)
	publish("v1.3.0")
	figure("MB of the sync back, with its backup", sync("--allow-breaking").megabytes, 150)
}

const grpcRoute = `{apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, metadata: {namespace: default, name: route-%[1]d}, spec: {
  parentRefs: [{name: gateway}], hostnames: [grpc%[1]d.example.com], rules: [
    {matches: [{method: {service: shop.Cart, method: Add}}], backendRefs: [{name: cart, port: 50051}]},
    {matches: [{headers: [{name: canary, value: "true"}]}], backendRefs: [{name: canary, port: 50051}]}]}}`
