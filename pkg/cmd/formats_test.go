package cmd_test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

// What differs from run to run: UIDs, identities, times and revisions.
var volatile = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{64}|"?\d{4}-\d\d-\d\dT[\d:]+Z"?|resourceVersion: "\d+"`)

// marks lists our labels and annotations on the objects.
func marks(e *testenv.Env, objects ...*apiserver.Object) string {
	var text strings.Builder
	for _, object := range objects {
		live := e.Get(object)
		fmt.Fprintln(&text, live.GetKind(), live.GetName())
		for i, entries := range []map[string]string{live.GetLabels(), live.GetAnnotations()} {
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				if strings.HasPrefix(key, "kubectl-machines.dev/") {
					fmt.Fprintf(&text, "  %s %s=%s\n", []string{"label", "annotation"}[i], key, entries[key])
				}
			}
		}
	}
	return text.String()
}

// Later releases have to read what this one writes. If this test fails, keep the old form readable, and add a test of that.
func TestMarksAndBackupsKeepTheirFormat(t *testing.T) {
	e, provider := suite.New(t), suite.Named(t, "provider")
	crds, err := mc.CRDs()
	testenv.Must(t, err)
	for _, crd := range crds {
		_, err := e.InstallCRD(t.Context(), crd)
		testenv.Must(t, err)
	}
	deployment := e.Create(mc.Deployment("pool"))
	e.Create(mc.Set(deployment, "1"))
	e.Proxy.Fail(faultproxy.On(http.MethodPatch, "/machinesets/pool-1"), http.StatusInternalServerError)
	e.Apply("migrate", "--backup", "backup.yaml").Exits(1)

	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	provider.Apply("bind", "publish", "widgets", "-f", testenv.WriteFile(t, "crd.yaml", crd)).Exits(0)
	_, err = e.InstallCRD(t.Context(), apiserver.Parse(crd))
	testenv.Must(t, err)
	e.Apply("bind", "apiexport", "provider:widgets", "--adopt", "--provider-kubeconfig", provider.Vars["KUBECONFIG"]).Exits(0)
	schema := e.All(apiserver.Parse("{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema}").GroupVersionKind())[0]
	mirror := apiserver.Parse("{apiVersion: apis.kcp.io/v1alpha2, kind: APIExport, metadata: {name: widgets.from.provider}}")

	e.PretendKubeadm("10.244.0.0/16")
	e.Create(apiserver.With(testenv.Node("cp", "192.0.2.1"), "metadata.labels", `{node-role.kubernetes.io/control-plane: ""}`))
	node := e.Create(testenv.Node("w", "192.0.2.2"))
	e.Proxy.Fail(faultproxy.On(http.MethodDelete, "/nodes/w"), http.StatusForbidden)
	e.Apply("node", "remove", "w", "--unreachable").Exits(1)

	for name, text := range map[string]string{"marks.txt": marks(e, deployment, apiserver.Parse(crd), mirror, &schema, node), "backup.yaml": testenv.ReadFile(t, e.Home+"/backup.yaml")} {
		testenv.Equal(t, name, volatile.ReplaceAllString(text, "*"), testenv.ReadFile(t, apiserver.Root()+"/pkg/cmd/testdata/"+name))
	}
}
