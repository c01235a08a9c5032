package webhook_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

var (
	suite    testenv.Suite
	auditLog string
)

func TestMain(m *testing.M) {
	dir, _ := os.MkdirTemp("", "audit-")
	defer func() { _ = os.RemoveAll(dir) }()
	policy := filepath.Join(dir, "policy")
	_ = os.WriteFile(policy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [patch], resources: [{group: cluster.k8s.io}]}]"), 0o600)
	auditLog = filepath.Join(dir, "log")
	suite.Flags = []string{"audit-policy-file=" + policy, "audit-log-path=" + auditLog}
	suite.Main(m)
}

type object = apiserver.Object

var with, field = apiserver.With, apiserver.Field

const (
	bypass   = "kubermatic.io/bypass-no-spec-mutation-requirement"
	annotate = `metadata: {annotations: {` + bypass + `: "true"}}`
	edit     = `spec: {providerConfig: {value: {cloudProviderSpec: {serverType: secret-value}}}}`
	both     = annotate + "\n" + edit
)

// cluster has the shipped configurations, which lead to a running server.
type cluster struct {
	*testenv.Env
	server *testenv.Webhook
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Env: suite.New(t)}
	for _, configuration := range testenv.HookConfigurations() {
		c.Delete(configuration)
	}
	c.PretendPodsRun()
	c.Apply("webhook", "install", "--image", "localhost/webhook:test").Exits(0)
	c.server = c.StartWebhook()
	c.server.Route()

	crds, err := mc.CRDs()
	testenv.Must(t, err)
	for _, crd := range crds {
		_, err := c.InstallCRD(t.Context(), crd)
		testenv.Must(t, err)
	}
	testenv.Must(t, c.Purge(t.Context(), mc.Kind("Machine")))
	probe := c.Create(mc.Machine("probe"))
	c.Eventually("all hooks are in force", func() bool {
		stripped, err := c.as("").try(probe, annotate)
		_, denial := c.as("").try(probe, edit)
		_, forbidden := c.as("system:kube-controller-manager").try(probe, both)
		return err == nil && stripped.GetAnnotations()[bypass] == "" && strings.Contains(fmt.Sprint(denial), "immutable") && !strings.Contains(fmt.Sprint(forbidden), "failed calling")
	})
	c.Delete(probe)
	return c
}

// as returns the cluster as another user sees it.
func (c *cluster) as(user string) *cluster {
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = user
	env, server := *c.Env, *c.Server
	var err error
	server.Client, err = client.New(config, client.Options{Mapper: c.Client.RESTMapper()})
	testenv.Must(c.T, err)
	env.Server = &server
	return &cluster{Env: &env, server: c.server}
}

// try is a dry run of a merge patch.
func (c *cluster) try(o *object, patch string) (*object, error) {
	env, server := *c.Env, *c.Server
	server.Client, env.Server = client.NewDryRunClient(c.Client), &server
	return env.TryMerge(o, patch)
}

func (c *cluster) refuses(o *object, patch string, parts ...string) {
	c.T.Helper()
	_, err := c.TryMerge(o, patch)
	testenv.Contains(c.T, fmt.Sprint(err), parts...)
	testenv.Lacks(c.T, fmt.Sprint(err), "secret-value", "cx22")
}

// reply is the server's answer to a review, and whether it gives up the connection after that.
type reply struct {
	text   string
	closes bool
}

// post sends a review straight to the server.
func (c *cluster) post(sender *http.Client, url, review string) (reply, error) {
	request, _ := http.NewRequestWithContext(c.T.Context(), http.MethodPost, url, strings.NewReader(review))
	request.Header.Set("Content-Type", "application/json")
	response, err := sender.Do(request)
	if err != nil {
		return reply{}, err
	}
	text, _ := io.ReadAll(response.Body)
	testenv.Must(c.T, response.Body.Close())
	return reply{text: string(text), closes: response.Close}, nil
}
