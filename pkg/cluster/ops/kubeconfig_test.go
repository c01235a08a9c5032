package ops

import (
	"crypto/x509"
	"testing"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

func TestKubectlLeavesAControlPlaneOnceALoadBalancerHasTakenOver(t *testing.T) {
	s := newScene(t, "cp1").joined("cp1")
	facts := &s.host("cp1").Facts
	facts.DialledAddress = "cp1"
	facts.ControlPlane.ServingCert = &x509.Certificate{DNSNames: []string{"cp1"}}
	own := &api.Cluster{Server: "https://cp1:6443"}
	equal(t, "the user's own choice is stale", isStale(own, s.state()), false)

	s.answers.Record.FormerEndpoints = []string{clusterfile.NodeLocalEndpoint}
	equal(t, "it is stale after a move away from node-local", isStale(own, s.state()), true)
}
