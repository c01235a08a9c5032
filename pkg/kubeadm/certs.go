package kubeadm

import (
	_ "embed" // For the shell library.
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed scripts/certs.sh
var certsLibrary string

// Renew returns the script that renews a control plane's certificates, and gives that of the API server the cluster's names.
func Renew(c Cluster, name string, facts host.Facts) remote.Script {
	vars := certificateVars(c, name, facts)
	vars["renew_kubelet"] = script.Flag(!facts.Bootstrapped() || facts.KubeletName == "")
	return ControlPlaneScript("renew the certificates", "renew", vars, certsLibrary)
}

// ServeNames returns the script that gives an API server a certificate with the cluster's names. It loads that with no restart.
func ServeNames(c Cluster, name string, facts host.Facts) remote.Script {
	return ControlPlaneScript("add names to the API server's certificate", "replace_serving_certificate", certificateVars(c, name, facts), certsLibrary)
}

func certificateVars(c Cluster, name string, facts host.Facts) script.Vars {
	const staging = "/etc/kubernetes/pki.new"
	// These come from the host, so that a wrong file cannot cut off the cluster's own clients.
	c.Endpoint = facts.Endpoint
	c.ServiceCIDR = facts.ControlPlane.ServiceCIDR()
	c.PodCIDR = ""
	for _, dnsName := range facts.ControlPlane.ServingCert.DNSNames {
		if strings.HasPrefix(dnsName, "kubernetes.default.svc.") {
			c.CertSANs = append([]string{dnsName}, c.CertSANs...)
		}
	}
	n := Node{Name: name, IP: facts.ControlPlane.AdvertiseAddress()}
	return script.Vars{"config": initConfig(c, n, ""), "staging": staging, "staging_config": initConfig(c, n, staging)}
}
