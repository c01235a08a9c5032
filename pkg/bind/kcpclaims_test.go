package bind_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

const exportedClaims = `[{resource: secrets, verbs: [get], defaultSelector: {matchLabels: {app: a}}},
  {group: other.example.com, resource: things, identityHash: abc, verbs: ["*"]}]`

// serveWorkspaces makes the cluster answer as the workspace root:consumer, and with its exports as root:provider.
func (c *cluster) serveWorkspaces(exportIsReadable *atomic.Bool) {
	api, err := c.Handler()
	testenv.Must(c.T, err)
	server := c.Proxy.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		workspace, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/clusters/"), "/")
		allowed := workspace == "root:consumer" && !strings.Contains(r.URL.Path, "/apiexports") ||
			workspace == "root:provider" && exportIsReadable.Load()
		if !allowed {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		http.StripPrefix("/clusters/"+workspace, api).ServeHTTP(w, r)
	}))
	c.T.Cleanup(server.Close)
	c.Vars["KUBECONFIG"] = testenv.WriteFile(c.T, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: kcp,
  contexts: [{name: kcp, context: {cluster: kcp}}], clusters: [{name: kcp, cluster: {server: "%s/clusters/root:consumer"}}]}`, server.URL))
}

// reconcileClaims stands in for kcp's controllers. It matches claims by group, resource and identity hash, as they do.
func (c *cluster) reconcileClaims(faultproxy.Request) {
	live := c.Get(binding("parts"))
	claims := testenv.As[kcp.Export](c.T, c.Get(export("parts"))).Spec.PermissionClaims
	status, valid := kcp.BindingStatus{Phase: kcp.PhaseBound, ExportPermissionClaims: claims}, kcp.True()
	for _, decision := range testenv.As[kcp.Binding](c.T, live).Spec.PermissionClaims {
		switch {
		case decision.State != kcp.Accepted:
		case slices.ContainsFunc(claims, func(claim kcp.Claim) bool { return claim.ClaimKey == decision.ClaimKey }):
			status.AppliedPermissionClaims = append(status.AppliedPermissionClaims, decision)
		default:
			valid = kcp.False("InvalidPermissionClaims", kcp.SeverityError, "unexpected claim for "+decision.String())
		}
	}
	status.Conditions = status.Conditions.With(kcp.PermissionClaimsValid, valid)
	encoded, _ := json.Marshal(status)
	testenv.Must(c.T, c.Client.Status().Update(c.T.Context(), with(live, "status", string(encoded))))
}

func TestOnKCPClaimsFollowTheExport(t *testing.T) {
	c := alone(t)
	c.apply(with(export("parts"), "spec.permissionClaims", exportedClaims)).Exits(0)
	c.becomeKCP()
	// Our own definition of a binding has no applied claims.
	crd := c.Get((&cluster{group: kcp.Group}).crd("apibindings"))
	version := field(crd, "spec.versions").([]any)[0].(map[string]any)
	testenv.Must(t, unstructured.SetNestedField(version, true, args("schema openAPIV3Schema properties status x-kubernetes-preserve-unknown-fields")...))
	testenv.Must(t, c.Client.Update(t.Context(), crd))

	var readable atomic.Bool
	c.serveWorkspaces(&readable)
	bind := func(flags string) testenv.Output {
		c.Proxy.Reset()
		c.Proxy.AfterWrite(c.reconcileClaims)
		return c.bind(args("apiexport root:provider:parts " + flags)...)
	}
	const accept = "--accept-permission-claim=secrets.core,things.other.example.com"
	const granted = "[map[group: identityHash: resource:secrets selector:map[matchLabels:map[app:a]] state:Accepted verbs:[get]] " +
		"map[group:other.example.com identityHash:abc resource:things selector:map[matchAll:true] state:Accepted verbs:[*]]]"
	decisions := func() string { return fmt.Sprint(field(c.Get(binding("parts")), "spec.permissionClaims")) }

	for warning, isReadable := range map[string]bool{"the verbs get on secrets with the labels app=a": true, "cannot be read": false} {
		readable.Store(isReadable)
		bind(accept).Exits(0).Says(warning)
		testenv.Equal(t, "the decisions", decisions(), granted)
		c.Settled("bind", "apiexport", "root:provider:parts", accept)
		c.refused(args("apiexport root:provider:parts --accept-permission-claim=pods.core"), "makes no claim on pods")
		c.Delete(binding("parts"))
	}

	readable.Store(false)
	// The first release sent these answers.
	const guessed = `verbs: ["*"], selector: {matchAll: true}, state: Accepted`
	c.Create(with(with(binding("parts"), "spec.reference.export.path", "root:provider"), "spec.permissionClaims",
		"[{resource: secrets, "+guessed+"}, {group: other.example.com, resource: things, "+guessed+"}]"))
	c.reconcileClaims(faultproxy.Request{})
	bind("").Exits(1).Has("APIBinding parts failed InvalidPermissionClaims")
	bind(accept).Exits(0)
	testenv.Equal(t, "the repaired decisions", decisions(), granted)
	bind("--reject-permission-claim=secrets.core").Exits(0)
	testenv.Contains(t, decisions(), "state:Rejected verbs:[get]", "state:Accepted verbs:[*]")
}
