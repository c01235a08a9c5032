package machine_test

import (
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// anyOldObject returns a Machine or a deployment, in one of the ways that its settings can be written.
func anyOldObject(t *rapid.T) *apiserver.Object {
	oneOf := func(label string, forms ...string) string { return rapid.SampledFrom(forms).Draw(t, label) }
	spec := fmt.Sprintf("{%s: {value: {cloudProvider: hetzner, cloudProviderSpec: {%s, %s}}}}",
		oneOf("key", "providerConfig", "providerSpec", "providerSpec: null, providerConfig"),
		oneOf("type", "serverType: cx22", "servertype: CX22", "serverType: {value: cx22}", "serverType: cx23"),
		oneOf("place", "datacenter: nbg1-dc3", "Datacenter: {value: NBG1-DC3}", "datacenter: nbg1-dc3, location: ''",
			"datacenter: nbg1-dc3, location: nbg1", "datacenter: '', location: nbg1", "networks: []"))
	return apiserver.Parse(oneOf("kind",
		"{apiVersion: cluster.k8s.io/v1alpha1, kind: Machine, spec: %s}",
		"{apiVersion: cluster.k8s.io/v1alpha1, kind: MachineDeployment, spec: {template: {spec: %s}}}"), spec)
}

func anyRules(t *rapid.T) machine.Rules {
	return machine.Rules{
		ProviderSpec: rapid.Bool().Draw(t, "rename"),
		Location:     rapid.Bool().Draw(t, "relocate"),
		Serverless:   rapid.Bool().Draw(t, "serverless"),
		ServerTypes:  rapid.SampledFrom([]map[string]string{nil, {"cx22": "cx23"}, {"cx23": "cx33"}}).Draw(t, "types"),
	}
}

func TestRevertTakesBackAnyMigrations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := anyOldObject(t)
		live := original.DeepCopy()
		apply := func(change machine.Change, err error) {
			if err != nil {
				t.Fatal(err)
			}
			machine.Apply(live.Object, change.Edits)
		}
		var history []machine.Saved
		for _, rules := range rapid.SliceOfN(rapid.Custom(anyRules), 1, 3).Draw(t, "migrations") {
			history = append(history, machine.Saved{Object: live.DeepCopy().Object, Rules: rules})
			apply(rules.Convert(live.Object))
		}

		for range 2 { // A second undo changes nothing.
			apply(machine.Undo{ProviderSpec: true, Location: true, ServerType: true}.Revert(live.Object, history))
			if !reflect.DeepEqual(live, original) {
				t.Fatalf("got\n%v\nwant\n%v", live, original)
			}
		}
	})
}
