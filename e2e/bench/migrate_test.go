//go:build e2e

package bench

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"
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

// serverWork is what the API server has done since it started.
type serverWork struct{ cpuSeconds, listedObjects float64 }

func readServerWork(e *testenv.Env) (work serverWork) {
	client, err := discovery.NewDiscoveryClientForConfig(e.Config)
	testenv.Must(e.T, err)
	metrics, err := client.RESTClient().Get().AbsPath("/metrics").DoRaw(e.T.Context())
	testenv.Must(e.T, err)
	for line := range strings.Lines(string(metrics)) {
		var value float64
		_, _ = fmt.Sscan(line[strings.LastIndex(line, " ")+1:], &value) // A comment ends in no number.
		switch {
		case strings.HasPrefix(line, "process_cpu_seconds_total "):
			work.cpuSeconds = value
		case strings.Contains(line, "_list_fetched_objects_total{") && strings.Contains(line, "machine"):
			work.listedObjects += value // From its cache, or from etcd.
		}
	}
	if work.cpuSeconds == 0 {
		e.T.Skip("the API server does not report its CPU time on this system")
	}
	return work
}

func BenchmarkMigrateDeployments(b *testing.B) {
	e := newEnv(b)
	installMachineCRDs(e)
	// create makes it look as if the controller had seen every coming change, so that no run waits for it.
	create := func(object *apiserver.Object) error {
		if err := e.Client.Create(b.Context(), object); err != nil {
			return err
		}
		return e.Client.Status().Update(b.Context(), apiserver.With(object, "status.observedGeneration", "100"))
	}
	workForEach := func(n int) serverWork {
		namespace := fmt.Sprint("fleet", n)
		e.Create(apiserver.Parse("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace))
		inParallel(b, n, func(i int) error {
			deployment := apiserver.With(mc.Deployment(fmt.Sprint("pool", i)), "metadata.namespace", namespace)
			if err := create(deployment); err != nil {
				return err
			}
			return create(mc.Set(deployment, "1"))
		})
		before := readServerWork(e)
		e.Start(e.Command("migrate", "-n", namespace, "--yes"))().Exits(0).Says(fmt.Sprintf("%d done", 2*n))
		after := readServerWork(e)
		return serverWork{(after.cpuSeconds - before.cpuSeconds) / float64(n), (after.listedObjects - before.listedObjects) / float64(n)}
	}

	workForEach(10) // The first requests for a kind cost more.
	few, many := workForEach(100), workForEach(1000)
	figure(fmt.Sprintf("migrate: API server CPU for each of 1,000 deployments, to 100 (%.3gms / %.3gms)", 1000*many.cpuSeconds, 1000*few.cpuSeconds),
		many.cpuSeconds/few.cpuSeconds, 1.5)
	figure(fmt.Sprintf("migrate: objects that it reads for lists, likewise (%.3g / %.3g)", many.listedObjects, few.listedObjects),
		many.listedObjects/few.listedObjects, 1.5)
}
