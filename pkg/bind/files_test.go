package bind_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func TestBadSchemas(t *testing.T) {
	c := newCluster(t)
	inGroup := func(group string) *object { return (&cluster{group: group}).crd("widgets") }
	for cause, crd := range map[string]*object{
		`the nearest known key is "scope"`: with(c.crd("widgets"), "spec.scop", "Cluster"),
		"is not named PLURAL.GROUP":        with(c.crd("widgets"), "metadata.name", "other"),
		"has no dot":                       inGroup("apps"),
		"api-approved.kubernetes.io":       inGroup("parts.k8s.io"),
		"the plugin itself relies on":      inGroup("apis.kcp.io"),
		"etcd stores at most":              versions(c.crd("widgets"), "size: {type: integer, description: "+strings.Repeat("x", 1_700_000)+"}", "v1"),
		"100%s":                            versions(c.crd("widgets"), "size: {type: '100%s'}", "v1"),
		"metadata.labels":                  with(c.crd("widgets"), "metadata.labels", "{team: 'not a value'}"),
		"caBundle":                         convertedAt(c.crd("widgets"), "{url: 'https://127.0.0.1:1', caBundle: eA==}"),
		"ClientConfig":                     with(c.crd("widgets"), "spec.conversion", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1]}}"),
	} {
		c.Proxy.Reset()
		output := c.Run("bind", "publish", "bad", "--yes", "-f", c.file(crd, c.crd("apples"))).Exits(1)
		testenv.Contains(t, output.Stdout+output.Stderr, cause)
		testenv.Equal(t, "writes", c.Proxy.Writes(), nil)
	}
}

func TestAnUnquotedNameThatYAMLTakesForTrue(t *testing.T) {
	c := newCluster(t)
	write := func(y string) string {
		return testenv.WriteFile(t, "points.yaml", fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: points.%[1]s}
spec: {group: %[1]s, scope: Cluster, names: {plural: points, kind: Point}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
    required: [x, %[2]s],
    properties: {x: {type: integer}, %[2]s: {type: integer}, required: {type: boolean, default: true}}}}}}}]}`, c.group, y))
	}
	for _, name := range args("y on No 010") {
		c.refused(args("publish points -f", write(name)), "points.yaml:6", "in quotes")
	}
	c.kubectl("create", "--dry-run=server", "-f", write("y")).Exits(1)
	c.bind("publish", "points", "-f", write(`"y"`)).Exits(0)
	c.bind("apiexport", "points").Exits(0)
	c.add(apiserver.Parse(`{apiVersion: %s/v1, kind: Point, metadata: {name: a}, spec: {x: 1, "y": 2}}`, c.group))
}

func TestWhatIsNoCRDIsNamed(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"), service("default", "hook", "{}"), binding("parts")).Says("not a CRD: Service hook, APIBinding parts")
}

func TestABuiltInGroupIsRefused(t *testing.T) {
	c := newCluster(t)
	c.group = "networking.k8s.io"
	c.publish("parts", with(c.crd("widgets"), "metadata.annotations", "{api-approved.kubernetes.io: unapproved}"))
	testenv.Contains(t, c.bind("apiexport", "parts").Exits(1).Stdout, "already answers for")
	c.holders(map[string]string{"widgets": "no CRD"})
}

func TestOneBadObjectStopsOnlyWhatNeedsIt(t *testing.T) {
	c := newCluster(t)
	widgets, gadgets := with(schemaOf(c.crd("widgets")), "spec.nameValidation", "PathSegmentName"), with(schemaOf(c.crd("gadgets")), "spec.colour", "red")
	c.apply(widgets, gadgets, export("good", widgets), export("bad", gadgets), binding("good"), binding("bad"), c.crd("apples")).Exits(1).
		Has("APIBinding good done", "APIResourceSchema "+gadgets.GetName()+" failed InvalidFile", "CustomResourceDefinition "+c.name("apples")+" failed UnknownKind").
		Says("PathSegmentName")
	c.holders(map[string]string{"widgets": "good", "gadgets": "no CRD"})
	c.refused(args("apply -f", c.file(schemaOf(versions(c.crd("widgets"), larger, "v1")))), "SchemaImmutable")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	c := newCluster(t)
	widgets := schemaOf(c.crd("widgets"))
	clean := testenv.ReadFile(t, c.file(widgets, export("parts", widgets), binding("parts")))
	c.Stdin = clean
	c.bind("apply", "-f", "-").Exits(0)
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"# Parts\n---\n" + clean + "---\n# The end\n",
		strings.NewReplacer(`"apiVersion"`, `"apiversion"`, "APIBinding", "apibinding", `"spec"`+`:{"ref`, `"Spec":{"ref`).Replace(clean),
		clean + clean,
		testenv.ReadFile(t, c.file(c.Get(widgets), c.Get(export("parts")), c.Get(binding("parts")))),
	} {
		c.Stdin = text
		c.Settled("bind", "apply", "-f", "-")
	}
}

func TestUpstreamObjects(t *testing.T) {
	files := func(names ...string) []string {
		command := []string{"apply"}
		for _, name := range names {
			command = append(command, "-f", testenv.Data(t, "bind", "objects", name+".yaml"))
		}
		return command
	}
	cowboys := files("cowboys-schema", "cowboys-export-v1alpha2")
	c := newCluster(t)
	c.withProvider(t).bind(cowboys...).Exits(0)
	c.bind(files("cowboys-schema-two-versions")...).Exits(0) // The same name, with other content.
	c.bind(append(files("cowboys-binding-v1alpha2"), "--provider-context=provider")...).Exits(0)
	c.hasConditions("cowboys", "Bound")

	c.bind(files("widgets-schema", "widgets-export-v1alpha1", "widgets-binding-v1alpha1")...).Exits(1).
		Has("APIExport data.my.domain done", "APIBinding data.my.domain failed APIExportNotFound")
	c.bind("apiexport", "data.my.domain", "--name=widgets", "--accept-permission-claim=secrets.core").Exits(0)

	c.bind(files("tlsroutes-schema")...).Exits(0)
	c.apply(export("tls", apiserver.Parse("metadata: {name: latest.tlsroutes.gateway.networking.k8s.io}")), binding("tls")).Exits(0)
	c.refused(files("virtual-storage-export-v1alpha2"), "virtual storage")
	c.bind(files("kube-bind-export-v1alpha2")...).Exits(1).Has("APIExport kube-bind.io failed SchemaNotFound")
}

func TestThirdPartyCRDs(t *testing.T) {
	path := func(name string) string { return testenv.Data(t, "bind", "third-party-crds", name+".yaml") }
	c := newCluster(t)
	c.Ensure(apiserver.Parse("{apiVersion: v1, kind: Namespace, metadata: {name: tekton-pipelines}}"))
	c.Ensure(service("tekton-pipelines", "tekton-pipelines-webhook", "{ports: [{port: 443}]}"))
	for _, name := range args("prometheus-thanosrulers gateway-referencegrants tekton-resolutionrequests") {
		c.bind("publish", name, "-f", path(name)).Exits(0)
		c.bind("apiexport", name).Exits(0)
		crds, err := apiserver.ParseFile(path(name))
		testenv.Must(t, err)
		c.Settled("bind", "publish", name, "--crd", crds[0].GetName())
		if got, want := field(c.Get(crds[0]), "spec.versions"), field(crds[0], "spec.versions"); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("the versions of %s differ from the file's", name)
		}
	}
	c.Settled("bind", "sync")
}
