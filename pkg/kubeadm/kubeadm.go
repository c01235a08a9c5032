// Package kubeadm knows what a kubeadm cluster and its hosts are: configs, tokens, our records,
// and the scripts that change a host, over SSH or as cloud-init.
package kubeadm

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// APIPort is where API servers and the balancer listen.
const APIPort = "6443"

// ControlPlaneRole is the key of a control plane's label, and of its taint.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// Cluster is what all members have in common.
type Cluster struct {
	Name, Version string
	// Endpoint is HOST:PORT.
	Endpoint             string
	PodCIDR, ServiceCIDR string
	CertSANs             []string
	// Pins are the hashes of the CAs' public keys, which are the cluster's identity.
	Pins          []string
	Packages      clusterfile.Packages
	ExternalCloud bool

	// Config and Record are empty until the cluster exists.
	Config ClusterConfiguration
	Record Record
}

// EndpointHost is the endpoint without its port.
func (c *Cluster) EndpointHost() string {
	host, _, _ := net.SplitHostPort(c.Endpoint)
	return host
}

// AtLeast reports whether the cluster's version is that one, or later.
func (c *Cluster) AtLeast(minor string) bool {
	return version.MustParseGeneric(c.Version).AtLeast(version.MustParseGeneric(minor))
}

// Supported returns an error for a version whose kubeadm cannot read our configs.
func (c *Cluster) Supported() error {
	if _, err := version.ParseSemantic(c.Version); err != nil || !c.AtLeast("1.31") {
		return plan.Failf("UnsupportedVersion", "hosts can be set up for Kubernetes v1.31.0 and later, not for %.40q", c.Version).Thenf("use a later version")
	}
	return nil
}

// NeedsConntrack reports whether kubeadm insists on that program.
func (c *Cluster) NeedsConntrack() bool { return !c.AtLeast("1.32") }

// OwnEtcd reports whether each control plane runs a member of etcd.
func (c *Cluster) OwnEtcd() bool { return c.Config.Etcd.External == nil }

// Node is how a host registers.
type Node struct {
	Name string
	// IP has an address of each of the cluster's families, with a comma between.
	IP                          string
	Labels                      map[string]string
	Taints                      []corev1.Taint
	ControlPlane, ExternalCloud bool
	// Network is for cloud-init, which cannot know the IP: the Node takes its address in this range.
	Network netip.Prefix
}

// FirstIP is the address that the API server and etcd advertise.
func FirstIP(addresses string) string {
	first, _, _ := strings.Cut(addresses, ",")
	return first
}

func pins(cas []*x509.Certificate) []string {
	var hashes []string
	for _, ca := range cas {
		sum := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
		hashes = append(hashes, "sha256:"+hex.EncodeToString(sum[:]))
	}
	return hashes
}
