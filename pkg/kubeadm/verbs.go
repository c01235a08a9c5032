package kubeadm

import (
	"context"
	_ "embed" // For the shell libraries.
	"fmt"
	"maps"
	"net"
	"slices"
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
	//go:embed scripts/endpoint.sh
	endpointLibrary string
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

// calls returns a line for each file, which hands its path and its content to a function.
func (f Files) calls(function string) (lines []string) {
	for _, path := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, shellescape.QuoteCommand([]string{function, path, f[path]}))
	}
	return lines
}

// Share returns the script that stores files which all control planes have alike.
func Share(files Files) remote.Script {
	return script.New("write the API server's files", strings.Join(files.calls("share"), "\n"), nil, memberLibrary)
}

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
	calls := slices.Concat([]string{`mark "$begun"`}, shared.calls("share"), []string{"join_cluster"})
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
	return c.Software().Script("kubeadm upgrade", call, vars, RestartLibrary, upgradeLibrary)
}

// Repoint returns the script that has a host's kubeconfigs lead to the cluster's endpoint, if they lead to the former one.
// It first makes sure that the new one works from there.
func Repoint(c Cluster, former string, facts host.Facts) remote.Script {
	// A control plane's kubelet may use its own API server, which is as good as any endpoint.
	ownAPI := net.JoinHostPort(facts.ControlPlane.AdvertiseAddress(), APIPort)
	vars := script.Vars{"endpoint": c.Endpoint, "former": former, "keeps_kubelet": script.Flag(former == ownAPI)}
	return ControlPlaneScript("use the new endpoint", "repoint", vars, endpointLibrary)
}

// TryEndpoint returns the script that waits until the cluster's API answers a host at the endpoint. It changes nothing.
func TryEndpoint(c Cluster) remote.Script {
	return ControlPlaneScript("try the new endpoint", "try_endpoint", script.Vars{"endpoint": c.Endpoint}, endpointLibrary)
}
