package bind_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

func identitySecret(name string) *object {
	return apiserver.Parse(`{apiVersion: v1, kind: Secret, metadata: {namespace: kcp-system, name: %s}}`, name)
}

func TestPublishAndBind(t *testing.T) {
	c := newCluster(t)
	file := c.file(c.crd("widgets"), c.crd("gadgets"))
	for _, mode := range []string{"client", "server"} {
		c.bind("publish", "parts", "-f", file, "--dry-run="+mode).Exits(0).Has("APIExport parts planned")
	}
	testenv.Equal(t, "a dry run's writes", c.Proxy.Writes(), nil)
	c.bind("publish", "parts", "-f", file).Exits(0).Has("APIExport parts done")
	c.Settled("bind", "publish", "parts", "-f", file)
	c.Settled("bind", "apiexport", "parts", "--dry-run=server")
	c.bind("apiexport", "parts").Exits(0).Has("APIBinding parts done", "CustomResourceDefinition "+c.name("widgets")+" done")

	c.Create(c.widget("v1", "a")) // With no wait.
	c.hasConditions("parts", "Bound")
	key, _ := base64.StdEncoding.DecodeString(field(c.Get(identitySecret("parts")), "data.key").(string))
	bound := c.status("parts").BoundResources
	stored := c.Get(apiserver.Parse(`{apiVersion: apis.kcp.io/v1alpha1, kind: APIResourceSchema, metadata: {name: %s}}`, bound[1].Schema.Name))
	testenv.Equal(t, "the bound resource", bound[1], kcp.BoundResource{
		Group: c.group, Resource: "widgets", StorageVersions: []string{"v1"},
		Schema: kcp.BoundSchema{Name: stored.GetName(), UID: stored.GetUID(), IdentityHash: fmt.Sprintf("%x", sha256.Sum256(key))},
	})
	crd := c.Get(c.crd("widgets"))
	testenv.Equal(t, "owners", crd.GetOwnerReferences(), nil)
	testenv.Equal(t, "finalizers", c.Get(binding("parts")).GetFinalizers(), nil)
	testenv.Lacks(t, fmt.Sprint(crd.GetAnnotations()), "last-applied")

	c.Settled("bind", "apiexport", "parts")
	c.Settled("bind", "sync")
	c.Run("bind", "diff").Exits(0)
	testenv.Equal(t, "the list", strings.Fields(c.Run("bind", "list", "--no-headers").Exits(0).Stdout), args("parts parts Bound True 2 <none>"))
}

func TestAnEmptyExportBinds(t *testing.T) {
	c := newCluster(t)
	c.apply(binding("empty"), export("empty")).Exits(0)
	c.hasConditions("empty", "Bound")
}

func TestPublishFromTheClusterAndAdopt(t *testing.T) {
	c := newCluster(t)
	c.install(c.crd("widgets"))
	a := c.add(c.widget("v1", "a"))
	c.bind("publish", "parts", "--crd", c.name("widgets")).Exits(0)
	c.Settled("bind", "publish", "parts", "-f", c.file(c.crd("widgets")))

	testenv.Contains(t, c.bind("apiexport", "parts").Exits(1).Has("APIBinding parts failed NamingConflicts").Stdout, "--adopt")
	c.holders(map[string]string{"widgets": ""})
	c.bind("apiexport", "parts", "--adopt").Exits(0)
	c.holders(map[string]string{"widgets": "parts"})
	c.Untouched(a)
	c.Settled("bind", "sync")
}

func TestTwoVersionsWithNoConversionBlock(t *testing.T) {
	c := newCluster(t)
	c.bound("parts", versions(c.crd("widgets"), usual, "v1alpha1", "v1"))
	c.add(c.widget("v1alpha1", "a"))
	testenv.Equal(t, "the colour", field(c.Get(c.widget("v1", "a")), "spec.colour"), "red")
}

