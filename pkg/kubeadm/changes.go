package kubeadm

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Prepare installs and sets what is missing. A host at its first boot may still be busy with cloud-init.
func Prepare(c *Cluster, awaitBoot bool) remote.Script {
	return script("prepare the host", `[ ! "$await_boot" ] || ! has cloud-init || cloud-init status --wait >/dev/null || :
set_up`, c.setupVars().with(vars{"await_boot": when(awaitBoot)}), setupFiles()...)
}

// Repair undoes what an earlier release broke on a host. Pods go on running.
func Repair(c *Cluster) remote.Script {
	return script("repair the host", "take_steps $repairs", c.setupVars(), setupFiles()...)
}

// DropCloudProvider restarts the kubelet without the external cloud provider.
func DropCloudProvider() remote.Script {
	return script("restart the kubelet", "drop_cloud_provider", nil, "member")
}

// Import reads an image archive.
func Import(name string, archive io.Reader) remote.Script {
	return remote.Script{Name: "import " + name, Text: "ctr -n k8s.io images import -", Input: archive}
}

func memberVars(mark Mark, stage Stage) vars {
	return vars{"begun": mark.at(stage), "ended": mark.at(Done), "own_etcd": when(mark.Etcd), "cri_socket": criSocket}
}

// Init makes a cluster, or finishes one.
func Init(c *Cluster, n Node) remote.Script {
	// kubeadm insists on a token. With a fixed ID, a rerun deletes the one of a run that failed.
	token := NewToken(0, "")
	token.ID = "kminit"
	encryption, key := newEncryptionConfig()
	s := script("kubeadm init", "init_cluster", memberVars(Mark{Cluster: c.Name, Etcd: true}, Initializing).with(vars{
		"config": initConfig(c, n, "", initToken{token.String(), "15m"}), "token_id": token.ID, "encryption": encryption,
	}), "member")
	s.Secrets = []string{token.secret, key}
	return s
}

// Files are the contents of files, by path.
type Files map[string]string

// ReadShared fetches from a control plane the CAs and the encryption key. kubeadm's own upload would leave out the key.
func ReadShared(ctx context.Context, c *Cluster, member remote.Conn) (Files, error) {
	var call strings.Builder
	for i, file := range c.sharedFiles() {
		fmt.Fprintf(&call, "say_file %d %s\n", i, shellescape.Quote(file))
	}
	output, err := member.Run(ctx, script("read the cluster's keys", call.String(), nil))
	if err != nil {
		return nil, err
	}
	files, parsed := Files{}, parseLines(output)
	for i, file := range c.sharedFiles() {
		content, _ := base64.StdEncoding.DecodeString(parsed.one(strconv.Itoa(i)))
		if files[file] = string(content); len(content) == 0 {
			return nil, plan.Failf("MissingKey", "the control plane at %s lacks %s", member.Address, file).Thenf("restore that file, or join this control plane by hand")
		}
	}
	return files, nil
}

// Join makes a host a member. A control plane needs the shared files.
func Join(c *Cluster, n Node, token *Token, shared Files) remote.Script {
	calls := []string{`mark "$begun"`}
	for _, file := range c.sharedFiles() {
		if content, found := shared[file]; found {
			calls = append(calls, shellescape.QuoteCommand([]string{"share", file, content}))
		}
	}
	mark := Mark{Cluster: c.Name, Etcd: n.ControlPlane && c.OwnEtcd()}
	s := script("kubeadm join", strings.Join(append(calls, "join_cluster"), "\n"), memberVars(mark, Joining).with(vars{"config": joinConfig(c, n, token)}), "member")
	s.Secrets = []string{token.secret}
	return s
}

// Reset takes the cluster off a host. It leaves the member of etcd to the caller, since kubeadm only tries.
func Reset(c *Cluster, host *Facts) remote.Script {
	return script("kubeadm reset", "reset_host", memberVars(host.markFor(c), Resetting), "member")
}

// Download fetches the packages of the cluster's version, so that an upgrade does not stop for them.
func Download(c *Cluster) remote.Script {
	return script("download the packages", "download", c.setupVars(), setupFiles("upgrade")...)
}

// Upgrade moves a member to the cluster's version. The first control plane moves the cluster itself.
func Upgrade(c *Cluster, host *Facts, first bool) remote.Script {
	call := "upgrade node"
	if first {
		call = `upgrade apply "$version" --yes`
	}
	variables := c.setupVars().with(memberVars(host.markFor(c), Upgrading)).with(vars{"drop_pause_flag": when(c.AtLeast("1.35"))})
	return script("kubeadm upgrade", call, variables, setupFiles("upgrade")...)
}

// Snapshot saves etcd's data and the keys in a new directory.
func Snapshot(now time.Time) (s remote.Script, dir string) {
	dir = path.Join("/var/lib/kubectl-machines/backups", now.UTC().Format("20060102T150405Z"))
	return script("take a snapshot of etcd", "take_snapshot", vars{"backup": dir}, "etcd"), dir
}

// Renew renews a control plane's certificates, and gives that of the API server the cluster's names.
func Renew(c *Cluster, n Node, host *Facts) remote.Script {
	const staging = "/etc/kubernetes/pki.new"
	// These two come from the host, so that a wrong file cannot cut off the cluster's own clients.
	actual := *c
	actual.Endpoint, actual.ServiceCIDR, actual.PodCIDR = host.Endpoint, host.APIFlag("service-cluster-ip-range"), ""
	for _, name := range host.ServingCert.DNSNames {
		if strings.HasPrefix(name, "kubernetes.default.svc.") {
			actual.CertSANs = append([]string{name}, c.CertSANs...)
		}
	}
	return script("renew the certificates", "renew", vars{
		"config": initConfig(&actual, n, ""), "staging": staging, "staging_config": initConfig(&actual, n, staging), "renew_kubelet": when(!host.Bootstrapped() || host.KubeletName == ""),
	}, "certs")
}

// Rename sets a host's name.
func Rename(name string) remote.Script {
	return script("set the hostname", "rename", vars{"name": name}, "hostname")
}
