package machine_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func anyDeployment(t *rapid.T) *apiserver.Object {
	deployment := apiserver.Without(mc.Deployment("a"), "spec.template.spec.providerConfig")
	for _, field := range [][]string{
		{"providerSpec.value", "{a: 1}", "{a: 1, b: null}", `{a: 1, b: ""}`},
		{"taints", "[{key: a, effect: NoSchedule}]", "[{key: b, effect: NoSchedule}]"},
		{"metadata.labels", `{a: ""}`, "{a: b}"},
		{"unknown", "1"},
	} {
		if i := rapid.IntRange(0, len(field)-1).Draw(t, field[0]); i > 0 {
			apiserver.With(deployment, "spec.template.spec."+field[0], field[i])
		}
	}
	return deployment
}

func TestTemplatesAreComparedAsTheControllerDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		deployment, set := anyDeployment(t), mc.Set(anyDeployment(t), "1")
		current := func() bool {
			theirs := mc.CurrentSet(deployment, []apiserver.Object{*set}) != nil
			if ours := machine.Fingerprint(set.Object) == machine.Fingerprint(deployment.Object); ours != theirs {
				t.Fatalf("the fingerprints say %t for\n%v\n%v", ours, deployment, set)
			}
			return theirs
		}
		current()
		if machine.Apply(set.Object, machine.Mirror(set.Object, deployment.Object)); !current() {
			t.Fatal("a mirrored set is not current")
		}
		if machine.Apply(set.Object, machine.Distinguish(set.Object)); current() {
			t.Fatal("a distinguished set is still current")
		}
	})
}