func TestFaultsOfTheExport(t *testing.T) {
	c := newCluster(t)
	widgets, gadgets := schemaOf(c.crd("widgets")), schemaOf(c.crd("gadgets"))
	inExport := func(cause string) []string { return neverBound(cause, "APIExportValid "+cause) }

	c.apply(binding("parts")).Exits(1).Has("APIBinding parts failed APIExportNotFound")
	c.hasConditions("parts", "Binding", inExport("APIExportNotFound Error")...)
	c.refused(args("sync"), "APIExportNotFound")
	c.refused(args("apiexport misspelt"), "there is no APIExport misspelt")

	c.Create(export("parts", widgets, gadgets))
	c.bind("sync").Exits(1)
	c.hasConditions("parts", "Binding", inExport("MissingIdentityHash Warning")...)

	output := c.apply(widgets, export("parts", widgets, gadgets), binding("parts")).Exits(1).Has("APIExport parts failed SchemaNotFound")
	testenv.Contains(t, output.Stdout, gadgets.GetName())
	c.hasConditions("parts", "Binding", inExport("InternalError Error")...)
	testenv.Contains(t, c.status("parts").Conditions.Get(kcp.APIExportValid).Message, gadgets.GetName())
	c.holders(map[string]string{"widgets": "no CRD"})

	c.apply(gadgets).Exits(0)
	c.bind("sync").Exits(0)
	c.hasConditions("parts", "Bound")

	// Ready mirrors the first binding alone.
	c.Delete(export("parts"))
	c.bind("sync").Exits(1)
	c.hasConditions("parts", "Bound", "APIExportValid APIExportNotFound Error", "BindingUpToDate APIExportNotFound Error")
	c.holders(map[string]string{"widgets": "parts"})
}

func TestFaultsOfTheServer(t *testing.T) {
	for status, cause := range map[int]string{http.StatusUnprocessableEntity: "APIResourceSchemaInvalid Error", http.StatusInternalServerError: "InternalError Error"} {
		c := newCluster(t)
		c.publish("parts", c.crd("widgets"), c.crd("gadgets"))
		c.Proxy.Fail(func(r faultproxy.Request) bool { return r.IsWrite() && strings.Contains(r.Body, `"kind":"Widget"`) }, status)
		c.bind("apiexport", "parts").Exits(1)
		c.hasConditions("parts", "Binding", neverBound(cause)...)
		c.holders(map[string]string{"widgets": "no CRD", "gadgets": "no CRD"})
		c.Proxy.Reset()
		c.bind("sync").Exits(0)
		c.hasConditions("parts", "Bound")
	}
}

func TestAFailedReadIsNoConflict(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"))
	c.Proxy.Fail(faultproxy.On("GET", "/customresourcedefinitions"), http.StatusInternalServerError)
	c.bind("apiexport", "parts").Exits(1)
	c.hasConditions("parts", "Binding", neverBound("InternalError Error", "APIExportValid InternalError Error")...)
	c.holders(map[string]string{"widgets": "no CRD"})
}

func TestADanglingBindingBlocksNoOther(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"))
	c.apply(binding("dangling"), binding("parts")).Exits(1).Has("APIBinding parts done", "APIBinding dangling failed APIExportNotFound")
}

func TestTheIdentityIsVerified(t *testing.T) {
	c := newCluster(t)
	c.publish("signed", c.crd("widgets"))
	secret := c.Get(identitySecret("signed"))
	c.Merge(secret, "data: {key: b3RoZXI=}")
	c.bind("publish", "signed", "-f", c.file(c.crd("widgets"))).Exits(1).Has("APIExport signed failed IdentityVerificationFailed")
	testenv.Contains(t, fmt.Sprint(field(c.Get(export("signed")), "status.conditions")), "IdentityVerificationFailed")
	c.Merge(secret, fmt.Sprintf("data: {key: %s}", field(secret, "data.key")))
	c.publish("signed", c.crd("widgets"))
	testenv.Lacks(t, fmt.Sprint(field(c.Get(export("signed")), "status.conditions")), "False")
}

