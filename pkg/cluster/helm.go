package cluster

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
)

// helm runs the user's helm against the cluster. It gets there through this process, at a secret
// path on loopback, so it has our tunnel, and no credentials are left on the disk after a kill.
func (c *Cluster) helm(ctx context.Context, flags []string, names ...string) error {
	address, stop, err := c.serveAPI(ctx)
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
	patience := (time.Until(deadline) * 9 / 10).Round(time.Second) // So that helm says what it waited for.
	command := exec.CommandContext(ctx, "helm", slices.Concat(flags, []string{"--kubeconfig=" + kubeconfig, "--timeout=" + patience.String(), "--"}, names)...)
	// These would lead helm to another cluster.
	command.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_KUBE") }), "KUBECACHEDIR="+dir)
	plan.Doing(ctx, "helm upgrade --install")
	if output, err := command.CombinedOutput(); err != nil {
		return plan.Failf("HelmFailed", "helm: %w%s", err, plan.LastLines(strings.ReplaceAll(string(output), address, c.Client.Config.Host))).Thenf("mend the chart or its values, then %s", plan.RunAgain)
	}
	return nil
}

func (c *Cluster) serveAPI(ctx context.Context) (address string, stop func(), err error) {
	target, err := url.Parse(c.Client.Config.Host)
	if err != nil {
		return "", nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // helm gets the error.
	if proxy.Transport, err = rest.TransportFor(c.Client.Config); err != nil {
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
