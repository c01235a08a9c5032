// Package pki reads the certificates and kubeconfigs that kubeadm writes.
package pki

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// CAHashes returns the hash of each certificate's public key, as kubeadm join takes it. That hash is a cluster's identity.
func CAHashes(bundle []byte) ([]string, error) {
	cas, err := cert.ParseCertsPEM(bundle)
	var hashes []string
	for _, ca := range cas {
		sum := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
		hashes = append(hashes, "sha256:"+hex.EncodeToString(sum[:]))
	}
	return hashes, err
}

// Server is the cluster that a kubeconfig leads to.
type Server struct {
	Name string
	// Endpoint is HOST:PORT.
	Endpoint string
	CAHashes []string
}

// ServerIn reads one of kubeadm's kubeconfigs, which have one cluster each.
func ServerIn(kubeconfig []byte) (Server, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return Server{}, err
	}
	for name, cluster := range config.Clusters {
		address, err := url.Parse(cluster.Server)
		if err != nil {
			return Server{}, err
		}
		hashes, err := CAHashes(cluster.CertificateAuthorityData)
		endpoint := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
		return Server{Name: name, Endpoint: endpoint, CAHashes: hashes}, err
	}
	return Server{}, errors.New("it names no cluster")
}

// AdminCredentials takes the certificates from admin.conf, and nothing else: a host's file must not run a program here.
func AdminCredentials(adminConf []byte) (rest.TLSClientConfig, error) {
	unusable := plan.Failf(reason.Invalid, "/etc/kubernetes/admin.conf is missing, or holds no certificate").
		Thenf("run `kubeadm init phase kubeconfig admin` on the host")
	config, err := clientcmd.Load(adminConf)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return rest.TLSClientConfig{}, unusable
	}
	current := config.Contexts[config.CurrentContext]
	cluster := config.Clusters[current.Cluster]
	user := config.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil || len(cluster.CertificateAuthorityData) == 0 || len(user.ClientCertificateData) == 0 {
		return rest.TLSClientConfig{}, unusable
	}
	return rest.TLSClientConfig{
		CAData:   cluster.CertificateAuthorityData,
		CertData: user.ClientCertificateData,
		KeyData:  user.ClientKeyData,
	}, nil
}
