// Package host is one machine: its facts, its progress marker, its operating system, and the connection to it.
package host

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

// Facts are what a host has said about itself. The zero value is that of a host that has not answered.
type Facts struct {
	Hostname, MachineID, BootID, System string
	// DialledAddress is where ssh_config led. It is empty for this computer.
	DialledAddress string
	CPUs, MemoryMB int
	// ClockSkew is how far the host's clock is ahead of ours.
	ClockSkew time.Duration
	Network

	// Features has systemd, cgroup-v1, and those of the programs that we look for.
	Features []string
	// Files are the paths that exist, of those that kubeadm, etcd, CNIs and a schedule of backups write.
	Files []string
	// Kubeadm, Kubelet and Containerd are the installed versions.
	Kubeadm, Kubelet, Containerd string
	// Repairs describes what an earlier release broke on the host.
	Repairs []string
	// MissingSetup describes the steps of the set-up that are missing, packages aside.
	MissingSetup []string
	// Stopped has those of the units containerd and kubelet that do not run.
	Stopped []string
	// Images has each image's digest, by name.
	Images map[string]string

	// AdminKeys are those that we have authorized for root, sorted.
	AdminKeys []string

	// OtherDistribution is k3s or the like.
	OtherDistribution string
	Marker            ProgressMarker
	// Restore is empty unless a restore has started from the host, and not ended.
	Restore RestoreMark
	// CAHash and Endpoint are those of the host's cluster.
	CAHash, Endpoint string
	// KubeletName is the name in the kubelet's certificate. KubeletExpired is set on a host that was off for too long.
	KubeletName    string
	KubeletExpired bool
	ControlPlane   ControlPlane
	// HAProxy is that of a load balancer host, and LocalHAProxy the one that a Node has for itself.
	HAProxy, LocalHAProxy HAProxy

	// Egress and KubeletSettings are what we have set. The latter is the text of our drop-in file.
	Egress          Egress
	KubeletSettings string
	// HalfChanged names the part whose change of settings has neither ended nor been rolled back, as after a power cut.
	HalfChanged string

	// LastRun names the run that last held the host's lock.
	LastRun string
}

// ControlPlane is the part of the facts that only a control plane has.
type ControlPlane struct {
	AdminConf []byte
	// ClusterName is the name in AdminConf.
	ClusterName string
	APIServer   corev1.Container
	// Volumes are those of the API server's pod.
	Volumes []corev1.Volume
	// Manifests has the text of each component's static pod, by its name.
	Manifests   map[string]string
	ServingCert *x509.Certificate
	// CertsExpire is when the first of its certificates does.
	CertsExpire time.Time
}

// HAProxy is the part of the facts that only a load balancer has.
type HAProxy struct {
	Config string
	// Statistics are the CSV lines of the running HAProxy.
	Statistics []string
}

// Where our block has HAProxy serve its statistics: on a load balancer host, and on a Node with its own.
const (
	HAProxySocket      = "/var/lib/haproxy/kubernetes-api.sock"
	LocalHAProxySocket = "/run/kubectl-machines-api.sock"
)

// The files that tell what a host is.
const (
	KubeletConf       = "/etc/kubernetes/kubelet.conf"
	APIServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	EtcdManifest      = "/etc/kubernetes/manifests/etcd.yaml"
)

// identity is equal for two routes to one running machine. A machine ID would not do, since copies of one image share it.
func (f Facts) identity() string { return fmt.Sprint(f.MachineID, f.BootID, f.Hostname, f.Addresses) }

// Has reports whether the host has one of the Features.
func (f Facts) Has(feature string) bool { return slices.Contains(f.Features, feature) }

// CanInstallPackages reports whether the host has a package manager that we know.
func (f Facts) CanInstallPackages() bool { return f.Has("apt-get") || f.Has("dnf") }

// HasPackages reports whether the host needs no package for that software.
func (f Facts) HasPackages(s Software) bool {
	hasTools := f.Has("containerd") && f.Has("curl") && (f.Has("conntrack") || !s.NeedsConntrack())
	return hasTools && f.Kubeadm == s.Version && f.Kubelet == s.Version
}

func (f Facts) hasFileUnder(dir string) bool {
	return slices.ContainsFunc(f.Files, func(file string) bool { return strings.HasPrefix(file, dir) })
}

