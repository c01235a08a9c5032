// Package restore has the steps that put a snapshot of etcd in place on a control plane, and fit its data to the hosts of today.
package restore

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	pkiDir       = "/etc/kubernetes/pki/"
	manifestsDir = "/etc/kubernetes/manifests/"
)

// Source is what is restored: an archive, or a directory on a control plane.
type Source struct {
	backup.Contents
	// Name is the user's for it.
	Name string
	// Open returns an archive's plain stream. It is nil for a directory.
	Open func(context.Context) (io.ReadCloser, error)
	// Dir is on the control plane that the restore starts from.
	Dir string
}

// Snapshot tells the source from any other.
func (s Source) Snapshot() string { return cmp.Or(s.Dir, s.DatabaseHash) }

// CheckKeys returns an error if a file is missing that the cluster cannot start without.
func (s Source) CheckKeys() error {
	for _, name := range authorityFiles() {
		if len(s.Files[pkiDir+name].Data) == 0 {
			return plan.Failf(reason.MissingKey, "%s lacks %s", s.Name, pkiDir+name).Thenf("choose another backup")
		}
	}
	// A directory's host still has a config that lies outside kubeadm's own places.
	if config := s.encryptionConfig(); config != "" && s.Dir == "" && len(s.Files[config].Data) == 0 {
		return plan.Failf(reason.MissingKey, "%s lacks %s, without which no Secret can be read", s.Name, config).Thenf("choose another backup")
	}
	return nil
}

// authorityFiles are the keys that make a cluster the one that it is.
func authorityFiles() []string {
	return []string{"ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"}
}

// namesOldHost reports whether kubeadm has made the file for one host, and makes it anew for another.
func namesOldHost(file string) bool {
	leaves := []string{"apiserver", "apiserver-etcd-client", "apiserver-kubelet-client", "front-proxy-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"}
	name := strings.TrimSuffix(strings.TrimPrefix(file, pkiDir), path.Ext(file))
	return strings.HasPrefix(file, manifestsDir) || slices.Contains(leaves, name)
}

// filesFor returns the paths that a control plane gets. All but the first get the authorities only with their join.
func (s Source) filesFor(first bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Files)), func(file string) bool {
		return namesOldHost(file) || !first && slices.Contains(authorityFiles(), strings.TrimPrefix(file, pkiDir))
	})
}

func (s Source) certificate(name string) *x509.Certificate {
	certificates, err := cert.ParseCertsPEM(s.Files[pkiDir+name].Data)
	if err != nil {
		return nil
	}
	return certificates[0]
}

// CA returns the cluster's, or nil if the file is broken.
func (s Source) CA() *x509.Certificate { return s.certificate("ca.crt") }

// pod returns a component as it ran. It is empty if the source has no manifest of it.
func (s Source) pod(name string) corev1.PodSpec {
	var pod corev1.Pod
	if err := yaml.Unmarshal(s.Files[manifestsDir+name+".yaml"].Data, &pod); err != nil || len(pod.Spec.Containers) == 0 {
		return corev1.PodSpec{Containers: []corev1.Container{{}}}
	}
	return pod.Spec
}

func (s Source) flag(component, name string) string {
	return host.FlagOf(s.pod(component).Containers[0], name)
}

// ServiceCIDR returns the cluster's. It is empty if that is not known.
func (s Source) ServiceCIDR() string { return s.flag("kube-apiserver", "service-cluster-ip-range") }

// PodCIDR returns the cluster's. It is empty if that is not known.
func (s Source) PodCIDR() string { return s.flag("kube-controller-manager", "cluster-cidr") }

// encryptionConfig returns its path on the host. It is empty for a cluster that does not encrypt.
func (s Source) encryptionConfig() string {
	const ours = "/etc/kubernetes/encryption/config.yaml"
	pod := s.pod("kube-apiserver")
	inPod := s.flag("kube-apiserver", "encryption-provider-config")
	if inPod == "" && len(s.Files[ours].Data) > 0 {
		return ours
	}
	for _, mount := range pod.Containers[0].VolumeMounts {
		rest, isInside := strings.CutPrefix(inPod, mount.MountPath)
		for _, volume := range pod.Volumes {
			if isInside && volume.Name == mount.Name && volume.HostPath != nil {
				return path.Join(volume.HostPath.Path, rest)
			}
		}
	}
	return inPod
}

// ImageRepository returns where the control plane's images came from. It is empty if that is not known.
func (s Source) ImageRepository() string {
	image := s.pod("kube-apiserver").Containers[0].Image
	return image[:max(0, strings.LastIndex(image, "/"))]
}

// bare returns the settings under which the data can be served at all.
func (s Source) bare() kubeadm.Bare {
	return kubeadm.Bare{
		ImageRepository:  s.ImageRepository(),
		EncryptionConfig: s.encryptionConfig(),
		EtcdQuota:        s.flag("etcd", "quota-backend-bytes"),
	}
}

// ControlPlaneAddresses returns where the cluster's own API servers listened.
func (s Source) ControlPlaneAddresses() (addresses []string) {
	for _, member := range s.Members {
		addresses = append(addresses, net.JoinHostPort(member, kubeadm.APIPort))
	}
	return addresses
}

// FrontAddresses returns where its clients reached it: the endpoint, and the further names in its certificate.
func (s Source) FrontAddresses() []string {
	served := host.ControlPlane{ServingCert: s.certificate("apiserver.crt"), APIServer: s.pod("kube-apiserver").Containers[0]}
	addresses := []string{s.Endpoint}
	for _, name := range (host.Facts{ControlPlane: served, Endpoint: s.Endpoint}).ExtraSANs() {
		// A bare word is a host's own name, which means nothing elsewhere.
		if strings.ContainsAny(name, ".:") && !strings.HasPrefix(name, "*") {
			addresses = append(addresses, net.JoinHostPort(name, kubeadm.APIPort))
		}
	}
	return addresses
}
