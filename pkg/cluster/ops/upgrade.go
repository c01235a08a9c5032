package ops

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/etcd"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// UpgradeOptions are the flags of an upgrade.
type UpgradeOptions struct {
	Drain node.Drain
	// MaxUnavailable is how many workers may be out of service at once.
	MaxUnavailable int
	// NoBackup leaves out the archive that a backups section has made first.
	NoBackup bool
}

// Upgrade plans to move every host to the spec's version.
func Upgrade(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, options UpgradeOptions) (*plan.Plan, error) {
	seen, err := observeUpgrade(ctx, session, spec, state, options.Drain)
	if err != nil {
		return nil, err
	}
	if !options.NoBackup && seen.Cluster.Version != spec.Cluster.Version {
		seen.backup = backupFirst(ctx, session, spec, seen.State)
	}
	return planUpgrade(session, spec, seen, options)
}

// upgradeState is what an upgrade has seen, beyond the hosts and Nodes.
type upgradeState struct {
	cluster.State
	now time.Time
	// drains are by Node.
	drains map[string]node.DrainForecast
	dns    dnsState
	// backup is nil if none is to be taken.
	backup *plan.Task
}

func observeUpgrade(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State, drain node.Drain) (upgradeState, error) {
	state, err := waitForAPIRestart(ctx, session, spec, state)
	if err == nil {
		err = checkUpgradable(spec, state)
	}
	if err == nil && state.Cluster.Version != spec.Cluster.Version {
		err = addons.CheckUpgrade(ctx, session.API(), spec.File)
	}
	if err != nil {
		return upgradeState{}, err
	}
	seen := upgradeState{State: state, now: time.Now(), drains: map[string]node.DrainForecast{}}
	seen.dns = observeDNS(ctx, session.API())
	for _, h := range state.Hosts {
		if len(state.Nodes) > 1 && hasNode(h) && isBehind(spec, h) {
			seen.drains[h.NodeName] = drain.Forecast(ctx, session.API(), h.NodeName)
		}
	}
	return seen, nil
}