func TestClaims(t *testing.T) {
	c := newCluster(t)
	var claims, decisions []string
	for _, resource := range args("namespaces secrets configmaps") {
		claims = append(claims, `{group: "", all: true, resource: `+resource+`}`)
		decisions = append(decisions, `{group: "", all: true, state: Accepted, resource: `+resource+`}`)
	}
	old := func(o *object, claims []string) *object {
		return with(with(o, "apiVersion", kcp.V1alpha1), "spec.permissionClaims", "["+strings.Join(claims, ",")+"]")
	}
	file := c.file(old(export("parts"), claims), old(binding("parts"), decisions))
	c.bind("apply", "-f", file).Exits(0)
	for _, claim := range field(c.Get(binding("parts")), "spec.permissionClaims").([]any) {
		testenv.Contains(t, fmt.Sprint(claim), "verbs:[*]", "matchAll:true", "state:Accepted")
	}
	testenv.Equal(t, "the export's claims", len(c.status("parts").ExportPermissionClaims), 3)
	testenv.Equal(t, "applied claims", c.status("parts").AppliedPermissionClaims, nil)
	const notGranted = "PermissionClaimsApplied NotGranted Info"
	c.hasConditions("parts", "Bound", notGranted)
	c.Settled("bind", "apply", "-f", file)

	c.bind("apiexport", "parts", "--accept-permission-claim", "pods.core").Exits(0).Says("does not make, on pods")
	c.hasConditions("parts", "Bound", notGranted, "PermissionClaimsValid InvalidPermissionClaims Error")
	c.apply(with(export("parts"), "spec.permissionClaims", "[{resource: secrets, verbs: [get]}]")).Exits(0)
	c.bind("apiexport", "parts", "--reject-permission-claim", "pods,namespaces,configmaps").Exits(0)
	c.hasConditions("parts", "Bound", notGranted, "PermissionClaimsValid PermissionClaimsMismatch Warning")

	narrow := old(binding("narrow"), []string{"{resource: secrets, state: Accepted, resourceSelector: [{name: one}]}"})
	c.refused(args("apply -f", c.file(narrow)), "resourceSelector")
}

func TestOurCRDsHoldTheRules(t *testing.T) {
	c := newCluster(t)
	widgets := schemaOf(c.crd("widgets"))
	c.apply(widgets, export("parts", widgets), binding("parts")).Exits(0)
	for what, o := range map[string]*object{
		"a schema's name":        with(schemaOf(c.crd("gadgets")), "metadata.name", "today.other."+c.group),
		"a schema's prefix":      with(schemaOf(c.crd("gadgets")), "metadata.name", "2022."+c.name("gadgets")),
		"no spec":                apiserver.Without(schemaOf(c.crd("gadgets")), "spec"),
		"no conversion":          schemaOf(versions(c.crd("gadgets"), usual, "v1", "v2")),
		"no webhook":             with(schemaOf(c.crd("gadgets")), "spec.conversion", "{strategy: Webhook}"),
		"no reference":           with(binding("b"), "spec.reference", "{}"),
		"an empty export name":   with(binding("b"), "spec.reference.export.name", `""`),
		"a context for the path": with(binding("b"), "spec.reference.export.path", "admin@kubernetes"),
		"another's schema":       with(export("e"), "spec.resources", "[{name: a, group: b.c, schema: v1.x.b.c}]"),
	} {
		if err := c.Client.Create(t.Context(), o); err == nil || !strings.Contains(err.Error(), "is invalid") {
			t.Errorf("%s: %v", what, err)
		}
	}
	for _, o := range []*object{with(c.Get(widgets), "spec.scope", "Namespaced"), with(c.Get(binding("parts")), "spec.reference.export.name", "other")} {
		testenv.Contains(t, fmt.Sprint(c.Client.Update(t.Context(), o)), "immutable")
	}
	for _, o := range []*object{with(c.Get(export("parts")), "status.identityHash", "abc"), apiserver.Without(c.Get(binding("parts")), "status.phase")} {
		testenv.Contains(t, fmt.Sprint(c.Client.Status().Update(t.Context(), o)), "is invalid")
	}
}

