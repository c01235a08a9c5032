package testenv

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

// Webhook is the built webhook server, running on loopback as its service account.
type Webhook struct {
	*exec.Cmd
	Listen, Health, Metrics string

	env  *Env
	wait func() Output
}

// FreeAddress returns a loopback address at which nothing listens.
func (e *Env) FreeAddress() string {
	listener, err := (&net.ListenConfig{}).Listen(e.T.Context(), "tcp", "127.0.0.1:0")
	Must(e.T, err)
	Must(e.T, listener.Close())
	return listener.Addr().String()
}

// StartWebhook starts the server, and waits until it is ready. Its roles and Secret have to exist.
func (e *Env) StartWebhook(args ...string) *Webhook {
	e.T.Helper()
	config, err := clientcmd.LoadFromFile(e.Kubeconfig)
	Must(e.T, err)
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:" + certs.Namespace + ":" + certs.Name
	}
	kubeconfig := filepath.Join(e.T.TempDir(), "kubeconfig")
	Must(e.T, clientcmd.WriteToFile(*config, kubeconfig))

	w := &Webhook{env: e, Listen: e.FreeAddress(), Health: e.FreeAddress(), Metrics: e.FreeAddress()}
	w.Cmd = exec.CommandContext(e.T.Context(), e.suite.Program(e.T, "webhook"),
		append(args, "--kubeconfig", kubeconfig, "--listen", w.Listen, "--health-listen", w.Health, "--metrics-listen", w.Metrics)...)
	w.wait = e.Start(w.Cmd)
	e.T.Cleanup(func() {
		if output := w.wait(); e.T.Failed() {
			e.T.Log("the webhook's log:\n", output.Stderr)
		}
	})
	e.Eventually("the webhook is ready", func() bool { return w.Fetch(w.Health+"/readyz") == "ok" })
	return w
}

// Fetch returns the body at an address and path, or the error.
func (w *Webhook) Fetch(address string) string {
	request, _ := http.NewRequestWithContext(w.env.T.Context(), http.MethodGet, "http://"+address, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// Stop ends the server as a kubelet would.
func (w *Webhook) Stop() Output {
	Must(w.env.T, w.Process.Signal(syscall.SIGTERM))
	return w.wait()
}

// WebhookObject returns the webhook's object of a kind, by name only.
func WebhookObject(apiVersion, kind string) *apiserver.Object {
	return apiserver.Parse(`{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}}`, apiVersion, kind, certs.Namespace, certs.Name)
}

// HookConfigurations returns the three configurations, by name only.
func HookConfigurations() []*apiserver.Object {
	const text = `{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %skubectl-machines}}`
	return []*apiserver.Object{apiserver.Parse(text, "Mutating", ""), apiserver.Parse(text, "Mutating", "zz-"), apiserver.Parse(text, "Validating", "")}
}

// Route leads the installed hooks to this server: the Service becomes a name for loopback.
func (w *Webhook) Route() {
	e := w.env
	e.Merge(WebhookObject("v1", "Service"), "spec: {type: ExternalName, externalName: localhost}")
	_, port, _ := net.SplitHostPort(w.Listen)
	for _, configuration := range HookConfigurations() {
		e.Eventually("the hooks have the port", func() bool {
			live := e.Get(configuration)
			for _, hook := range live.Object["webhooks"].([]any) {
				apiserver.With(&apiserver.Object{Object: hook.(map[string]any)}, "clientConfig.service.port", port)
			}
			return e.Client.Update(e.T.Context(), live) == nil
		})
	}
}

// Client returns a client that trusts the bundle, as the API server does.
func (w *Webhook) Client(bundle []byte) *http.Client {
	roots, err := cert.NewPoolFromBytes(bundle)
	Must(w.env.T, err)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: certs.Host}, MaxIdleConnsPerHost: 64}}
}

// URL returns the address of a hook.
func (w *Webhook) URL(path string) string { return fmt.Sprintf("https://%s%s", w.Listen, path) }

// WebhookStore returns what the webhook's Secret holds.
func (e *Env) WebhookStore() certs.Store {
	return As[struct{ Data certs.Store }](e.T, e.Get(WebhookObject("v1", "Secret"))).Data
}
