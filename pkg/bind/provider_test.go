package bind_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

var schemaKind = schema.FromAPIVersionAndKind(kcp.V1alpha1, kcp.SchemaKind)

func TestBindFromAnotherCluster(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.publish("remote", c.crd("widgets"))
	provider.Proxy.Reset()
	c.bind("apiexport", "provider:remote").Exits(0)
	c.hasConditions("remote", "Bound")
	testenv.Equal(t, "the provider's writes, and reads of Secrets", provider.Proxy.Requests(func(r faultproxy.Request) bool {
		return r.IsWrite() || strings.Contains(r.Path, "secrets")
	}), nil)
	testenv.Equal(t, "the mirror's Secret", field(c.Get(export("remote.from.provider")), "spec.identity"), nil)
	c.Settled("bind", "sync")

	provider.publish("remote", versions(c.crd("widgets"), larger, "v1"))
	c.Run("bind", "diff").Exits(1)
	c.bind("sync").Exits(0)
	c.Run("bind", "diff").Exits(0)
	testenv.Equal(t, "mirrored schemas after an upgrade", len(c.All(schemaKind)), 1)

	provider.publish("remote", c.crd("widgets"))
	c.behind("remote", "ExportChanged", args("sync"), ".spec.shape")
	c.refused(args("sync"), ".spec.shape") // It is recorded once.
	testenv.Equal(t, "the list", c.problem(), "ExportChanged")
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "0 of 1 up to date", "needs --allow-breaking")
	provider.publish("remote", versions(c.crd("widgets"), larger, "v1"))
	c.bind("sync").Exits(0)
	c.hasConditions("remote", "Bound")

	c.bind("remove", "remote").Exits(0)
	testenv.Equal(t, "mirrored schemas", c.All(schemaKind), nil)
	c.holders(map[string]string{"widgets": "remote"})
}

func TestTheProviderIsPinned(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.publish("pinned", c.crd("widgets"))
	c.publish("pinned", c.crd("widgets"))
	c.bind("apiexport", "platform:pinned", "--provider-context", "provider").Exits(0)
	c.Settled("bind", "sync") // The mirror remembers the context.
	c.refused(args("sync --provider-context test"), "ProviderChanged")

	provider.Delete(export("pinned"))
	provider.Delete(identitySecret("pinned"))
	provider.publish("pinned", c.crd("widgets"))
	c.behind("pinned", "IdentityChanged", args("sync"), "another identity")
	c.bind("remove", "pinned").Exits(0)
	c.bind("apiexport", "provider:pinned", "--adopt").Exits(0)
}

func TestAProviderThatCannotBeRead(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	provider.publish("remote", c.crd("widgets"))
	c.refused(args("apiexport nowhere:remote"), "no context", "nowhere")
	closed := testenv.WriteFile(t, "kubeconfig", `{apiVersion: v1, kind: Config, current-context: admin@closed,
  contexts: [{name: admin@closed, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]}`)
	c.refused(args("apiexport remote --provider-kubeconfig", closed), "provider admin-closed", "127.0.0.1:1")
	c.bind("apiexport", "provider:remote").Exits(0)
	provider.Proxy.Fail(faultproxy.On("GET", "/apiexports/remote"), http.StatusForbidden)
	c.refused(args("sync"), "provider provider", "Forbidden")
}

func TestAKillAfterAnyWrite(t *testing.T) {
	for name, scenario := range map[string]func(c, provider *cluster) (command []string){
		"publish": func(c, _ *cluster) []string {
			c.bound("ours", c.crd("apples")) // It installs our CRDs.
			c.Delete(identitySecret("killed"))
			return args("publish killed -f", c.file(c.crd("widgets"), c.crd("gadgets")))
		},
		"unpublish": func(c, _ *cluster) []string {
			c.bound("killed", c.crd("widgets"), c.crd("gadgets"), c.crd("apples"))
			c.bind("remove", "killed").Exits(0)
			return args("unpublish killed")
		},
		"bind": func(c, provider *cluster) []string {
			c.install(c.crd("gadgets"))
			provider.publish("killed", c.crd("widgets"), versions(c.crd("gadgets"), larger, "v1"))
			return args("apiexport provider:killed --adopt")
		},
		"sync": func(c, provider *cluster) []string {
			provider.publish("killed", c.crd("widgets"))
			c.bind("apiexport", "provider:killed").Exits(0)
			provider.publish("killed", versions(c.crd("widgets"), larger, "v1"), c.crd("gadgets"))
			return args("sync")
		},
		"remove": func(c, provider *cluster) []string {
			provider.publish("killed", c.crd("widgets"), c.crd("gadgets"))
			c.bind("apiexport", "provider:killed").Exits(0)
			return args("remove killed --delete-data")
		},
	} {
		t.Run(name, func(t *testing.T) {
			states := map[string]int{}
			for n, killed := 1, true; killed; n++ {
				c := newCluster(t)
				command := append([]string{"bind"}, scenario(c, c.withProvider(t))...)
				killed = c.KillAfter(n, command...)
				c.Start(c.Command(append(command, "--yes")...))().Exits(0)
				c.Settled(command...)
				c.Run("bind", "diff").Exits(0)
				states[fmt.Sprint(c.holder("widgets"), c.holder("gadgets"), len(c.All(schemaKind)), c.Run("bind", "list").Stdout)]++
				if !killed && n < 4 {
					t.Errorf("it made only %d writes", n-1)
				}
			}
			if len(states) != 1 {
				t.Errorf("the reruns end differently: %v", states)
			}
		})
	}
}

func TestAKilledBindingThatThenLosesGivesAllBack(t *testing.T) {
	c := newCluster(t)
	c.publish("parts", c.crd("apples"), c.crd("widgets"))
	c.KillAfter(3, "bind", "apiexport", "parts")
	c.holders(map[string]string{"apples": "parts", "widgets": "no CRD"})
	c.hasConditions("parts", "Binding", neverBound("WaitingForEstablished Info")...)
	c.install(c.crd("widgets"))
	c.bind("apiexport", "parts").Exits(1)
	c.holders(map[string]string{"apples": "no CRD", "widgets": ""})
}
