//go:build e2e

package bench

import (
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func BenchmarkAddons(b *testing.B) {
	from, e := testenv.Data(b, "addons"), newEnv(b)
	e.PretendKubeadm("10.244.0.0/16")
	e.Vars["HCLOUD_TOKEN"] = strings.Repeat("t", 64)
	e.Cloud.Project(e.Vars["HCLOUD_TOKEN"])
	file := testenv.WriteFile(b, "cluster.yaml", "name: a\naddons: {hcloud-ccm: , hcloud-csi: , calico: , system-upgrade-controller: , cluster-autoscaler: {pools: [{name: a, serverType: cx23, location: nbg1, max: 1}]}}")
	install := []string{"addons", "install", "-f", file, "--manifests-from", from, "--wait=false", "--yes"}
	e.Run(install...).Exits(0)

	// The baseline has a cluster of its own, and the same objects.
	other := newEnv(b)
	var manifests []string
	for name := range strings.FieldsSeq("hcloud-ccm hcloud-csi calico system-upgrade-controller cluster-autoscaler") {
		manifests = append(manifests, testenv.WriteFile(b, name+".yaml", e.Run("addons", "template", name, "--show-secrets", "--manifests-from", from).Exits(0).Stdout))
	}
	applyEach := func() {
		for _, path := range manifests {
			measure(other, kubectl(other, "apply", "-f", path))
		}
	}
	applyEach()
	awaitIdle()
	var ours, theirs cost
	for range rounds {
		theirs, ours = theirs.best(timed(applyEach)), ours.best(measure(e, e.Command(install...)))
	}
	ratio("addons install with nothing to do, to kubectl apply for each", ours, theirs, 0.33)
	figure("MB of that install", ours.megabytes, 150)
}
