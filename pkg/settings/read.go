// Package settings reads what a cluster file sets on a running cluster, compares that with a host, and changes the host in a way that undoes itself.
package settings

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Wanted is what a file sets, with the files that it names.
type Wanted struct {
	ControlPlane kubeadm.Settings
	// Files are those of the API server, by their path on a host.
	Files kubeadm.Files
	Nodes kubeadm.NodeSettings
	// Issuers are those of the authentication config.
	Issuers []Issuer
}

// Read returns a file's settings, or all their faults.
func Read(file *clusterfile.Cluster) (Wanted, error) {
	files, err := readFiles(file)
	var problems plan.Problems
	problems.Add(err)
	egress, err := readEgress(file)
	problems.Add(err)

	wanted := Wanted{
		ControlPlane: kubeadm.Settings{Args: argsOf(file), Digests: map[string]string{}, ImageRepository: file.ImageRepository},
		Files:        kubeadm.Files{},
		Nodes:        kubeadm.NodeSettings{Kubelet: file.Kubelet.Config, Egress: egress},
		Issuers:      files.issuers,
	}
	for name, text := range files.texts {
		wanted.ControlPlane.Digests[name] = kubeadm.Digest(text)
	}
	for name, text := range files.texts {
		wanted.Files[path.Join(wanted.ControlPlane.Dir(), name)] = text
	}
	return wanted, problems.Err()
}

// argsOf returns the file's flags, and those that follow from its other keys.
func argsOf(file *clusterfile.Cluster) map[kubeadm.Component]clusterfile.Args {
	all := map[kubeadm.Component]clusterfile.Args{}
	for _, component := range kubeadm.Components() {
		flags := clusterfile.Args{}
		if component == kubeadm.APIServer {
			flags = impliedArgs(file.APIServer)
		}
		maps.Copy(flags, file.Components()[component.Key()].Args)
		// A flag takes the place of kubeadm's list, and the cluster needs what that has.
		include(flags, "enable-admission-plugins", flags["disable-admission-plugins"], "NodeRestriction")
		include(flags, "controllers", "", "bootstrapsigner", "tokencleaner")
		if len(flags) > 0 {
			all[component] = flags
		}
	}
	return all
}

// impliedArgs also bound the audit log, which shares etcd's disk.
func impliedArgs(settings clusterfile.APIServer) clusterfile.Args {
	flags := clusterfile.Args{}
	if settings.AuditPolicy != "" {
		flags = clusterfile.Args{
			"audit-policy-file":   path.Join(kubeadm.FilesDir, auditPolicyName),
			"audit-log-path":      path.Join(kubeadm.AuditDir, "audit.log"),
			"audit-log-maxsize":   "100",
			"audit-log-maxbackup": "9",
			"audit-log-maxage":    "30",
		}
	}
	if settings.Authentication != "" {
		flags["authentication-config"] = path.Join(kubeadm.FilesDir, authenticationName)
	}
	return flags
}

// include adds items to a flag that is a list, unless the user has spoken of them there or in the other list.
func include(flags clusterfile.Args, name, otherList string, items ...string) {
	if _, stated := flags[name]; !stated {
		return
	}
	for _, item := range items {
		spokenOf := strings.Split(flags[name]+","+otherList, ",")
		if !slices.Contains(spokenOf, item) && !slices.Contains(spokenOf, "-"+item) {
			flags[name] = strings.TrimPrefix(flags[name]+","+item, ",")
		}
	}
}

func readEgress(file *clusterfile.Cluster) (host.Egress, error) {
	egress := host.Egress{ImageRepository: file.ImageRepository, Registries: maps.Clone(file.Registries)}
	if file.Proxy != nil {
		proxy := *file.Proxy
		proxy.NoProxy = slices.Concat(ownNoProxy(file), proxy.NoProxy)
		egress.Proxy = &proxy
	}
	var problems plan.Problems
	for _, name := range slices.Sorted(maps.Keys(egress.Registries)) {
		registry := egress.Registries[name]
		if registry.CA == "" {
			continue
		}
		var err error
		registry.CA, err = readCA(file.Path(registry.CA))
		problems.Add(err)
		egress.Registries[name] = registry
	}
	return egress, problems.Err()
}

// ownNoProxy is what never goes through a proxy. containerd hands its variables on to CNI plugins, which call the API by its Service.
func ownNoProxy(file *clusterfile.Cluster) []string {
	return strings.Split("localhost,127.0.0.1,::1,169.254.169.254,.svc,.cluster.local,"+file.Network.PodCIDR+","+file.Network.ServiceCIDR, ",")
}

// readCA returns only a file's certificates, so that a key beside them never reaches a host.
func readCA(path string) (string, error) {
	text, err := manifest.ReadText(path)
	if err != nil {
		return "", err
	}
	certificates, err := cert.ParseCertsPEM([]byte(text))
	encoded, encodeErr := cert.EncodeCertificates(certificates...)
	if err := cmp.Or(err, encodeErr); err != nil {
		return "", plan.Failf(reason.InvalidSetting, "%s: %w", path, err).Thenf("give a PEM file, which starts with -----BEGIN CERTIFICATE-----")
	}
	return string(encoded), nil
}
