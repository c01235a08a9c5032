//go:build e2e

package bench

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func installMachineCRDs(e *testenv.Env) {
	crds, err := mc.CRDs()
	testenv.Must(e.T, err)
	for _, crd := range crds {
		_, err := e.InstallCRD(e.T.Context(), crd)
		testenv.Must(e.T, err)
	}
}

func BenchmarkMigrate(b *testing.B) {
	e := newEnv(b)
	installMachineCRDs(e)
	client, err := rest.HTTPClientFor(e.Config)
	testenv.Must(b, err)

	// move is the bare client: it knows the names, and reads nothing of the answers.
	move := func(n int, from, to string) {
		patch := fmt.Sprintf(`[{"op":"move","from":"/spec/%s","path":"/spec/%s"}]`, from, to)
		inParallel(b, n, func(i int) error {
			url := fmt.Sprintf("%s/apis/cluster.k8s.io/v1alpha1/namespaces/kube-system/machines/m%d", strings.TrimSuffix(e.Config.Host, "/"), i)
			request, _ := http.NewRequestWithContext(b.Context(), http.MethodPatch, url, strings.NewReader(patch))
			request.Header.Set("Content-Type", "application/json-patch+json")
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			_, _ = io.Copy(io.Discard, response.Body)
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("patch m%d: %s", i, response.Status)
			}
			return response.Body.Close()
		})
	}
	seed := func(from, to int) {
		inParallel(b, to-from, func(i int) error { return e.Client.Create(b.Context(), mc.Machine(fmt.Sprint("m", from+i))) })
	}
	rename := func() cost { return measure(e, e.Command("migrate", "--only", "provider-spec", "--yes")) }

	seed(0, 2000)
	var bare, ours cost
	for range rounds {
		bare = bare.best(timed(func() { move(2000, "providerConfig", "providerSpec") }))
		move(2000, "providerSpec", "providerConfig")
		ours = ours.best(rename())
		move(2000, "providerSpec", "providerConfig") // It fails on any Machine that was not renamed.
	}
	ratio("migrate: 2,000 Machines, to 16 bare clients", ours, bare, 1.3)

	seed(2000, 10_000)
	bare = timed(func() { move(10_000, "providerConfig", "providerSpec") })
	move(10_000, "providerSpec", "providerConfig")
	large := rename()
	testenv.Equal(b, "the last Machine's old field", apiserver.Field(e.Get(mc.Machine("m9999")), "spec.providerConfig"), nil)
	ratio("migrate: 10,000 Machines, to 16 bare clients", large, bare, 1.3)
	figure("migrate: 10,000 Machines, MB", large.megabytes, 200)
}
