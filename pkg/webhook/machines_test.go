package webhook_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

const editsMachines = "{apiGroups: [cluster.k8s.io], resources: [machines], verbs: [get, patch]}"

func TestMachineSpecsAreImmutable(t *testing.T) {
	for _, upstream := range []string{"absent", "present", "not matching"} {
		t.Run("upstream's hook is "+upstream, func(t *testing.T) {
			c := newCluster(t)
			m, other := c.Create(mc.Machine("a")), c.Create(mc.Machine("b"))
			if upstream != "absent" {
				stop, err := mc.Webhook{}.Install(t.Context(), c.Server)
				testenv.Must(t, err)
				defer func() { testenv.Must(t, stop()) }()
			}
			if upstream == "not matching" {
				theirs := c.Get(with(testenv.HookConfigurations()[0], "metadata.name", "machinedeployments.machine-controller.kubermatic.io"))
				with(&object{Object: theirs.Object["webhooks"].([]any)[0].(map[string]any)}, "objectSelector", "{matchLabels: {never: set}}")
				testenv.Must(t, c.Client.Update(t.Context(), theirs))
			}
			editor := c.as(c.User(editsMachines))
			trusted := c.User(editsMachines, "{apiGroups: [cluster.k8s.io], resources: [machines], resourceNames: [a], verbs: [bypass]}")

			c.refuses(m, edit, "spec.providerConfig.value.cloudProviderSpec.serverType", bypass)
			c.refuses(m, strings.Replace(both, "true", "yes", 1), "immutable")
			editor.refuses(m, both, "lacks the verb bypass", "kubectl-machines-bypass")
			c.as(trusted).refuses(other, both, "lacks the verb bypass")
			testenv.Equal(t, "annotations after kubectl annotate", editor.Merge(m, annotate).GetAnnotations(), nil)
			c.refuses(m, edit, "immutable")

			_, err := c.as(trusted).try(m, both)
			testenv.Must(t, err)
			testenv.Equal(t, "annotations after a bypass", c.as(trusted).Merge(m, both).GetAnnotations(), nil)
			testenv.Contains(t, c.server.Fetch(c.server.Metrics+"/metrics"),
				"kubectl_machines_bypasses_total 1\n", `kubectl_machines_denials_total{hook="authority"} 2`, "controller_runtime_webhook_requests_total")
			c.Eventually("the bypass is in the audit log", func() bool {
				return strings.Contains(testenv.ReadFile(t, auditLog), `"authority.kubectl-machines.dev/bypass":"`+trusted+" changed spec.providerConfig")
			})
		})
	}
}

func TestWhileTheServerIsDown(t *testing.T) {
	c := newCluster(t)
	m := c.Create(with(mc.Machine("a"), "metadata.finalizers", "[machine-delete-finalizer, machine-node-delete-finalizer]"))
	stale := c.Create(with(mc.Machine("stale"), "metadata.annotations", `{`+bypass+`: "true"}`))
	testenv.Equal(t, "annotations after a creation", stale.GetAnnotations(), nil)
	c.Delete(m)
	c.refuses(m, "metadata: {finalizers: [machine-delete-finalizer]}\n"+edit, "immutable")
	c.server.Stop().Exits(0)

	c.refuses(m, both, "failed calling webhook")
	c.Merge(m, `{metadata: {labels: {a: b}}, status: {errorMessage: x}, spec: {providerID: "hcloud://1", taints: [], unknown: 1, versions: {controlPlane: ""}}}`)
	c.Merge(m, "metadata: {finalizers: null}")
	c.Create(mc.Machine("new"))
	c.Create(crd("down.example.com", "widgets", "Widget"))
	stale = c.Merge(stale, annotate)

	c.server = c.StartWebhook()
	c.server.Route()
	c.Eventually("a stored annotation is refused", func() bool {
		_, err := c.try(stale, both)
		return strings.Contains(fmt.Sprint(err), "stored")
	})
	c.Eventually("migrate gets past it", func() bool { return c.Apply("migrate", "stale").Status == 0 })
	testenv.Equal(t, "annotations", c.Get(stale).GetAnnotations(), nil)
}

