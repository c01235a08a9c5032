package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Upgrade plans to move every host to the file's version. At most `batch` workers are out of service at once.
func (c *Cluster) Upgrade(ctx context.Context, drain node.Drain, batch int) (*plan.Plan, error) {
	c.outwaitRestart(ctx)
	if err := cmp.Or(c.exists(), c.apiErr, c.etcdErr); err != nil {
		return nil, err
	}
	if err := c.checkSkew(); err != nil {
		return nil, err
	}
	if c.Cluster.Version != c.File.KubernetesVersion {
		if err := addons.CheckUpgrade(ctx, c.Client, c.File); err != nil {
			return nil, err
		}
	}
	from := c.Cluster.Version
	c.Cluster.Version = c.File.KubernetesVersion
	var settled, gate, downloads, controlPlanes, workers []*plan.Task
	var pending []*node.Host
	for _, h := range c.Hosts {
		behind := h.IsNode() && c.checkUpgrade(ctx, h, drain)
		switch refusal := h.Refusal(plan.Upgrade); {
		case !h.IsNode():
		case refusal != nil:
			if settled = append(settled, refusal); h.Is(clusterfile.ControlPlane) {
				gate = append(gate, refusal)
			}
		case behind:
			pending = append(pending, h)
		default:
			settled = append(settled, h.Task(plan.Upgrade, "", nil))
		}
	}
	c.Describe()
	c.Plan.Add("Check", settled...)

	// All hosts get their images first, since kube-proxy moves everywhere at once.
	fetched := node.Steps{}
	for _, h := range pending {
		fetched[h] = c.download(h, gate)
		downloads = append(downloads, fetched[h])
	}
	c.Plan.Add("Download", node.Present(downloads...)...)
	for _, h := range pending {
		if h.Is(clusterfile.ControlPlane) {
			gate = append(gate, fetched[h])
		}
	}
	if from != c.Cluster.Version && c.Cluster.OwnEtcd() {
		controlPlanes = append(controlPlanes, c.snapshot(gate))
	}
	first := from != c.Cluster.Version
	for _, h := range pending {
		if h.Is(clusterfile.ControlPlane) {
			controlPlanes, first = append(controlPlanes, c.upgrade(h, drain, first, gate...)), false
		}
	}
	c.Plan.AddSerial("Upgrade control planes", controlPlanes...)
	for _, h := range pending {
		if !h.Is(clusterfile.ControlPlane) {
			// Each waits for one before it, so a release that breaks hosts stops at one batch.
			needs := slices.Concat(gate, controlPlanes, []*plan.Task{fetched[h]}, workers[max(0, len(workers)-batch):max(0, len(workers)-batch+1)])
			workers = append(workers, c.upgrade(h, drain, false, needs...))
		}
	}
	c.Plan.Add("Upgrade workers", workers...)
	if unlisted := c.unlisted(); len(unlisted) > 0 {
		c.Plan.Warn("not in the file, and not upgraded: " + plan.Listed(unlisted, ", "))
	}
	if len(pending) > 0 && len(c.Nodes) == 1 {
		c.Plan.Warn("the only Node is not drained, since its pods have nowhere to go; the API is away for a minute")
	}
	return &c.Plan, nil
}

// outwaitRestart is for a rerun that comes while the API server that the last run has replaced is still starting.
func (c *Cluster) outwaitRestart(ctx context.Context) {
	if c.apiErr == nil || !slices.ContainsFunc(c.members, func(h *node.Host) bool { return h.Mark.Stage == kubeadm.Upgrading }) {
		return
	}
	c.Dialer.Terminal.Note("Waiting for the API server, which an earlier upgrade has restarted.")
	patience, cancel := context.WithTimeout(ctx, min(c.Timeout, 3*time.Minute))
	defer cancel()
	if node.Persist(patience, func(ctx context.Context) error { return c.Connect(ctx, c.members...) }) == nil {
		c.apiErr = nil
		if err := c.identify(ctx); err != nil {
			c.apiErr = err
		}
		c.Cluster.Packages = c.File.Packages
		c.Classify(c.Hosts...)
	}
}

// checkSkew follows Kubernetes' rules on which versions may meet.
func (c *Cluster) checkSkew() error {
	var problems plan.Problems
	target := version.MustParseSemantic(c.File.KubernetesVersion)
	check := func(what, text string, behind uint) {
		current, err := version.ParseSemantic(text)
		switch {
		case err != nil:
		case target.LessThan(current):
			problems.Add(plan.Failf("Downgrade", "%s has %s, and v%s would be a downgrade", what, text, target).Thenf("set kubernetesVersion to %s or later", text))
		case target.Major() != current.Major() || target.Minor() > current.Minor()+behind:
			problems.Add(plan.Failf("SkipsMinor", "%s has %s, which is too far behind v%s", what, text, target).Thenf("go one minor at a time: first bring it to v1.%d", current.Minor()+1))
		}
	}
	if check("the cluster", c.Cluster.Version, 1); len(problems) > 0 {
		return problems
	}
	for _, h := range c.Serving() {
		check("the API server on "+h.String(), h.APIVersion(), 1)
	}
	for _, n := range c.Nodes {
		check("the kubelet of "+n.Name, n.Status.NodeInfo.KubeletVersion, 3)
		if node.IsControlPlane(n) && slices.Contains(c.unlisted(), n.Name) {
			problems.Add(plan.Failf("UnlistedControlPlane", "the control plane %s is not in the file", n.Name).Thenf("add it, since all have to move together"))
		}
	}
	if unwell := c.Members.Unwell(); len(unwell) > 0 {
		problems.Add(plan.Failf("EtcdUnhealthy", "etcd's member %s is not well, and an upgrade stops each of the others in turn", plan.Listed(unwell, " and ")).
			Thenf("start it again, or run `kubectl machines node remove %s --unreachable`", unwell[0]))
	}
	return problems.Err()
}

