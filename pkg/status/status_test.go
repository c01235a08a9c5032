package status_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/status"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func TestStatus(t *testing.T) {
	e := suite.New(t)
	is := func(exit int, want string, args ...string) status.Status {
		t.Helper()
		var document struct{ Status status.Status }
		testenv.Must(t, json.Unmarshal([]byte(e.Run(append(args, "status", "-o", "json")...).Exits(exit).Stdout), &document))
		var states []string
		for _, part := range document.Status.Parts {
			states = append(states, string(part.State))
		}
		testenv.Equal(t, "nodes, machines, migrations, bindings, addons, webhook", strings.Join(states, " "), want)
		return document.Status
	}
	is(0, "Absent Absent Absent Absent Absent Absent")
	e.Run("list").Exits(0).Says("does not have machine-controller's API")

	crds, err := mc.CRDs()
	testenv.Must(t, err)
	for _, crd := range crds {
		_, err := e.InstallCRD(t.Context(), crd)
		testenv.Must(t, err)
	}
	e.Create(testenv.Node("a", "192.0.2.1"))
	old := e.Create(apiserver.With(mc.Machine("a"), "status.nodeRef.name", "a"))
	crd := apiserver.Parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	text, _ := crd.MarshalJSON()
	e.Apply("bind", "publish", "widgets", "-f", testenv.WriteFile(t, "crd.json", string(text))).Exits(0)
	e.Apply("bind", "apiexport", "widgets").Exits(0)
	is(0, "Healthy Healthy Pending Healthy Absent Absent", "--as="+e.DocumentedUser("status"))
	is(0, "Healthy Unknown Unknown Unknown Unknown Unknown", "--as="+e.User(`{apiGroups: [""], resources: [nodes], verbs: [list]}`))
	for args, want := range map[string]string{"node remove ": "a\n", "bind sync w": "widgets\n", "bind apiexport ": "widgets\n", "addons install fl": "flannel\n", "status --context ": "test\n"} {
		testenv.Contains(t, e.Run(append([]string{"__complete"}, strings.Split(args, " ")...)...).Exits(0).Stdout, want)
	}

	e.Create(apiserver.With(testenv.Node("b", "192.0.2.2"), "status.conditions", `[{type: Ready, status: Unknown, message: "gone\u001b[2J"}]`))
	e.Merge(old, fmt.Sprintf("metadata: {annotations: {kubectl-machines.dev/legacy-uid: x, machine-controller.kubermatic.io/initializers: %s}}\nstatus: {errorMessage: no such type}", "kubectl-machines"))
	e.Delete(crd)
	e.Eventually("the CRD is gone", func() bool { return e.Find(crd) == nil })
	e.Proxy.Reset()
	testenv.Equal(t, "problems", len(is(1, "Unhealthy Unhealthy Unhealthy Unhealthy Absent Absent").Problems), 4)
	testenv.Contains(t, e.Run("status").Exits(1).Stdout, "1 of 2 ready; v1.34.3", `Node b: gone\x1b[2J`, "next: run `kubectl machines bind sync widgets`", "next: run `kubectl machines migrate`")
	testenv.Equal(t, "writes", e.Proxy.Writes(), nil)
}