// waitForAPIRestart looks again if a rerun has come while the API server that the last run has replaced is still starting.
func waitForAPIRestart(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (cluster.State, error) {
	controlPlanes := state.Hosts.JoinedControlPlanes()
	if state.Phase == cluster.Running || !controlPlanes.Any(isHalfUpgraded) {
		return state, nil
	}
	session.Note("Waiting for the API server, which an earlier upgrade has restarted.")
	bounded, cancel := context.WithTimeout(ctx, min(session.Timeout, 3*time.Minute))
	defer cancel()
	if kube.RetryTransient(bounded, func(ctx context.Context) error { return session.Connect(ctx, controlPlanes) }) != nil {
		return state, nil // It has the better error.
	}
	return cluster.Observe(ctx, session, spec)
}

func hasNode(h *cluster.Host) bool { return h.State == cluster.Joined && h.Node != nil }

func isHalfUpgraded(h *cluster.Host) bool { return h.Facts.Marker.Stage == host.Upgrading }

// isBehind reports whether a joined host has yet to be moved to the spec's version.
func isBehind(spec cluster.Spec, h *cluster.Host) bool {
	target := spec.Cluster.Version
	switch {
	case isHalfUpgraded(h), h.Facts.Kubelet != target:
		return true
	case h.Facts.RunsAPIServer() && h.Facts.ControlPlane.Version() != target:
		return true
	case h.Node.Status.NodeInfo.KubeletVersion == target:
		return false
	default:
		// The Node of a host that we have only just upgraded reports a moment later.
		return spec.Cluster.Packages.Preinstalled || !node.CordonedFor(h.Node, node.ForUpgrade)
	}
}

// upgrade is the draft of an upgrade.
type upgrade struct {
	draft
	seen    upgradeState
	options UpgradeOptions
}

func planUpgrade(session *cluster.Session, spec cluster.Spec, seen upgradeState, options UpgradeOptions) (*plan.Plan, error) {
	if err := checkUpgradable(spec, seen.State); err != nil {
		return nil, err
	}
	u := upgrade{draft: newDraft(session, spec, seen.State), seen: seen, options: options}
	u.wanted.Version = spec.Cluster.Version
	pending, gate := u.planChecks()

	u.planBalance()

	// All hosts get their images first, since kube-proxy moves everywhere at once.
	downloads := map[*cluster.Host]*plan.Task{}
	var stage []*plan.Task
	for _, h := range pending {
		downloads[h] = u.download(h).task(h, plan.Prepare, gate...)
		stage = append(stage, downloads[h])
	}
	u.plan.Add("Download", stage...)
	for _, h := range pending.ControlPlanes() {
		gate = append(gate, downloads[h])
	}

	movesCluster := u.state.Cluster.Version != u.wanted.Version
	if movesCluster && u.wanted.HasStackedEtcd() {
		snapshot := u.snapshotOn(u.state.HealthyControlPlane, seen.now, gate...)
		u.plan.Add("Take a snapshot", snapshot)
		gate = append(gate, snapshot)
	}
	var turns []turn
	for _, h := range pending {
		first := movesCluster && h.Spec.IsControlPlane() && h == pending.ControlPlanes()[0]
		turns = append(turns, u.turnOf(h, first, downloads[h]))
	}
	taken := u.planRolling(u.rolling(), turns, gate...)
	u.planDNSReturn(seen.dns, taken)
	startWithBackup(u.plan, seen.backup)

	u.warnOfUnlistedNodes("not in the file, and not upgraded: %s")
	if len(pending) > 0 && !u.drains() {
		u.findings.Warnf("the only Node is not drained, since its pods have nowhere to go; the API is unreachable for a minute")
	}
	return u.finish(), nil
}

// planChecks adds a result for each Node that cannot be upgraded, or has been.
// It returns the others, and the failures that stop them all: those of control planes.
func (u upgrade) planChecks() (pending cluster.Hosts, gate []*plan.Task) {
	var results []*plan.Task
	for _, h := range u.state.Hosts.Where(func(h *cluster.Host) bool { return h.Spec.IsNode() }) {
		u.check(h)
		failed := u.failedTask(h, plan.Upgrade)
		switch {
		case failed != nil:
			results = append(results, failed)
		case isBehind(u.spec, h), node.CordonedFor(h.Node, node.ForUpgrade):
			pending = append(pending, h)
		default:
			results = append(results, hostTask(h, plan.Upgrade, "", nil))
		}
		if failed != nil && h.Spec.IsControlPlane() {
			gate = append(gate, failed)
		}
	}
	u.plan.Add("Check", results...)
	return outOfServiceFirst(pending, node.ForUpgrade), gate
}

func (u upgrade) check(h *cluster.Host) {
	switch {
	case !u.findings.Clear(h):
	case !hasNode(h):
		u.findings.AddProblem(h, plan.Failf(reason.NotJoined, "it is %s, and has no Node", h.State).
			Thenf("run `kubectl machines cluster apply` with the cluster's version, or leave the host out"))
	case isBehind(u.spec, h):
		u.checker().CheckUpgrade(h)
		u.findings.AddProblem(h, u.seen.drains[h.NodeName].Err)
	}
}

func (u upgrade) drains() bool { return len(u.state.Nodes) > 1 }

func (u upgrade) download(h *cluster.Host) *sequence {
	s := &sequence{}
	u.addRepairs(s, h)
	if !u.wanted.Packages.Preinstalled && isBehind(u.spec, h) {
		s.add(u.run(h, kubeadm.Download(u.wanted)), "download the packages")
	}
	u.addImports(s, h)
	return s
}

// snapshotOn returns the step that saves etcd's data and the keys on a control plane.
func (d draft) snapshotOn(h *cluster.Host, now time.Time, needs ...*plan.Task) *plan.Task {
	script, dir := etcd.Snapshot(now)
	task := hostTask(h, plan.Create, "etcd's data, and the keys", d.run(h, script), needs...)
	task.Target = plan.Target{Kind: "Snapshot", Name: h.String() + ":" + dir}
	return task
}

func (u upgrade) rolling() rolling {
	r := rolling{
		action:         plan.Upgrade,
		stage:          "Upgrade",
		maxUnavailable: u.options.MaxUnavailable,
		cordon:         node.ForUpgrade,
	}
	if u.drains() {
		r.drain = &u.options.Drain
	}
	return r
}

// turnOf returns a host's turn. The first control plane moves the cluster itself, whatever it has installed.
func (u upgrade) turnOf(h *cluster.Host, first bool, download *plan.Task) turn {
	t := turn{host: h, detail: "uncordon", needs: plan.NonNil(download), halfDone: isHalfUpgraded(h), notBack: u.notUpgraded}
	if !first && !isBehind(u.spec, h) {
		return t
	}
	t.change = u.run(h, kubeadm.Upgrade(u.wanted, h.Facts, first))
	t.stopsAPI = h.Facts.RunsAPIServer()
	t.detail = fmt.Sprintf("%s to %s", h.Node.Status.NodeInfo.KubeletVersion, u.wanted.Version)
	if !u.wanted.Packages.Preinstalled {
		t.detail += ", containerd " + h.Facts.Containerd + " to the latest package"
	}
	if u.drains() {
		t.detail = "drain, " + t.detail + ", uncordon"
	}
	return t
}

// notUpgraded says what a Node still lacks after its host's upgrade.
func (u upgrade) notUpgraded(ctx context.Context, n *corev1.Node) string {
	if cause := node.NotReady(n); cause != "" {
		return cause
	}
	if got := n.Status.NodeInfo.KubeletVersion; got != u.wanted.Version {
		return "its kubelet still has " + got
	}
	if !node.IsControlPlane(n) {
		return ""
	}
	pods, err := u.session.API().Pods().List(ctx, metav1.NamespaceSystem, "tier=control-plane")
	if err != nil {
		return err.Error()
	}
	isReady := func(status corev1.ContainerStatus) bool { return status.Ready }
	for _, pod := range pods {
		if pod.Spec.NodeName == n.Name && !slices.ContainsFunc(pod.Status.ContainerStatuses, isReady) {
			return "pod " + pod.Name + " is not ready"
		}
	}
	return ""
}
