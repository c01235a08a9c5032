package webhook

import (
	"crypto/tls"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	builtin "sigs.k8s.io/controller-runtime/pkg/metrics"
)

type metrics struct {
	denials  *prometheus.CounterVec
	bypasses prometheus.Counter
	handler  http.Handler
}

func newMetrics(certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *metrics {
	registry := prometheus.NewRegistry()
	ours := promauto.With(registry)
	ours.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kubectl_machines_certificate_expiry_timestamp_seconds", Help: "When the serving certificate expires, or 0 if there is none.",
	}, func() float64 {
		if pair, _ := certificate(nil); pair != nil {
			return float64(pair.Leaf.NotAfter.Unix())
		}
		return 0
	})
	return &metrics{
		denials:  ours.NewCounterVec(prometheus.CounterOpts{Name: "kubectl_machines_denials_total", Help: "Requests that a hook denied."}, []string{"hook"}),
		bypasses: ours.NewCounter(prometheus.CounterOpts{Name: "kubectl_machines_bypasses_total", Help: "Changes of a Machine's spec that were let through, dry runs aside."}),
		handler:  promhttp.HandlerFor(prometheus.Gatherers{registry, builtin.Registry}, promhttp.HandlerOpts{}),
	}
}
