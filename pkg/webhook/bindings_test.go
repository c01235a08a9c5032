package webhook_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func crd(group, plural, kind string) *object {
	return apiserver.Parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.%[1]s},
  spec: {group: %[1]s, scope: Cluster, names: {plural: %[2]s, kind: %[3]s},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group, plural, kind)
}

func binding(name, export string) *object {
	return apiserver.Parse(`{apiVersion: apis.kcp.io/v1alpha2, kind: APIBinding, metadata: {name: %s}, spec: {reference: {export: {name: %s}}}}`, name, export)
}

func (c *cluster) publish(name string, crds ...*object) testenv.Output {
	c.Stdin = ""
	for _, crd := range crds {
		encoded, _ := json.Marshal(crd.Object)
		c.Stdin += "---\n" + string(encoded) + "\n"
	}
	return c.Apply("bind", "publish", name, "-f", "-")
}

// verdictOn waits until the server's cache has caught up, and a creation gets the answer.
func (c *cluster) verdictOn(o *object, answer string) {
	c.T.Helper()
	c.Eventually(o.GetName()+" gets "+answer, func() bool {
		return strings.Contains(fmt.Sprint(c.Client.Create(c.T.Context(), o.DeepCopy(), client.DryRunAll)), answer)
	})
}

// The server starts before the cluster has any CRD of apis.kcp.io.
func TestBindings(t *testing.T) {
	const group, admitted = "parts.example.com", "<nil>"
	c := newCluster(t)
	widgets, gadgets := crd(group, "widgets", "Widget"), crd(group, "gadgets", "Gadget")
	c.publish("first", widgets).Exits(0)
	c.publish("second", crd(group, "wigwams", "Widget")).Exits(0)
	c.publish("third", gadgets).Exits(0)

	c.Create(binding("first", "first"))
	c.verdictOn(binding("second", "second"), "APIBinding first holds") // Before any sync.
	c.Apply("bind", "sync").Exits(0)
	c.verdictOn(binding("twin", "first"), "is held by APIBinding first")
	c.Apply("bind", "apiexport", "second").Exits(1).Has("APIBinding second failed NamingConflicts")
	c.verdictOn(binding("early", "absent"), admitted)
	c.verdictOn(with(binding("remote", "absent"), "spec.reference.export.path", "far"), "no mirror of far:absent")

	const creates = "{apiGroups: [apis.kcp.io], resources: [apibindings], verbs: [create]}"
	allowed := c.as(c.User(creates, "{apiGroups: [apis.kcp.io], resources: [apiexports], resourceNames: [third], verbs: [bind]}"))
	allowed.verdictOn(binding("third", "third"), admitted)
	allowed.verdictOn(binding("other", "second"), "lacks the verb bind on APIExport second")

	c.Create(gadgets.DeepCopy())
	c.verdictOn(binding("third", "third"), "--adopt")
	c.Apply("bind", "apiexport", "third", "--adopt").Exits(0)
	c.publish("third", gadgets, crd(group, "wombats", "Widget")).Exits(1).Has("APIExport third failed Denied").Says("for APIBinding third")
	c.publish("third", gadgets, crd(group, "wombats", "Wombat")).Exits(0)

	c.verdictOn(crd(group, "plains", "Widget"), "APIBinding first holds")
	plain := c.Create(crd(group, "plains", "Plain"))
	c.refuses(plain, "spec: {names: {shortNames: [widget]}}", "APIBinding first holds")
	c.verdictOn(crd("other.example.com", "widgets", "Widget"), admitted)
	c.Delete(widgets)
	c.verdictOn(widgets, "belongs to APIBinding first")
	c.Apply("bind", "sync").Exits(0)

	c.Apply("bind", "remove", "first", "--delete-data").Exits(0)
	c.verdictOn(binding("second", "second"), admitted)

	c.server.Stop()
	c.verdictOn(binding("second", "second"), "failed calling webhook")
	c.Merge(binding("third", "third"), "metadata: {labels: {a: b}}")
	c.Apply("bind", "remove", "third").Exits(0)
}
