package bind_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func grpcRoute(name, rules string) *object {
	return apiserver.Parse(`{apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, metadata: {namespace: default, name: %s},
  spec: {parentRefs: [{name: gateway}], rules: %s}}`, name, rules)
}

// gateway moves a cluster between releases of Gateway API's GRPCRoute.
type gateway struct {
	*cluster
	release string
}

func (g *gateway) path(release string) string {
	return testenv.Data(g.T, "bind", "releases", "gateway-grpcroutes-"+release+".yaml")
}

// moveTo expects the verdict, and that exactly its flag is needed. It returns the backup, if one is made.
func (g *gateway) moveTo(release string, verdict bind.Verdict, hurt ...string) (backup string) {
	g.T.Helper()
	before := g.All(schema.FromAPIVersionAndKind(g.group+"/v1", "GRPCRoute"))
	g.bind("publish", "gateway", "-f", g.path(release)).Exits(0)
	difference := g.differences()[0]
	testenv.Equal(g.T, "the verdict from "+g.release+" to "+release, difference.Verdict, verdict)
	testenv.Equal(g.T, "the number of hurt objects", len(difference.Affected), len(hurt))
	g.diffIsShort(release)

	backup = filepath.Join(g.T.TempDir(), "backup.yaml")
	if tooLittle := map[bind.Verdict]string{bind.Stricter: "sync", bind.Breaking: "sync --allow-stricter"}[verdict]; tooLittle != "" {
		g.behind("gateway", "ExportChanged", args(tooLittle), append(hurt, "needs "+verdict.Flag())...)
	}
	g.Proxy.Reset()
	g.bind(args("sync "+verdict.Flag(), "--backup", backup)...).Exits(0).Says(hurt...)
	testenv.Equal(g.T, "whether objects were listed", len(g.objectLists()) > 0, verdict != bind.Safe)
	if verdict != bind.Breaking {
		for _, route := range before {
			g.Untouched(&route)
		}
	}
	g.release = release
	testenv.Equal(g.T, "the bundle's version", g.Get(g.crd("grpcroutes")).GetAnnotations()[g.group+"/bundle-version"], release)
	return backup
}

func (g *gateway) diffIsShort(release string) {
	g.T.Helper()
	plain, _ := exec.CommandContext(g.T.Context(), "diff", "-u", g.path(g.release), g.path(release)).Output()
	ours := g.Run("bind", "diff").Exits(1).Stdout
	got, want := strings.Count(ours, "\n"), strings.Count(string(plain), "\n")
	g.T.Logf("%s to %s: %d lines, and diff -u has %d", g.release, release, got, want)
	if got > want*5/4+15 || !strings.HasPrefix(ours, g.name("grpcroutes")+": ") {
		g.T.Errorf("the diff has no summary, or %d lines where diff -u has %d", got, want)
	}
}

func TestRealReleases(t *testing.T) {
	g := &gateway{cluster: newCluster(t), release: "v1.1.0"}
	g.group = "gateway.networking.k8s.io"
	g.bind("publish", "gateway", "-f", g.path(g.release)).Exits(0)
	g.bind("apiexport", "gateway").Exits(0)
	g.add(grpcRoute("plain", "[{matches: [{method: {service: a.B}}], backendRefs: [{name: a, port: 80}]}]"))

	g.moveTo("v1.2.1", bind.Stricter) // A rule limits the matches in all.
	g.moveTo("v1.3.0", bind.Safe)     // A rule is about two new fields.
	mirrored := g.add(grpcRoute("mirrored", "[{filters: [{type: RequestMirror, requestMirror: {percent: 5, backendRef: {name: b, port: 80}}}]}]"))

	empty := g.add(apiserver.Without(grpcRoute("empty", "[]"), "spec"))
	g.bind("publish", "gateway", "-f", g.path("v1.4.1")).Exits(0)
	g.behind("gateway", "ExportChanged", args("sync --allow-stricter"), "GRPCRoute default/empty: .spec becomes invalid")
	g.Delete(empty)
	g.moveTo("v1.4.1", bind.Stricter) // The spec becomes required.
	g.moveTo("v1.6.1", bind.Safe)
	named := g.add(grpcRoute("named", "[{name: first}]"))
	wide := g.add(grpcRoute("wide", fmt.Sprintf("[{matches: [%s]}]", strings.Repeat("{},", 9))))

	g.moveTo("v1.4.1", bind.Safe)
	withNames := g.moveTo("v1.3.0", bind.Breaking, "GRPCRoute default/named: loses .spec.rules[0].name")
	g.Merge(named, "metadata: {annotations: {written: again}}")
	g.moveTo("v1.2.1", bind.Breaking,
		"GRPCRoute default/mirrored: loses .spec.rules[0].filters[0].requestMirror.percent",
		"GRPCRoute default/wide: .spec.rules[0].matches becomes invalid")
	g.Merge(mirrored, "metadata: {annotations: {written: again}}")
	g.moveTo("v1.1.0", bind.Safe)

	g.moveTo("v1.6.1", bind.Stricter)
	testenv.Lacks(t, fmt.Sprint(field(g.Get(named), "spec"), field(g.Get(mirrored), "spec")), "first", "percent")
	g.restore(withNames)
	g.hasContent(named, mirrored, wide)
}

// load stores the objects of a file, with their status. uids maps those of the file to the cluster's, and grows.
func (c *cluster) load(name string, uids map[string]string) {
	c.T.Helper()
	objects, err := apiserver.ParseFile(filepath.Join(apiserver.Root(), "pkg", "bind", "testdata", name))
	testenv.Must(c.T, err)
	for _, written := range objects {
		text, _ := written.MarshalJSON()
		for old, uid := range uids {
			text = []byte(strings.ReplaceAll(string(text), old, uid))
		}
		o := apiserver.Without(apiserver.Parse("%s", text), "metadata.uid")
		status := o.Object["status"]
		uids[string(written.GetUID())] = string(c.add(o).GetUID())
		if status != nil {
			o.Object["status"] = status
			testenv.Must(c.T, c.Client.Status().Update(c.T.Context(), o))
		}
	}
}

func TestTheFirstReleasesBindingsNeedNoSync(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	uids := map[string]string{}
	for placeholder, each := range map[string]*cluster{"CONSUMER-CLUSTER": c, "PROVIDER-CLUSTER": provider} {
		each.publish("installs-our-crds", c.crd("apples"))
		each.bind("unpublish", "installs-our-crds").Exits(0)
		uids[placeholder] = string(each.Get(apiserver.Parse("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}")).GetUID())
	}
	c.group = "first.example.com"
	provider.load("first-release-provider.yaml", uids)
	c.load("first-release-consumer.yaml", uids)
	c.install(c.crd("gadgets"))
	c.install(c.crd("widgets"))

	testenv.Contains(t, c.Run("status").Stdout, "2 of 2 up to date")
	c.Run("bind", "diff").Exits(0)
	c.Settled("bind", "sync")
	c.Settled("bind", "publish", "first-local", "-f", c.file(c.crd("gadgets")))

	c.Merge(c.crd("gadgets"), "spec: {names: {categories: [all]}}")
	testenv.Contains(t, c.Run("bind", "list").Stdout, "CRDEdited")

	provider.publish("first-remote", with(c.crd("widgets"), "metadata.labels", "{team: db}"))
	c.bind("sync").Exits(0)
	testenv.Equal(t, "the label", c.Get(c.crd("widgets")).GetLabels()["team"], "db")
	testenv.Equal(t, "schemas in the provider and the consumer", []int{len(provider.All(schemaKind)), len(c.All(schemaKind))}, []int{1, 2})
}
