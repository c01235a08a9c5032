package restore

import (
	"context"
	_ "embed" // For the shell library.
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/script"
)

//go:embed restore.sh
var stepsLibrary string

// NewID returns the ID of a restore that begins now.
func NewID(now time.Time) string { return now.UTC().Format("20060102T150405Z") }

// revisionAt returns the revision that a restore starts from. Clients keep stale caches if it ever goes back.
// A fixed bump would do so the second time that an archive is restored, and the last live revision may be unknown.
// So it follows the clock, which here runs faster than any cluster writes.
func revisionAt(now time.Time) int64 {
	const perSecond = 10_000
	return now.Unix() * perSecond
}

// Steps makes the scripts of one restore.
type Steps struct {
	Source Source
	Mark   host.RestoreMark
	// Cluster is as it will be, and First the control plane that it starts from.
	Cluster kubeadm.Cluster
	First   kubeadm.Node
}

func (s Steps) script(name, call string, vars script.Vars) remote.Script {
	common := script.Vars{"id": s.Mark.ID, "aside": AsideDir(s.Mark.ID), "dir": s.Source.Dir}
	return kubeadm.ControlPlaneScript(name, call, common.With(vars), etcd.Library, stepsLibrary)
}

func (s Steps) bareConfig(etcdTag string, loopbackOnly bool) string {
	bare := s.Source.bare()
	bare.EtcdTag = etcdTag
	bare.LoopbackOnly = loopbackOnly
	return bare.Config(s.Cluster, s.First)
}

// SaveSurvivor returns the script that fills the source's directory from the host's own member.
func (s Steps) SaveSurvivor() remote.Script {
	return s.script("save etcd's data", "save_survivor", nil)
}

// Upload sends an archive's snapshot to the first control plane. It travels compressed, and no plain copy is made on this computer.
func (s Steps) Upload(ctx context.Context, first host.Handle) error {
	if err := first.RunLocked(ctx, s.script("make room for the snapshot", "clear_work", nil)); err != nil {
		return err
	}
	stream, err := s.Source.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	upload := s.script("upload the snapshot", "tar -xzf - -C $work "+backup.DatabaseName, nil)
	upload.Input = stream
	plan.Doing(ctx, upload.Name)
	_, err = first.Run(ctx, upload)
	return err
}

// Stage returns the script that restores the snapshot beside the data that is in use.
func (s Steps) Stage(now time.Time) remote.Script {
	return s.script("unpack the snapshot", "stage_data", script.Vars{
		"config":              s.bareConfig("", false),
		"config_with_etcd_35": s.bareConfig("3.5.24-0", false),
		"config_with_etcd_36": s.bareConfig("3.6.5-0", false),
		"database_hash":       s.Source.DatabaseHash,
		"revision":            strconv.FormatInt(s.Source.Revision, 10),
		"wanted_revision":     strconv.FormatInt(revisionAt(now), 10),
		"least_bump":          "1000000000",
		"name":                s.First.Name,
		"peer_url":            "https://" + net.JoinHostPort(kubeadm.FirstIP(s.First.IP), "2380"),
	})
}

// StopFirst returns the script that marks the first control plane, and sets its cluster aside.
func (s Steps) StopFirst() remote.Script {
	return s.setAside(s.First.IP, `mark_restore "$staged"`, "set_aside_cluster")
}

// StopOther returns the script that sets another control plane's cluster aside, and gives it the files that its join does not bring.
func (s Steps) StopOther(nodeIP string) remote.Script {
	return s.setAside(nodeIP, "rm -rf $own/restore.json $work", "set_aside_cluster", s.installCalls(false))
}

func (s Steps) setAside(nodeIP string, calls ...string) remote.Script {
	marker := s.Cluster.Marker(true)
	marker.NodeIP = nodeIP
	vars := script.Vars{"staged": s.Mark.At(host.Staged), "set_aside_marker": marker.At(host.Restoring)}
	return s.script("stop the control plane", strings.Join(calls, "\n"), vars)
}

// Install returns the script that puts the keys and the staged data in place.
func (s Steps) Install() remote.Script {
	return s.script("install the data", s.installCalls(true)+"install_data", script.Vars{"installed": s.Mark.At(host.Installed)})
}

func (s Steps) installCalls(first bool) string {
	var calls strings.Builder
	for _, path := range s.Source.filesFor(first) {
		file := s.Source.Files[path]
		fmt.Fprintf(&calls, "install_file %o %s '%s'\n", file.Mode.Perm(), shellescape.Quote(path), base64.StdEncoding.EncodeToString(file.Data))
	}
	return calls.String()
}

// StartBare starts etcd and an API server that no controller or kubelet talks to, so that the data can be edited first.
func (s Steps) StartBare(ctx context.Context, first host.Handle, loopbackOnly bool) error {
	vars := script.Vars{"config": s.bareConfig("", loopbackOnly)}
	if err := first.RunLocked(ctx, s.script("start etcd", "start_etcd", vars)); err != nil {
		return err
	}
	// Alarms travel in a snapshot, and would keep the API from writing.
	if err := etcd.ClearAlarms(ctx, first); err != nil {
		return err
	}
	return first.RunLocked(ctx, s.script("start the API server", "start_bare_api", vars))
}

// Start returns the script that starts the whole control plane with that config. The host's Node may be nil.
func (s Steps) Start(config string, n *corev1.Node) remote.Script {
	return s.script("start the control plane", "start_cluster", script.Vars{
		"config":         config,
		"bridge_address": bridgeAddress(n),
		"member_marker":  s.Cluster.Marker(true).At(host.Done),
		"started":        s.Mark.At(host.Started),
	})
}

// RestartKubelet returns the script that brings a worker back to the cluster. Its Node may be nil.
func (s Steps) RestartKubelet(n *corev1.Node) remote.Script {
	return s.script("restart the kubelet", "restart_kubelet", script.Vars{"endpoint": s.Cluster.Endpoint, "bridge_address": bridgeAddress(n)})
}

// FitNetwork returns the script that readies a control plane's pod network for its join. Its Node may be nil.
func (s Steps) FitNetwork(n *corev1.Node) remote.Script {
	return s.script("check the pod network", "drop_stale_bridge", script.Vars{"bridge_address": bridgeAddress(n)})
}

// Finish returns the script that removes the mark.
func (s Steps) Finish() remote.Script {
	return s.script("end the restore", "rm -f $own/restore.json", nil)
}

// bridgeAddress returns the first address of a Node's IPv4 pod range, as Flannel writes it. It is empty if there is none.
func bridgeAddress(n *corev1.Node) string {
	if n == nil {
		return ""
	}
	for _, text := range n.Spec.PodCIDRs {
		if pods, err := netip.ParsePrefix(text); err == nil && pods.Addr().Is4() {
			return netip.PrefixFrom(pods.Addr().Next(), pods.Bits()).String()
		}
	}
	return ""
}