func TestTheDocumentedRightsAreEnough(t *testing.T) {
	c := newCluster(t)
	c.group = "example.com" // As in the documented role.
	publisher, binder := "--as="+c.DocumentedUser("bind publish"), "--as="+c.DocumentedUser("bind")
	publish := func(crd *object) { c.bind("publish", "documented", "-f", c.file(crd), publisher).Exits(0) }
	for _, right := range []string{"list secrets -A", "get secrets -A", "patch clusterrolebindings", "patch deployments -A", "list pods -A"} {
		c.kubectl(args("auth can-i "+right, binder)...).Exits(1)
	}

	publish(versions(c.crd("widgets"), larger, "v1alpha1"))
	c.refused(args("apiexport documented --as", c.User("{apiGroups: ['*'], resources: ['*'], verbs: [get, list, create, patch]}")), "verb bind")
	c.refused(args("apiexport documented --as", c.User()), "Forbidden")
	c.bind("apiexport", "documented", binder).Exits(0)
	c.add(with(c.widget("v1alpha1", "a"), "spec.shape", "round"))

	c.Ensure(service("default", "documented", "{ports: [{port: 443}]}"))
	c.bind("publish", "converted", "-f", c.file(convertedAt(c.crd("gadgets"), "{service: {namespace: default, name: documented}}")), publisher).Exits(0)
	c.bind("apiexport", "converted", binder).Exits(0)
	c.bind("remove", "converted", binder).Exits(0)

	publish(c.crd("widgets")) // It takes a check, a backup and a rewrite.
	c.Run("bind", "diff", binder).Exits(1)
	c.bind("sync", "--allow-breaking", binder).Exits(0).Says("Widget a: loses .spec.shape", "Backup: ")
	testenv.Equal(t, "the list", c.problem(binder), "<none>")
	c.bind("remove", "documented", "--delete-data", binder).Exits(0)

	c.Run("bind", "exports", publisher).Exits(0)
	for _, name := range args("documented converted") {
		c.bind("unpublish", name, publisher).Exits(0)
	}
	testenv.Equal(t, "schemas", c.All(schemaKind), nil)
}

func TestTypos(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.publish("widgets", c.crd("widgets"))
	c.bind("apiexport", "provider:widgets").Exits(0)

	for command, advice := range map[string]string{
		"apiexport provdier:widgets":                             `the nearest is "provider"`,
		"apiexport widgets":                                      "there is no APIExport widgets",
		"apiexport provdier:widgets --provider-context=provider": "that is the same export",
	} {
		output := c.bind(args(command)...).Exits(1).Has("APIBinding widgets failed ReferenceImmutable").Says(advice, "bind sync widgets")
		testenv.Lacks(t, output.Stderr, "bind remove")
	}

	wrongContext := c.Run("bind", "remove", "widgets", "--context=provider").Exits(0)
	wrongContext.Says(`there is no APIBinding widgets in context "provider"`, "nothing was removed", "--context")
	testenv.Lacks(t, wrongContext.Stderr, "Nothing to do")
	c.bind("remove", "widgts").Exits(0).Has("APIBinding widgts unchanged").Says("Its bindings are: widgets")
	c.refused(args("unpublish widgets"), "NotFound", "--context")
	c.refused(args("unpublish widgets.from.provider"), "a mirror of provider:widgets")
}

func TestAnotherGroupThatIsBrokenIsNotInTheWay(t *testing.T) {
	c := newCluster(t)
	broken := c.Create(apiserver.Parse(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com},
  spec: {group: broken.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`))
	defer c.Delete(broken)
	c.bound("parts", c.crd("widgets"))
	c.Run("bind", "list").Exits(0)
}