// checkUpgrade reports whether the host has yet to be upgraded, or an upgrade of it yet to be finished.
func (c *Cluster) checkUpgrade(ctx context.Context, h *node.Host, drain node.Drain) bool {
	if h.State != node.Joined || h.Node == nil {
		if len(h.Problems) == 0 {
			h.Refuse("NotJoined", "run `kubectl machines cluster apply` with the cluster's version, or leave the host out", "it is %s, and has no Node", h.State)
		}
		return false
	}
	if !c.behind(h) {
		return h.Node.Annotations[node.CordonedAnnotation] != ""
	}
	c.CheckUpgrade(h)
	if len(c.Nodes) > 1 {
		_, err := drain.Check(ctx, c.Client, h.NodeName())
		h.Problems.Add(err)
	}
	return true
}

func (c *Cluster) behind(h *node.Host) bool {
	target := c.Cluster.Version
	return h.Mark.Stage == kubeadm.Upgrading || h.Kubelet != target || h.IsControlPlane() && h.APIVersion() != target ||
		// The Node of a host that has only just finished reports a moment later.
		h.Node.Status.NodeInfo.KubeletVersion != target && (h.Node.Annotations[node.CordonedAnnotation] == "" || c.Cluster.Packages.Preinstalled)
}

func (c *Cluster) download(h *node.Host, needs []*plan.Task) *plan.Task {
	archives := c.MissingImages(h)
	details, packages := slices.Concat(h.Repairs, node.Imports(archives)), !c.Cluster.Packages.Preinstalled && c.behind(h)
	if packages {
		details = append(details, "download the packages")
	}
	if len(details) == 0 {
		return nil
	}
	return h.Task(plan.Prepare, strings.Join(details, ", "), func(ctx context.Context) error {
		if len(h.Repairs) > 0 {
			if err := h.Change(ctx, kubeadm.Repair(c.Cluster)); err != nil {
				return err
			}
		}
		if packages {
			if err := h.Change(ctx, kubeadm.Download(c.Cluster)); err != nil {
				return err
			}
		}
		return h.Import(ctx, archives)
	}, needs...)
}

func (c *Cluster) snapshot(needs []*plan.Task) *plan.Task {
	script, dir := kubeadm.Snapshot(time.Now())
	task := c.Peer.Task(plan.Create, "etcd's data, and the keys", func(ctx context.Context) error { return c.Peer.Change(ctx, script) }, needs...)
	task.Target = plan.Target{Kind: "Snapshot", Name: c.Peer.String() + ":" + dir}
	return task
}

func (c *Cluster) upgrade(h *node.Host, drain node.Drain, first bool, needs ...*plan.Task) *plan.Task {
	name, behind := h.NodeName(), c.behind(h) || first
	drain.Unfit = h.Mark.Stage == kubeadm.Upgrading
	detail := fmt.Sprintf("%s to %s", h.Node.Status.NodeInfo.KubeletVersion, c.Cluster.Version)
	if !c.Cluster.Packages.Preinstalled {
		detail += ", containerd " + h.Containerd + " to the latest package"
	}
	if !behind {
		detail = "uncordon"
	} else if len(c.Nodes) > 1 {
		detail = "drain, " + detail + ", uncordon"
	}
	return h.Task(plan.Upgrade, detail, func(ctx context.Context) error {
		err := h.Hold(ctx)
		if err == nil && behind && len(c.Nodes) > 1 {
			err = drain.Run(ctx, c.Client, name)
		}
		if err == nil && behind {
			err = h.Change(ctx, kubeadm.Upgrade(c.Cluster, h.Facts, first))
		}
		if err != nil {
			return err
		}
		plan.Doing(ctx, "wait until it is ready")
		if _, err := c.AwaitNode(ctx, name, func(n *corev1.Node) string { return c.notUpgraded(ctx, n) }); err != nil {
			return err
		}
		return node.Uncordon(ctx, c.Client, name)
	}, needs...)
}

func (c *Cluster) notUpgraded(ctx context.Context, n *corev1.Node) string {
	if cause := node.NotReady(n); cause != "" {
		return cause
	}
	if got := n.Status.NodeInfo.KubeletVersion; got != c.Cluster.Version {
		return "its kubelet still has " + got
	}
	if !node.IsControlPlane(n) {
		return ""
	}
	pods, err := c.Client.Pods().List(ctx, metav1.NamespaceSystem, "tier=control-plane")
	if err != nil {
		return err.Error()
	}
	for _, pod := range pods {
		ready := func(status corev1.ContainerStatus) bool { return status.Ready }
		if pod.Spec.NodeName == n.Name && !slices.ContainsFunc(pod.Status.ContainerStatuses, ready) {
			return "pod " + pod.Name + " is not ready"
		}
	}
	return ""
}
