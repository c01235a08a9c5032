package bind_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

type object = apiserver.Object

var with, field = apiserver.With, apiserver.Field

// cluster has no schemas, exports or bindings, and an API group that no other test uses.
type cluster struct {
	*testenv.Env
	group string
}

func newCluster(t *testing.T) *cluster { return clean(suite.New(t)) }

func clean(e *testenv.Env) *cluster {
	for kind, version := range map[string]string{kcp.BindingKind: kcp.V1alpha2, kcp.ExportKind: kcp.V1alpha2, kcp.SchemaKind: kcp.V1alpha1} {
		testenv.Must(e.T, e.Purge(e.T.Context(), schema.FromAPIVersionAndKind(version, kind)))
	}
	return &cluster{Env: e, group: "g" + rand.String(8) + ".example.com"}
}

// withProvider returns a second cluster, which c's kubeconfig knows as the context "provider".
func (c *cluster) withProvider(t *testing.T) *cluster {
	provider := clean(suite.Named(t, "provider"))
	provider.group = c.group
	c.Vars["KUBECONFIG"] += ":" + provider.Vars["KUBECONFIG"]
	return provider
}

func (c *cluster) name(plural string) string { return plural + "." + c.group }

// crd returns a CRD whose objects have spec.size and spec.colour.
func (c *cluster) crd(plural string) *object {
	kind := strings.ToUpper(plural[:1]) + strings.TrimSuffix(plural[1:], "s")
	return versions(apiserver.Parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s},
  spec: {group: %s, scope: Cluster, names: {plural: %s, kind: %s}}}`, c.name(plural), c.group, plural, kind), usual, "v1")
}

const (
	usual  = "size: {type: integer}, colour: {type: string}"
	larger = usual + ", shape: {type: string}"
)

// versions gives a CRD these versions, the last of which is stored, with the same fields in spec.
func versions(crd *object, fields string, names ...string) *object {
	var all []string
	for i, name := range names {
		all = append(all, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
			name, i == len(names)-1, fields))
	}
	return with(crd, "spec.versions", "["+strings.Join(all, ",")+"]")
}

// schemaOf writes a CRD as the APIResourceSchema today.PLURAL.GROUP.
func schemaOf(crd *object) *object {
	s := apiserver.Parse(`{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: today.%s}}`, crd.GetName())
	s.Object["spec"] = crd.DeepCopy().Object["spec"]
	for _, version := range field(s, "spec.versions").([]any) {
		version := version.(map[string]any)
		version["schema"] = version["schema"].(map[string]any)["openAPIV3Schema"]
	}
	kind := field(s, "spec.names.kind").(string)
	return with(with(s, "spec.names.singular", strings.ToLower(kind)), "spec.names.listKind", kind+"List")
}

func export(name string, schemas ...*object) *object {
	var resources []kcp.Resource
	for _, s := range schemas {
		resources = append(resources, kcp.ResourceOf(s.GetName()))
	}
	spec, _ := json.Marshal(kcp.ExportSpec{Resources: resources})
	return apiserver.Parse(`{apiVersion: apis.kcp.io/v1alpha2, kind: APIExport, metadata: {name: %s}, spec: %s}`, name, spec)
}

func binding(name string) *object {
	return apiserver.Parse(`{apiVersion: apis.kcp.io/v1alpha2, kind: APIBinding, metadata: {name: %[1]s}, spec: {reference: {export: {name: %[1]s}}}}`, name)
}

func (c *cluster) file(objects ...*object) string {
	var text strings.Builder
	for _, o := range objects {
		encoded, _ := json.Marshal(o.Object)
		fmt.Fprintf(&text, "---\n%s\n", encoded)
	}
	return testenv.WriteFile(c.T, "objects.yaml", text.String())
}

func (c *cluster) bind(args ...string) testenv.Output {
	return c.Apply(append([]string{"bind"}, args...)...)
}

func (c *cluster) apply(objects ...*object) testenv.Output {
	return c.bind("apply", "-f", c.file(objects...))
}

func (c *cluster) publish(name string, crds ...*object) testenv.Output {
	c.T.Helper()
	return c.bind("publish", name, "-f", c.file(crds...)).Exits(0)
}

// bound publishes and binds.
func (c *cluster) bound(name string, crds ...*object) {
	c.T.Helper()
	c.publish(name, crds...)
	c.bind("apiexport", name).Exits(0)
}

func (c *cluster) install(crd *object) *object {
	c.T.Helper()
	_, err := c.InstallCRD(c.T.Context(), crd)
	testenv.Must(c.T, err)
	return c.Get(crd)
}

func (c *cluster) widget(version, name string) *object {
	return apiserver.Parse(`{apiVersion: %s/%s, kind: Widget, metadata: {name: %s}, spec: {size: 3, colour: red}}`, c.group, version, name)
}

// add creates an object as soon as the test's own client has found its kind.
func (c *cluster) add(o *object) *object {
	c.T.Helper()
	c.Eventually(o.GetName()+" is created", func() bool { return c.Client.Create(c.T.Context(), o) == nil })
	return o
}

func (c *cluster) status(name string) kcp.BindingStatus {
	c.T.Helper()
	return testenv.As[kcp.Binding](c.T, c.Get(binding(name))).Status
}

// hasConditions fails the test unless exactly these conditions are false, each written "Type Reason Severity".
func (c *cluster) hasConditions(name, phase string, failing ...string) {
	c.T.Helper()
	status, got := c.status(name), []string{}
	for _, condition := range status.Conditions {
		if !condition.Holds() {
			got = append(got, fmt.Sprint(condition.Type, " ", condition.Reason, " ", condition.Severity))
		} else if condition.Reason+condition.Severity+condition.Message != "" {
			c.T.Errorf("a true condition has a cause: %+v", condition)
		}
	}
	testenv.Equal(c.T, "the phase of "+name, status.Phase, phase)
	testenv.Equal(c.T, "the false conditions of "+name, testenv.Sorted(got), testenv.Sorted(failing))
}

// neverBound lists the conditions of a binding that has failed from the start.
func neverBound(cause string, more ...string) []string {
	return append(more, "Ready "+cause, "InitialBindingCompleted "+cause, "BindingUpToDate "+cause)
}

func (c *cluster) holder(plural string) string {
	if crd := c.Find(c.crd(plural)); crd != nil {
		return crd.GetAnnotations()["kubectl-machines.dev/binding"]
	}
	return "no CRD"
}

func (c *cluster) holders(want map[string]string) {
	c.T.Helper()
	for plural, holder := range want {
		testenv.Equal(c.T, "the holder of "+plural, c.holder(plural), holder)
	}
}

// refused fails the test unless the command exits 1, names the cause, and writes nothing.
func (c *cluster) refused(args []string, parts ...string) {
	c.T.Helper()
	c.Proxy.Reset()
	output := c.bind(args...).Exits(1)
	testenv.Contains(c.T, output.Stdout+output.Stderr, parts...)
	testenv.Equal(c.T, "writes", c.Proxy.Writes(), nil)
}

// behind is refused for a binding that is bound. It may write the status, which then has to say why.
func (c *cluster) behind(name, reason string, args []string, parts ...string) testenv.Output {
	c.T.Helper()
	c.Proxy.Reset()
	output := c.bind(args...).Exits(1)
	testenv.Contains(c.T, output.Stderr, parts...)
	for _, write := range c.Proxy.Writes() {
		testenv.Contains(c.T, write.String(), "/apibindings/"+name+"/status")
	}
	testenv.Equal(c.T, "the reason of BindingUpToDate", c.status(name).Conditions.Get(kcp.BindingUpToDate).Reason, reason)
	return output
}

// problem returns what `bind list` has against the only binding.
func (c *cluster) problem(args ...string) string {
	c.T.Helper()
	row := strings.Fields(c.Run(append([]string{"bind", "list", "--no-headers"}, args...)...).Exits(0).Stdout)
	return row[len(row)-1]
}

func (c *cluster) kubectl(args ...string) testenv.Output {
	c.T.Helper()
	command := exec.CommandContext(c.T.Context(), filepath.Join(c.Assets, "kubectl"), args...)
	command.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.T.TempDir()}
	return c.Start(command)()
}

// objectLists returns the lists of the cluster's group that the plugin has asked for.
func (c *cluster) objectLists() []faultproxy.Request { return c.Proxy.Requests(c.listsObjects) }

func (c *cluster) listsObjects(r faultproxy.Request) bool {
	return strings.HasPrefix(r.Path, "/apis/"+c.group+"/") && r.Query.Has("limit")
}

// content returns an object without what the server changes on every write.
func content(o *object) map[string]any {
	o = o.DeepCopy()
	for _, name := range args("managedFields resourceVersion generation uid creationTimestamp annotations") {
		apiserver.Without(o, "metadata."+name)
	}
	return o.Object
}

func args(line string, more ...string) []string { return append(strings.Fields(line), more...) }
