// Package kubeadm holds kubeadm's configs and verbs, its join tokens, and the cloud-init that joins a new server.
package kubeadm

import (
	"cmp"
	"net"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
)

// APIPort is where API servers listen.
const APIPort = "6443"

// Cluster is what all members of a cluster have in common.
type Cluster struct {
	Name, Version string
	// Endpoint is HOST:PORT.
	Endpoint             string
	PodCIDR, ServiceCIDR string
	CertSANs             []string
	Packages             clusterfile.Packages
	// Settings are those of the control plane, and Nodes those of every Node.
	Settings Settings
	Nodes    NodeSettings

	// CAHashes and Config are empty until the cluster exists.
	CAHashes []string
	Config   ClusterConfiguration
	// Restored is the ID of its last restore, if there was one.
	Restored string
}

// NodeSettings are what we have set on every Node. The cluster's record holds them as JSON.
type NodeSettings struct {
	Kubelet clusterfile.KubeletConfig `json:"kubelet,omitzero"`
	Egress  host.Egress               `json:"egress,omitzero"`
}

// IsZero reports whether nothing is set.
func (s NodeSettings) IsZero() bool { return s.Kubelet.IsZero() && s.Egress.IsZero() }

// Equal reports whether both set the same.
func (s NodeSettings) Equal(other NodeSettings) bool { return marshal(s) == marshal(other) }

// IsNodeLocal reports whether each Node reaches the API through a HAProxy of its own.
func (c Cluster) IsNodeLocal() bool { return c.Endpoint == clusterfile.NodeLocalEndpoint }

// EndpointHost returns the endpoint without its port.
func (c Cluster) EndpointHost() string {
	name, _, _ := net.SplitHostPort(c.Endpoint)
	return name
}

// HasStackedEtcd reports whether each control plane runs a member of etcd.
func (c Cluster) HasStackedEtcd() bool { return c.Config.Etcd.External == nil }

// Software returns what a member has to have installed.
func (c Cluster) Software() host.Software {
	return host.Software{
		Version:         c.Version,
		Packages:        c.Packages,
		IPv6:            strings.Contains(c.PodCIDR+c.ServiceCIDR, ":"),
		ImageRepository: cmp.Or(c.Nodes.Egress.ImageRepository, c.Config.ImageRepository),
	}
}

// Node is how a host registers.
type Node struct {
	Name string
	// IP has an address of each of the cluster's families, with a comma between.
	IP           string
	Labels       map[string]string
	Taints       []corev1.Taint
	ControlPlane bool
	// Kubelet has to be on the host before it registers. See PrepareKubelet.
	Kubelet clusterfile.KubeletConfig
	// ExternalCloud has the Node wait for a cloud controller.
	ExternalCloud bool
	// Network is for cloud-init, which cannot know the IP: the Node takes its address in this range.
	Network netip.Prefix
}

// FirstIP returns the address that the API server and etcd advertise, of a Node's addresses.
func FirstIP(addresses string) string {
	first, _, _ := strings.Cut(addresses, ",")
	return first
}
