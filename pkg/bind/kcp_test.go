package bind_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

// alone returns a control plane that no other test sees.
func alone(t *testing.T) *cluster {
	own := &testenv.Suite{}
	t.Cleanup(own.Stop)
	return clean(own.New(t))
}

func (c *cluster) becomeKCP() {
	c.group = "core.kcp.io"
	c.install(versions(with(c.crd("logicalclusters"), "spec.names.kind", "LogicalCluster"), usual, "v1alpha1"))
	c.add(apiserver.Parse(`{apiVersion: core.kcp.io/v1alpha1, kind: LogicalCluster, metadata: {name: cluster}}`))
}

// The stand-in for kcp is a LogicalCluster, and a test that writes the binding's status.
func TestOnKCPOnlyTheBindingIsWritten(t *testing.T) {
	c := alone(t)
	c.apply(export("any")).Exits(0).Has("CustomResourceDefinition apibindings.apis.kcp.io done")
	c.becomeKCP()
	report := func(status string) {
		testenv.Must(t, c.Client.Status().Update(t.Context(), with(c.Get(binding("parts")), "status", status)))
	}

	c.Proxy.Reset()
	c.Proxy.AfterWrite(func(faultproxy.Request) {
		report(`{phase: Binding, conditions: [{type: APIExportValid, status: "False", reason: APIExportNotFound, severity: Error, message: no such export, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
	})
	testenv.Contains(t, c.bind("apiexport", "root:org:parts", "--timeout=2s").Exits(1).Has("APIBinding parts failed APIExportNotFound").Stdout, "no such export")
	testenv.Equal(t, "writes", len(c.Proxy.Writes()), 1)
	testenv.Equal(t, "the path", field(c.Get(binding("parts")), "spec.reference.export.path"), "root:org")
	report("{phase: Bound}")
	c.Settled("bind", "apiexport", "root:org:parts")
	c.refused(args("sync"), "real kcp")

	c.Merge(binding("parts"), "metadata: {finalizers: [apis.kcp.io/apibinding-finalizer]}")
	c.refused(args("remove parts"), "--delete-data")

	c.Proxy.Fail(faultproxy.On("GET", "/logicalclusters/cluster"), http.StatusInternalServerError)
	c.bind("apiexport", "root:org:parts").Exits(1).Says("--kcp=true")
	c.bind("apiexport", "root:org:parts", "--kcp=true").Exits(0)
}

func TestKCPsOwnCRDsOnPlainKubernetes(t *testing.T) {
	paths, _ := filepath.Glob(testenv.Data(t, "bind", "kcp-crds", "*.yaml"))
	c := alone(t)
	for _, path := range paths {
		crds, err := apiserver.ParseFile(path)
		testenv.Must(t, err)
		c.install(crds[0])
	}
	c.publish("parts", c.crd("widgets")).Says("kcp's own CRDs")
	c.bind("apiexport", "parts").Exits(0)
	c.Settled("bind", "sync")

	c.add(with(binding("nameless"), "spec.reference", "{}"))
	c.bind("sync", "nameless").Exits(1)
	c.hasConditions("nameless", "Binding", neverBound("APIExportInvalidReference Error", "APIExportValid APIExportInvalidReference Error")...)
}
