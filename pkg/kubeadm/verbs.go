package kubeadm

import (
	"context"
	_ "embed" // For the shell libraries.
	"fmt"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

var (
	//go:embed scripts/member.sh
	memberLibrary string
	//go:embed scripts/boot.sh
	bootLibrary string
	//go:embed scripts/upgrade.sh
	upgradeLibrary string
	//go:embed scripts/certs.sh
	certsLibrary string
)

// Marker returns the progress marker of a member.
func (c Cluster) Marker(ownsEtcdData bool) host.ProgressMarker {
	marker := host.ProgressMarker{Cluster: c.Name, Etcd: ownsEtcdData, Restored: c.Restored}
	// While a CA is being replaced there are two, and neither will always be the host's first.
	if len(c.CAHashes) == 1 {
		marker.CAHash = c.CAHashes[0]
	}
	return marker
}

func markerVars(marker host.ProgressMarker, stage host.Stage) script.Vars {
	return script.Vars{
		"begun":      marker.At(stage),
		"ended":      marker.At(host.Done),
		"own_etcd":   script.Flag(marker.Etcd),
		"cri_socket": criSocket,
	}
}

// Init returns the script that makes a cluster, or finishes one.
func Init(c Cluster, n Node) remote.Script {
	// kubeadm insists on a token. With a fixed ID, a rerun deletes the one of a run that failed.
	token := NewToken(0, "")
	token.ID = "kminit"
	encryption, key := newEncryptionConfig()
	vars := markerVars(c.Marker(true), host.Initializing).With(script.Vars{
		"config":     initConfig(c, n, "", initToken{token.String(), "15m"}),
		"token_id":   token.ID,
		"encryption": encryption,
	})
	s := script.New("kubeadm init", "init_cluster", vars, memberLibrary)
	s.Secrets = []string{token.secret, key}
	return s
}

// MarkInitialized returns the script that adds the new CA to the first control plane's marker.
func MarkInitialized(c Cluster) remote.Script { return c.Marker(true).Write(host.Done) }

// Files are the contents of files, by path.
type Files map[string]string

// ReadShared fetches the CAs and the encryption key from a control plane. kubeadm's own upload would leave out the key.
func ReadShared(ctx context.Context, c Cluster, controlPlane host.Handle) (Files, error) {
	var call strings.Builder
	for i, path := range c.sharedFiles() {
		fmt.Fprintf(&call, "say_file %d %s\n", i, shellescape.Quote(path))
	}
	text, err := controlPlane.Run(ctx, script.New("read the cluster's keys", call.String(), nil))
	if err != nil {
		return nil, err
	}
	output := script.Parse(text)
	files := Files{}
	for i, path := range c.sharedFiles() {
		files[path] = string(output.File(strconv.Itoa(i)))
		if files[path] == "" {
			return nil, plan.Failf(reason.MissingKey, "it lacks %s", path).Thenf("restore that file, or join this control plane by hand")
		}
	}
	return files, nil
}

// Join returns the script that makes a host a member. A control plane needs the shared files.
func Join(c Cluster, n Node, token *Token, shared Files) remote.Script {
	calls := []string{`mark "$begun"`}
	for _, path := range c.sharedFiles() {
		if content, found := shared[path]; found {
			calls = append(calls, shellescape.QuoteCommand([]string{"share", path, content}))
		}
	}
	calls = append(calls, "join_cluster")
	vars := markerVars(c.Marker(n.ControlPlane && c.HasStackedEtcd()), host.Joining)
	vars["config"] = joinConfig(c, n, token)
	s := script.New("kubeadm join", strings.Join(calls, "\n"), vars, memberLibrary)
	s.Secrets = []string{token.secret}
	return s
}

// DropCloudProvider returns the script that restarts the kubelet without the external cloud provider.
func DropCloudProvider() remote.Script {
	return script.New("restart the kubelet", "drop_cloud_provider", nil, memberLibrary)
}

// Reset returns the script that takes the cluster off a host.
// The caller has to remove the host's member of etcd, since kubeadm only tries.
func Reset(c Cluster, facts host.Facts) remote.Script {
	vars := markerVars(c.Marker(facts.OwnsEtcdData()), host.Resetting)
	return script.New("kubeadm reset", "reset_host", vars, memberLibrary)
}

// Download returns the script that fetches the packages of the cluster's version, so that an upgrade does not stop for them.
func Download(c Cluster) remote.Script {
	return c.Software().Script("download the packages", "download", nil, upgradeLibrary)
}

// Upgrade returns the script that moves a member to the cluster's version. The first control plane moves the cluster itself.
func Upgrade(c Cluster, facts host.Facts, first bool) remote.Script {
	call := "upgrade node"
	if first {
		call = `upgrade apply "$version" --yes`
	}
	vars := markerVars(c.Marker(facts.OwnsEtcdData()), host.Upgrading)
	vars["drop_pause_flag"] = script.Flag(c.Software().AtLeast("1.35"))
	return c.Software().Script("kubeadm upgrade", call, vars, upgradeLibrary)
}

// Renew returns the script that renews a control plane's certificates, and gives that of the API server the cluster's names.
func Renew(c Cluster, name string, facts host.Facts) remote.Script {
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
	vars := script.Vars{
		"config":         initConfig(c, n, ""),
		"staging":        staging,
		"staging_config": initConfig(c, n, staging),
		"renew_kubelet":  script.Flag(!facts.Bootstrapped() || facts.KubeletName == ""),
	}
	return ControlPlaneScript("renew the certificates", "renew", vars, certsLibrary)
}