func TestMigrateChecksTheVerbWhileItPlans(t *testing.T) {
	c := newCluster(t)
	a, b := c.Create(mc.Machine("a")), c.Create(mc.Machine("b"))
	user := c.User("{apiGroups: [cluster.k8s.io], resources: ['*'], verbs: [get, list, patch]}", "{apiGroups: [cluster.k8s.io], resources: [machines], resourceNames: [a], verbs: [bypass]}")
	c.Apply("migrate", "--as", user, "--dry-run=client").Exits(1).Has("Machine kube-system/a planned", "Machine kube-system/b failed Forbidden").Says("verb bypass")
	c.Apply("migrate", "--as", user).Exits(1).Has("Machine kube-system/a done")
	c.Untouched(b)
	testenv.Equal(t, "the location", field(c.Get(a), "spec.providerSpec.value.cloudProviderSpec.location"), "nbg1")
	c.Apply("migrate", "--as", c.DocumentedUser("migrate")).Exits(0)
}

// With the server down, the API server refuses an update exactly when the condition holds.
func TestTheConditionAgreesWithItsMirror(t *testing.T) {
	c := newCluster(t)
	c.server.Stop()
	conditionOf := func(i int) any {
		return c.Get(testenv.HookConfigurations()[i]).Object["webhooks"].([]any)[0].(map[string]any)["matchConditions"]
	}
	testenv.Equal(t, "the conditions of Intent and Authority", conditionOf(0), conditionOf(2))

	texts, objects := []string{"null", `""`, "x", "m"}, []string{"null", "{}", "{a: b}", "{a: b, c: null}", "{a: 1}", "{a: [1, 2]}", `""`, "[]", "false"}
	choices := map[string][]string{
		"providerSpec.value": objects, "providerSpec.valueFrom": objects, "providerConfig": objects, "configSource": objects,
		"metadata.labels": objects, "metadata.annotations": objects, "unknown": objects, "providerSpec.Value": objects,
		"versions.kubelet": texts, "versions.controlPlane": texts, "metadata.name": texts, "providerID": texts,
		"versions": {"null", "{}", "odd"}, "providerSpec": {"null", "{}"}, "metadata": {"null", "{creationTimestamp: null}"},
		"taints": {"null", "[]", "odd", "[{key: a}]", `[{key: a, value: ""}]`, "[{key: a, value: null, timeAdded: x}]", "[{key: a, effect: NoSchedule}]", "[{key: a}, {key: b}]"},
	}
	var paths []string
	for path := range choices {
		paths = append(paths, path)
	}
	set := func(t *rapid.T, m *object, path string) {
		if parent, _, nested := strings.Cut(path, "."); nested {
			if _, isObject := field(m, "spec."+parent).(map[string]any); !isObject {
				with(m, "spec."+parent, "{}")
			}
		}
		with(m, "spec."+path, rapid.SampledFrom(choices[path]).Draw(t, path))
	}
	anyPath, seen := rapid.SampledFrom(testenv.Sorted(paths)), map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		old := with(mc.Machine("m"), "spec", "{}")
		for _, path := range rapid.SliceOfN(anyPath, 4, 12).Draw(t, "paths") {
			set(t, old, path)
		}
		defer c.Delete(c.Create(old))
		for range 8 {
			updated := old.DeepCopy()
			if path := anyPath.Draw(t, "path"); rapid.IntRange(0, 3).Draw(t, "remove") == 3 {
				apiserver.Without(updated, "spec."+path)
			} else {
				set(t, updated, path)
			}
			changes := machine.SpecChanges("m", old.Object["spec"].(map[string]any), updated.Object["spec"].(map[string]any))
			err := c.Client.Update(t.Context(), updated, client.DryRunAll)
			called := strings.Contains(fmt.Sprint(err), "failed calling webhook")
			if seen[called]++; called != (len(changes) > 0) || (err != nil && !called) {
				t.Fatalf("from %v to %v: Go finds %v, and the server says %v", old.Object["spec"], updated.Object["spec"], changes, err)
			}
		}
	})
	testenv.Equal(t, "kinds of verdict seen", len(seen), 2)
}
