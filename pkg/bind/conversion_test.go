package bind_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func service(namespace, name, spec string) *object {
	return apiserver.Parse(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: %s}`, namespace, name, spec)
}

func convertedAt(crd *object, clientConfig string) *object {
	return with(crd, "spec.conversion", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: "+clientConfig+"}}")
}

// convertWidgets is a conversion webhook between v1alpha1's size and v1's replicas.
func convertWidgets(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		widget, from, to := apiserver.Parse("%s", raw.Raw), "replicas", "size"
		if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v1") {
			from, to = to, from
		}
		widget.SetAPIVersion(review.Request.DesiredAPIVersion)
		widget.Object["spec"] = map[string]any{to: field(widget, "spec."+from)}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: widget})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// startConverter returns the port and the CA of a webhook on loopback, for the Service default/converter.
func startConverter(t *testing.T) (port int, ca string) {
	chain, key, err := cert.GenerateSelfSignedCertKey("converter.default.svc", nil, nil)
	testenv.Must(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	testenv.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(convertWidgets))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port, base64.StdEncoding.EncodeToString(chain)
}

func TestAConversionWebhookAtAService(t *testing.T) {
	c := newCluster(t)
	provider := c.withProvider(t)
	port, ca := startConverter(t)
	release := func(namesAndFields ...string) *object {
		crd := with(versionsOf(c.crd("widgets"), namesAndFields...), "metadata.annotations", "{cert-manager.io/inject-ca-from: default/converter}")
		// The CA is Kubebuilder's placeholder.
		return convertedAt(crd, fmt.Sprintf("{caBundle: Cg==, service: {namespace: default, name: converter, port: %d}}", port))
	}
	provider.publish("parts", release("v1", replicas, "v1alpha1", size))
	c.refused(args("apiexport provider:parts"), "ConversionServiceMissing", "Service default/converter, which this cluster lacks")
	other := c.Create(service("default", "converter", "{ports: [{port: 1}]}"))
	c.refused(args("apiexport provider:parts"), fmt.Sprint("which has no port ", port))
	c.Delete(other)
	c.Create(service("default", "converter", "{type: ExternalName, externalName: localhost}"))
	c.bind("apiexport", "provider:parts").Exits(0).Says("while that is down")

	injected := fmt.Sprintf("spec: {conversion: {webhook: {clientConfig: {caBundle: %s, service: {path: /convert}}}}}", ca)
	config := field(c.Merge(c.crd("widgets"), injected), "spec.conversion")
	c.Settled("bind", "sync")
	testenv.Equal(t, "the list", c.problem(), "<none>")
	c.add(with(c.widget("v1", "a"), "spec", "{replicas: 3}"))

	provider.publish("parts", release("v1alpha1", size, "v1", replicas))
	c.bind("sync").Exits(0)
	testenv.Equal(t, "the webhook after an upgrade", field(c.Get(c.crd("widgets")), "spec.conversion"), config)

	// The last release has one version and no webhook, which the stored object still needs.
	provider.publish("parts", versionsOf(c.crd("widgets"), "v1", replicas))
	c.behind("parts", "ExportChanged", args("sync --allow-stricter"), "only the conversion webhook")
	c.bind("sync", "--allow-breaking").Exits(0).Says("Backup: ")
	testenv.Equal(t, "the object", fmt.Sprint(field(c.Get(c.widget("v1", "a")), "spec")), "map[replicas:3]")
}

func TestAClustersOwnCAIsNotPublished(t *testing.T) {
	c := newCluster(t)
	_, ca := startConverter(t)
	crd := convertedAt(c.crd("widgets"), "{caBundle: "+ca+", service: {namespace: default, name: converter}}")
	c.publish("parts", crd)
	testenv.Contains(t, fmt.Sprint(c.All(schemaKind)), ca)
	c.install(crd)
	c.bind("publish", "parts", "--crd", crd.GetName()).Exits(0)
	testenv.Lacks(t, fmt.Sprint(c.All(schemaKind)), ca)
}
