//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func BenchmarkStatus(b *testing.B) {
	e := newEnv(b)
	installMachineCRDs(e)
	images := "[" + strings.Repeat("{names: [registry.example.com/team/application:v1.2.3], sizeBytes: 12345678},", 30) + "]"
	inParallel(b, 1000, func(i int) error {
		if err := e.Client.Create(b.Context(), apiserver.With(testenv.Node(fmt.Sprint("n", i), "192.0.2.1"), "status.images", images)); err != nil {
			return err
		}
		return e.Client.Create(b.Context(), mc.Machine(fmt.Sprint("m", i)))
	})
	awaitIdle()
	var ours, theirs cost
	for range rounds {
		theirs, ours = theirs.best(measure(e, kubectl(e, "get", "nodes,machines", "-A"))), ours.best(measure(e, e.Command("status")))
	}
	ratio("status of 1,000 Nodes and Machines, to kubectl get", ours, theirs, 1)
}
