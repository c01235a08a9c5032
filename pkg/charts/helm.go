package charts

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// helm runs the user's helm against the cluster. It gets there through this process, at a secret
// path on loopback, so it has our tunnel, and no credentials are left on the disk after a kill.
func helm(ctx context.Context, api *rest.Config, flags []string, names ...string) error {
	address, stop, err := serveAPI(ctx, api)
	if err != nil {
		return err
	}
	defer stop()
	dir, err := os.MkdirTemp("", "kubectl-machines-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	text := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", address)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	timeout := (time.Until(deadline) * 9 / 10).Round(time.Second) // So that helm says what it waited for.
	command := exec.CommandContext(ctx, "helm", slices.Concat(flags, []string{"--kubeconfig=" + kubeconfig, "--timeout=" + timeout.String(), "--"}, names)...)
	// These would lead helm to another cluster.
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_KUBE") })
	command.Env = append(command.Env, "KUBECACHEDIR="+dir)
	plan.Doing(ctx, "helm upgrade --install")
	output, err := command.CombinedOutput()
	if err != nil {
		said := strings.ReplaceAll(string(output), address, api.Host)
		return plan.Failf(reason.HelmFailed, "helm: %w%s", err, plan.LastLines(said)).Thenf("fix the chart or its values, then %s", plan.RunAgain)
	}
	return nil
}

// serveAPI forwards requests from loopback to the API, with our credentials.
func serveAPI(ctx context.Context, api *rest.Config) (address string, stop func(), err error) {
	target, err := url.Parse(api.Host)
	if err != nil {
		return "", nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // helm gets the error.
	proxy.Transport, err = rest.TransportFor(api)
	if err != nil {
		return "", nil, err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	secret := "/" + rand.Text()
	server := &http.Server{Handler: http.StripPrefix(secret, proxy), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String() + secret, func() { _ = server.Close() }, nil
}
