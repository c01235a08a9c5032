package bind_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

func TestExportsAndUnpublish(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.publish("parts", c.crd("widgets"), c.crd("gadgets"))
	provider.publish("shared", c.crd("gadgets"))
	provider.apply(export("broken", schemaOf(c.crd("apples")))).Exits(1)
	c.bind("apiexport", "provider:parts").Exits(0)
	widget, crd := c.add(c.widget("v1", "a")), c.Get(c.crd("widgets"))

	rows := strings.Split(provider.Run("bind", "exports", "--no-headers").Exits(0).Stdout, "\n")
	identity := c.status("parts").BoundResources[0].Schema.IdentityHash
	testenv.Contains(t, rows[0], "broken", "SchemaNotFound")
	testenv.Equal(t, "a row", strings.Fields(rows[1]), []string{"parts", "2", c.group, identity[:12], "<none>"})
	testenv.Contains(t, provider.Run("bind", "exports", "-o", "json").Exits(0).Stdout, `"kind": "ExportList"`, identity)
	provider.Run("bind", "list").Exits(0).Says("publishes 3 exports")
	c.Run("bind", "exports").Exits(0).Says("None found.")

	provider.Settled("bind", "unpublish", "parts", "--dry-run=server")
	provider.bind("unpublish", "parts").Exits(0).Has("APIExport parts done")
	provider.Settled("bind", "unpublish", "parts")
	testenv.Equal(t, "schemas, of which another export lists one", len(provider.All(schemaKind)), 1)
	c.bind("sync").Exits(1).Has("APIBinding parts failed APIExportNotFound")
	c.Untouched(widget, crd)

	provider.publish("parts", c.crd("widgets"), c.crd("gadgets"))
	c.bind("sync").Exits(0)
	c.hasConditions("parts", "Bound")
}

func TestOnlyOurUnusedSchemasArePruned(t *testing.T) {
	c := newCluster(t)
	lookalike := with(schemaOf(c.crd("widgets")), "metadata.name", "v0123456789ab."+c.name("widgets"))
	c.apply(schemaOf(c.crd("widgets")), lookalike).Exits(0)
	revision := func(n int) string {
		return c.file(versions(c.crd("widgets"), fmt.Sprintf("field%d: {type: string}", n), "v1"))
	}
	for n := range 3 {
		c.bind("publish", "parts", "-f", revision(n)).Exits(0)
		testenv.Equal(t, "schemas", len(c.All(schemaKind)), 3)
	}

	// The role that the first release documented still publishes.
	earlier := c.User("{apiGroups: [apis.kcp.io], resources: ['*'], verbs: [get, create, patch]}", "{apiGroups: [''], resources: [secrets], verbs: [get]}")
	c.bind("publish", "parts", "-f", revision(3), "--as", earlier).Exits(0).Says("unused schemas are not deleted")
	testenv.Equal(t, "schemas", len(c.All(schemaKind)), 4)
	c.bind("publish", "parts", "-f", revision(3)).Exits(0)
	testenv.Equal(t, "schemas", len(c.All(schemaKind)), 3)
}

func TestPruningLosesARaceWithAPublisher(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("widgets"))
	first := &c.All(schemaKind)[0]
	c.Proxy.Before(faultproxy.On("DELETE", first.GetName()), func() { c.Create(export("rival", first)) })
	c.publish("parts", c.crd("gadgets")).Has("APIResourceSchema " + first.GetName() + " unchanged")
	c.Get(first)

	c.Proxy.Before(faultproxy.On("POST", "/apiexports"), func() { c.Delete(first) })
	c.publish("third", c.crd("widgets"))
	c.Get(first)
}
