// Command webhook is the admission server.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-machines/kubectl-machines/pkg/webhook"
)

func main() {
	var options webhook.Options
	flags, loader := flag.NewFlagSet("webhook", flag.ExitOnError), clientcmd.NewDefaultClientConfigLoadingRules()
	flags.StringVar(&loader.ExplicitPath, "kubeconfig", "", "The kubeconfig `FILE` (default: the pod's service account)")
	flags.StringVar(&options.Listen, "listen", ":9443", "The `ADDRESS` for reviews")
	flags.StringVar(&options.HealthListen, "health-listen", ":8081", "The `ADDRESS` for /healthz and /readyz, or 0 for none")
	flags.StringVar(&options.MetricsListen, "metrics-listen", ":8080", "The `ADDRESS` for /metrics, or 0 for none")
	flags.StringVar(&options.CertDir, "cert-dir", "", "Serve the tls.crt and tls.key in this `DIRECTORY` (default: keep its own certificates)")
	flags.DurationVar(&options.ShutdownDelay, "shutdown-delay", 0, "How long to go on answering after SIGTERM")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.

	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	klog.SetSlogLogger(slog.Default())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err == nil {
		err = webhook.Serve(ctx, config, options)
	}
	if err != nil {
		slog.Error("cannot serve", "error", err)
		os.Exit(1)
	}
}