// HasCluster reports whether anything of a cluster is on the host.
func (f Facts) HasCluster() bool {
	hasFiles := f.hasFileUnder("/etc/kubernetes/") || f.hasFileUnder("/var/lib/etcd/")
	return hasFiles || f.KubeletName != "" || f.OtherDistribution != ""
}

// HasCNI reports whether a pod network is configured.
func (f Facts) HasCNI() bool { return f.hasFileUnder("/etc/cni/") }

// RunsAPIServer reports whether the kubelet is set to run an API server.
func (f Facts) RunsAPIServer() bool { return slices.Contains(f.Files, APIServerManifest) }

// HasEtcdData reports whether a member of etcd has its data on the host.
func (f Facts) HasEtcdData() bool { return f.hasFileUnder("/var/lib/etcd/") }

// OwnsEtcdData reports whether /var/lib/etcd belongs to the host's cluster.
func (f Facts) OwnsEtcdData() bool { return f.Marker.Etcd || slices.Contains(f.Files, EtcdManifest) }

// Bootstrapped reports whether the kubelet has valid credentials of its own.
func (f Facts) Bootstrapped() bool { return slices.Contains(f.Files, KubeletConf) && !f.KubeletExpired }

// Owns reports whether the address is one of the host's, or the name that it was dialled by.
func (f Facts) Owns(address string) bool {
	parsed, _ := netip.ParseAddr(address) // A name is none of its addresses.
	return slices.Contains(f.Addresses, parsed) || address != "" && address == f.DialledAddress
}

// Version returns the version of the API server.
func (c ControlPlane) Version() string {
	image, _, _ := strings.Cut(c.APIServer.Image, "@")
	return image[strings.LastIndex(image, ":")+1:]
}

// Flag returns the value of a flag of the API server.
func (c ControlPlane) Flag(name string) string { return FlagOf(c.APIServer, name) }

// FlagOf returns the value of a flag of a component that kubeadm has set up.
func FlagOf(component corev1.Container, name string) string {
	for _, word := range component.Command {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// HostPath returns where a file of the API server's container is on the host.
func (c ControlPlane) HostPath(inContainer string) string {
	onHost, longest := inContainer, 0
	for _, mount := range c.APIServer.VolumeMounts {
		rest, inside := strings.CutPrefix(inContainer+"/", path.Clean(mount.MountPath)+"/")
		i := slices.IndexFunc(c.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name && volume.HostPath != nil })
		if inside && i >= 0 && len(mount.MountPath) > longest {
			onHost = path.Join(c.Volumes[i].HostPath.Path, mount.SubPath, rest)
			longest = len(mount.MountPath)
		}
	}
	return onHost
}

// AdvertiseAddress returns the address at which the API server and etcd serve.
func (c ControlPlane) AdvertiseAddress() string { return c.Flag("advertise-address") }

// ServiceCIDR returns the cluster's, as the API server has it.
func (c ControlPlane) ServiceCIDR() string { return c.Flag("service-cluster-ip-range") }

// Serves reports whether the API server's certificate has that name, address or wildcard.
func (c ControlPlane) Serves(name string) bool {
	if c.ServingCert == nil {
		return false
	}
	return slices.Contains(c.ServingCert.DNSNames, name) || c.ServingCert.VerifyHostname(name) == nil
}

// ExtraSANs returns the names in the API server's certificate that kubeadm does not put there by itself.
func (f Facts) ExtraSANs() []string {
	certificate := f.ControlPlane.ServingCert
	if certificate == nil {
		return nil
	}
	names := slices.Clone(certificate.DNSNames)
	for _, ip := range certificate.IPAddresses {
		names = append(names, ip.String())
	}
	endpoint, _, _ := net.SplitHostPort(f.Endpoint)
	kubeadms := []string{"kubernetes", endpoint, f.KubeletName, f.ControlPlane.AdvertiseAddress()}
	if services, _ := clusterfile.Ranges(f.ControlPlane.ServiceCIDR()); len(services) > 0 {
		kubeadms = append(kubeadms, services[0].Addr().Next().String())
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name+".", "kubernetes.default.") || slices.Contains(kubeadms, name)
	})
}
