package migrate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func TestServerFollowsTheNewUID(t *testing.T) {
	c := newLegacyCluster(t)
	legacy := c.Create(mc.LegacyMachine("a"))
	c.project.AddServer("renamed", "192.0.2.1", map[string]string{"machine-uid": string(legacy.GetUID()), "team": "db"})
	c.Proxy.Before(faultproxy.On("POST", "/machines"), func() { c.project.SetLabel("renamed", "added", "meanwhile") })

	c.migrate().Exits(0)

	testenv.Equal(t, "labels", c.project.Labels("renamed"),
		map[string]string{"machine-uid": string(c.Get(mc.Machine("a")).GetUID()), "team": "db", "added": "meanwhile"})
}

func TestServerThatIsMissingOrForeign(t *testing.T) {
	c := newLegacyCluster(t)
	missing := c.Create(mc.LegacyMachine("missing"))
	labelled, _ := c.provision(mc.LegacyMachine("labelled"))
	c.project.SetLabel("labelled", "machine-uid", "of-another-cluster")
	elsewhere := c.Create(mc.LegacyMachine("elsewhere"))
	c.Create(mc.Node(elsewhere, "192.0.2.100"))
	c.project.AddServer("elsewhere", "192.0.2.200", nil)
	twice := c.Create(mc.LegacyMachine("twice"))
	for _, name := range []string{"twice", "twice-too"} {
		c.project.AddServer(name, "192.0.2.201", map[string]string{"machine-uid": string(twice.GetUID())})
	}
	c.Create(apiserver.Without(apiserver.Without(mc.LegacyMachine("unborn"), "status"), "metadata.finalizers"))
	byID := c.Create(mc.LegacyMachine("by-id"))
	c.Create(apiserver.With(mc.Node(byID, "10.0.0.1"), "spec.providerID", fmt.Sprintf("hcloud://%d", c.project.AddServer("by-id", "192.0.2.202", nil))))

	c.migrate().Exits(1).Has(
		"Machine missing failed ServerNotFound", "Machine labelled failed ForeignServer", "Machine elsewhere failed ForeignServer",
		"Machine twice failed ServerAmbiguous", "Machine unborn done", "Machine by-id done")

	for _, legacy := range []*object{missing, labelled, elsewhere, twice} {
		c.leftAlone(legacy)
	}
	testenv.Equal(t, "servers written", len(c.Proxy.Requests(faultproxy.On("PUT", ""))), 1)
}

func TestRateLimitIsNotAMissingServer(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, _ := c.provision(mc.LegacyMachine("a"))
	c.project.Limit(0, 0)

	c.migrate("--timeout=2s").Exits(1).Has("Machine a failed RateLimited").Says("429", "Waiting")
	c.leftAlone(legacy)

	c.project.Limit(1, 1)
	c.migrate().Exits(0).Says("rate limit is used up")
	c.moved(legacy)
}

func TestReadOnlyTokenLeavesTheMachineHeld(t *testing.T) {
	c := newLegacyCluster(t)
	legacy, node := c.provision(mc.LegacyMachine("a"))
	c.project.MakeReadOnly()

	c.migrate().Exits(1).Has("Machine a failed TokenRejected").Says("read and write access in key token of Secret kube-system/hetzner")

	c.Untouched(legacy, node)
	testenv.Equal(t, "hold", c.Get(mc.Machine("a")).GetAnnotations()[hold], "kubectl-machines")
}

func TestEveryFormOfToken(t *testing.T) {
	c := newLegacyCluster(t)
	c.Ensure(apiserver.Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: team, name: hetzner}, data: {token: "%s\n"}}`, mc.Token))
	try := func(name, token string) testenv.Output {
		c.provision(apiserver.With(mc.LegacyMachine(name), legacyCloud+".token", token))
		return c.migrate(name)
	}
	try("text", mc.Token).Exits(0)
	try("value", "{value: "+mc.Token+"}").Exits(0)
	try("configmap", "{value: wrong, configMapKeyRef: {namespace: team, name: hetzner, key: token}}").Exits(0)
	try("secret", "{value: wrong, secretKeyRef: {namespace: kube-system, name: hetzner, key: token}}").Exits(0)
	try("none", "''").Exits(1).Has("Machine none failed NoToken")

	config := filepath.Join(c.Home, ".config", "hcloud", "cli.toml")
	testenv.Must(t, os.MkdirAll(filepath.Dir(config), 0o700))
	testenv.Must(t, os.WriteFile(config, fmt.Appendf(nil, "active_context = 'b'\n[[contexts]]\nname = 'a'\ntoken = 'wrong'\n[[contexts]]\nname = 'b'\ntoken = %q\n", mc.Token), 0o600))
	try("context", "null").Exits(0)

	c.Vars["HCLOUD_CONTEXT"], c.Vars["HCLOUD_TOKEN"] = "a", mc.Token
	try("partial", "{secretKeyRef: {name: hetzner, key: token}}").Exits(0).Says("lacks its namespace")
}

func TestNodesAndServersAreListedOnce(t *testing.T) {
	c := newLegacyCluster(t)
	for i := range 60 {
		c.provision(mc.LegacyMachine(fmt.Sprint("m", i)))
	}

	c.migrate().Exits(0).Says("Hetzner requests: 122.", "... and 40 more of kind Machine")

	testenv.Equal(t, "Node lists", len(c.Proxy.Requests(faultproxy.On("GET", "/nodes"))), 1)
	testenv.Equal(t, "Secret reads", len(c.Proxy.Requests(faultproxy.On("GET", "/secrets/hetzner"))), 1)
	testenv.Equal(t, "pages of servers", len(c.Proxy.Requests(faultproxy.On("GET", "/v1/servers"))), 2)
	testenv.Equal(t, "Hetzner requests", len(c.Proxy.Requests(func(r faultproxy.Request) bool { return strings.HasPrefix(r.Path, "/v1/") })), 122)
}
