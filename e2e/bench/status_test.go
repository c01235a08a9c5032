//go:build e2e

package bench

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// BenchmarkStatus has a healthy fleet that makes status do all its reads: 20 deployments, an Event for each Machine, and Hetzner.
func BenchmarkStatus(b *testing.B) {
	e := newEnv(b)
	installMachineCRDs(e)
	e.Create(mc.TokenSecret())
	e.Cloud.Project(mc.Token)
	var sets []*apiserver.Object
	for i := range 20 {
		deployment := e.Create(apiserver.With(mc.Deployment(fmt.Sprint("d", i)), "spec.replicas", "50"))
		sets = append(sets, e.Create(mc.Set(deployment, "1")))
	}
	images := "[" + strings.Repeat("{names: [registry.example.com/team/application:v1.2.3], sizeBytes: 12345678},", 30) + "]"
	inParallel(b, 1000, func(i int) error {
		name := fmt.Sprint("m", i)
		machine := mc.OwnedBy(apiserver.With(mc.Machine(name), "status.nodeRef.name", name), sets[i%len(sets)])
		if err := e.Client.Create(b.Context(), machine); err != nil {
			return err
		}
		event := apiserver.Parse(`{apiVersion: v1, kind: Event, metadata: {namespace: kube-system, name: %[1]s}, type: Normal, reason: Created,
  involvedObject: {apiVersion: cluster.k8s.io/v1alpha1, kind: Machine, namespace: kube-system, name: %[1]s, uid: %[2]q}}`, name, machine.GetUID())
		node := apiserver.With(testenv.Node(name, "192.0.2.1"), "status.images", images)
		return errors.Join(e.Client.Create(b.Context(), event), e.Client.Create(b.Context(), node))
	})
	testenv.Contains(b, e.Run("status").Exits(0).Stdout, "1000 of 1000 have a Node\n", "it was retired on")
	awaitIdle()
	var ours, listed, theirs cost
	for range rounds {
		theirs = theirs.best(measure(e, kubectl(e, "get", "nodes,machines", "-A")))
		ours = ours.best(measure(e, e.Command("status")))
		listed = listed.best(measure(e, e.Command("list")))
	}
	ratio("status of 1,000 Nodes and Machines, to kubectl get", ours, theirs, 1)
	ratio("list of the same", listed, theirs, 1)
}
