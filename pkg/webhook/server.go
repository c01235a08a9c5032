// Package webhook is the admission server. It keeps Machine specs immutable and half-migrated deployments paused,
// and refuses bindings that conflict.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
)

// Off is the address that turns a listener off.
const Off = "0"

// Options are the server's flags.
type Options struct {
	Listen, HealthListen, MetricsListen string
	// CertDir holds tls.crt and tls.key. If it is empty, the server keeps its own certificates.
	CertDir string
	// ShutdownDelay is how long the server goes on answering once it is told to stop.
	ShutdownDelay time.Duration
}

type certificates interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Start(context.Context) error
}

type server struct {
	api                              api
	metrics                          *metrics
	crds, schemas, exports, bindings *records
}

func newServer(api api, metrics *metrics) *server {
	return &server{
		api: api, metrics: metrics,
		crds:    newRecords(api, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", func(crd *record) []string { return []string{crd.Spec.Group} }),
		schemas: newRecords(api, "/apis/"+kcp.V1alpha1+"/apiresourceschemas", func(*record) []string { return nil }),
		exports: newRecords(api, "/apis/"+kcp.V1alpha2+"/apiexports", groupsOf),
		bindings: newRecords(api, "/apis/"+kcp.V1alpha2+"/apibindings", func(binding *record) []string {
			return []string{rules.LocalExport(binding.Spec.Reference.Export)}
		}),
	}
}

func (s *server) hooks() map[string]*admission.Webhook {
	return map[string]*admission.Webhook{
		"/machines/intent":       hook(s.metrics, "intent", intent),
		"/machines/strip":        hook(s.metrics, "strip", strip),
		"/machines/authority":    hook(s.metrics, "authority", s.authority),
		"/deployments/intent":    hook(s.metrics, "unpause-intent", unpauseIntent),
		"/deployments/authority": hook(s.metrics, "unpause-authority", s.unpauseAuthority),
		"/bindings":              hook(s.metrics, "bindings", s.admitBinding),
		"/exports":               hook(s.metrics, "exports", s.admitExport),
		"/crds":                  hook(s.metrics, "crds", s.admitCRD),
	}
}

// Serve answers reviews until the delay after stop has ended, and then finishes those under way.
func Serve(stop context.Context, config *rest.Config, options Options) error {
	api, err := newAPI(config)
	if err != nil {
		return err
	}
	var certs certificates = &keeper{api: api}
	if dir := options.CertDir; dir != "" {
		if certs, err = certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")); err != nil {
			return fmt.Errorf("--cert-dir: %w", err)
		}
	}
	listener, err := newListener(options.Listen, certs)
	if err != nil {
		return err
	}
	s := newServer(api, newMetrics(certs.GetCertificate))
	for path, hook := range s.hooks() {
		listener.Register(path, draining(stop, hook))
	}
	// No configuration names it. It shows what a review costs before we look at it.
	listener.Register("/baseline", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})

	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	context.AfterFunc(stop, func() { time.AfterFunc(options.ShutdownDelay, cancel) })
	group, ctx := errgroup.WithContext(ctx)
	readiness := map[string]healthz.Checker{"listener": listener.StartedChecker()} // Its handshake needs a certificate.
	for name, records := range map[string]*records{"crds": s.crds, "schemas": s.schemas, "exports": s.exports, "bindings": s.bindings} {
		go records.informer.RunWithContext(ctx)
		readiness[name] = func(*http.Request) error {
			if !records.ready() {
				return errors.New("not listed yet")
			}
			return nil
		}
	}
	probes := http.NewServeMux()
	probes.Handle("/healthz", healthz.CheckHandler{Checker: healthz.Ping})
	probes.Handle("/readyz", http.StripPrefix("/readyz", &healthz.Handler{Checks: readiness}))
	group.Go(func() error { return certs.Start(ctx) })
	group.Go(func() error { return listener.Start(ctx) })
	group.Go(func() error { return servePlain(ctx, options.HealthListen, probes) })
	group.Go(func() error { return servePlain(ctx, options.MetricsListen, s.metrics.handler) })
	return group.Wait()
}

// draining tells clients to close their connection after each answer, once stop has ended.
// The API server would otherwise keep using it, whatever the Service's endpoints say, and a review fails if
// the server closes a connection just as that review is sent.
func draining(stop context.Context, hook http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if stop.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		hook.ServeHTTP(w, request)
	})
}

func newListener(address string, certs certificates) (webhook.Server, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.Atoi(portText)
	if err := cmp.Or(err, portErr); err != nil {
		return nil, fmt.Errorf("--listen has to be [HOST]:PORT: %w", err)
	}
	return webhook.NewServer(webhook.Options{Host: host, Port: port, TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.GetCertificate = certs.GetCertificate },
	}}), nil
}

func servePlain(ctx context.Context, address string, handler http.Handler) error {
	if address == Off {
		return nil
	}
	server := &http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
