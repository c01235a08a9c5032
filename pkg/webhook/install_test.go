package webhook_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

var (
	install    = []string{"webhook", "install", "--image", "localhost/webhook:test"}
	deployment = testenv.WebhookObject("apps/v1", "Deployment")
)

func TestHooksComeLastAndGoFirst(t *testing.T) {
	e := suite.New(t)
	e.Apply("webhook", "uninstall").Exits(0)
	e.Settled("webhook", "uninstall")
	e.Settled(append(install, "--dry-run=server")...)
	e.Apply(append(install, "--timeout=1s")...).Exits(1).Has("ValidatingWebhookConfiguration kubectl-machines skipped DependencyFailed").Says("is not ready")

	e.PretendPodsRun()
	user := "--as=" + e.DocumentedUser("webhook")
	e.Apply(append(install, user)...).Exits(0)
	e.Settled(install...)
	before := e.Get(testenv.HookConfigurations()[0])
	e.Apply("webhook", "install", "--image", "localhost/webhook:next").Exits(0)
	testenv.Contains(t, fmt.Sprint(field(e.Get(deployment), "spec")), "webhook:next")
	e.Untouched(before)

	e.Proxy.Reset()
	e.Apply("webhook", "uninstall", user).Exits(0)
	for _, write := range e.Proxy.Writes()[1:4] { // The first takes the Lease.
		testenv.Contains(t, write.String(), "DELETE", "webhookconfigurations")
	}
}

func TestAKilledInstallIsFinished(t *testing.T) {
	e := suite.New(t)
	e.PretendPodsRun()
	for n, killed := 1, true; killed; n++ {
		e.Apply("webhook", "uninstall").Exits(0)
		killed = e.KillAfter(n, install...)
		e.Apply(install...).Exits(0)
		e.Settled(install...)
	}
}

func TestABadCertificateIsReplaced(t *testing.T) {
	c := newCluster(t)
	m := c.Create(mc.Machine("a"))
	spoil := func() {
		chain, key, err := cert.GenerateSelfSignedCertKey("other.example.com", nil, nil)
		testenv.Must(t, err)
		c.Merge(testenv.WebhookObject("v1", "Secret"), fmt.Sprintf("stringData: {tls.crt: %[1]q, ca.crt: %[1]q, tls.key: %q}", chain, key))
	}
	answered := func() {
		c.Eventually("Machine updates are answered, with the new bundle", func() bool {
			_, err := c.try(m, both)
			store := c.WebhookStore()
			return err == nil && !bytes.Equal(store["tls.crt"], store.Bundle()) &&
				strings.Contains(fmt.Sprint(c.Get(testenv.HookConfigurations()[2]).Object), base64.StdEncoding.EncodeToString(store.Bundle()))
		})
	}
	spoil()
	answered() // A running server fixes it alone.

	c.server.Stop()
	spoil()
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "certificate", "webhook install")
	c.Apply(install...).Exits(0).Says("not " + certs.Host)
	c.Settled(install...)
	c.StartWebhook().Route()
	answered()
}

func TestBadReviewsAreRefusedCleanly(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	chain, key, err := cert.GenerateSelfSignedCertKey(certs.Host, nil, nil)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "tls.crt"), chain, 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	server := c.StartWebhook("--cert-dir", dir)

	const review = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"`
	for path := range strings.FieldsSeq("/machines/intent /machines/strip /machines/authority /bindings /exports /crds") {
		for _, body := range []string{"", "{", "[]", review + "}", review + `,"request":{"operation":"UPDATE","object":{}}}`, strings.Repeat(" ", 8<<20), strings.Repeat("[", 1<<20)} {
			answer, err := c.post(server.Client(chain), server.URL(path), body)
			if err != nil && len(body) > 7<<20 {
				continue // The server may hang up while the rest is still being sent.
			}
			testenv.Must(t, err)
			testenv.Contains(t, answer.text, `"allowed":false`)
		}
	}
	testenv.Contains(t, server.Fetch(server.Metrics+"/metrics"), "controller_runtime_webhook_panics_total 0")
	server.Stop().Exits(0)
}

func TestKustomizeRendersTheWholeInstall(t *testing.T) {
	e := suite.New(t)
	rendered, err := exec.CommandContext(t.Context(), filepath.Join(e.Assets, "kubectl"), "kustomize", filepath.Join(apiserver.Root(), "manifests")).Output()
	testenv.Must(t, err)
	for _, result := range e.Apply(append(install, "--dry-run=client")...).Results() {
		testenv.Contains(t, string(rendered), "\nkind: "+result.Target.Kind+"\n", "name: "+result.Target.Name+"\n")
	}
}

func TestStatusLeavesTheUsersOwnCertificateAlone(t *testing.T) {
	c := newCluster(t)
	c.server.Stop()
	c.Merge(testenv.WebhookObject("v1", "Secret"), "data: null")
	testenv.Contains(t, c.Run("status").Exits(1).Stdout, "certificate")
	c.Merge(deployment, "spec: {template: {spec: {containers: [{name: a, image: localhost/webhook:test, args: [--cert-dir=/certs]}]}}}")
	t.Cleanup(func() { testenv.Must(t, c.Client.Delete(context.WithoutCancel(t.Context()), deployment)) })
	c.Eventually("status has nothing to say of the webhook", func() bool { return !strings.Contains(c.Run("status").Stdout, "Webhook kubectl-machines:") })
}
