package cluster

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// kubeadm's minimums for a control plane.
const (
	fewestCPUs    = 2
	leastMemoryMB = 1700
)

// MaxClockSkew is the most that a host's clock may differ from ours. Certificates and tokens forgive little more.
const MaxClockSkew = 30 * time.Second

func (c Checker) checkMachine(h *Host) {
	facts := h.Facts
	if !facts.Has("systemd") {
		c.AddProblem(h, plan.Failf(reason.UnfitHost, "it does not run systemd").Thenf("use a host with systemd"))
	}
	if facts.ClockSkew.Abs() > MaxClockSkew {
		c.AddProblem(h, plan.Failf(reason.ClockSkew, "its clock and this computer's differ by %s", facts.ClockSkew.Abs()).
			Thenf("set the clock that is wrong, as with `timedatectl set-ntp true`"))
	}
	if h.Spec.IsControlPlane() && (facts.CPUs < fewestCPUs || facts.MemoryMB < leastMemoryMB) {
		c.AddProblem(h, plan.Failf(reason.UnfitHost, "it has %s and %d MB, and a control plane needs %d and %d MB",
			plan.Count(facts.CPUs, "CPU"), facts.MemoryMB, fewestCPUs, leastMemoryMB).Thenf("use a larger host"))
	}
	if h.State != Fresh {
		return // What listens there is our own.
	}
	c.checkPortsAreFree(h, 10250)
	if h.Spec.IsControlPlane() {
		c.checkPortsAreFree(h, 6443, 2379, 2380, 10257, 10259)
	}
}

func (c Checker) checkPortsAreFree(h *Host, ports ...int) {
	for _, port := range ports {
		if slices.Contains(h.Facts.Ports, port) {
			c.AddProblem(h, plan.Failf(reason.PortInUse, "something listens on port %d", port).Thenf("stop what `ss -tlnp` shows there"))
		}
	}
}

// checkPackages finds out whether the host can get the wanted version, and run it.
func (c Checker) checkPackages(h *Host) {
	facts, software := h.Facts, c.Wanted.Software()
	if facts.Has("cgroup-v1") && software.AtLeast("1.35") {
		c.AddProblem(h, plan.Failf(reason.UnfitHost, "it uses cgroup v1, which Kubernetes %s refuses", software.Version).
			Thenf("boot it with systemd.unified_cgroup_hierarchy=1"))
	}
	switch {
	case facts.HasPackages(software):
	case software.Packages.Preinstalled && software.NeedsConntrack() && !facts.Has("conntrack"):
		c.AddProblem(h, plan.Failf(reason.MissingPackages, "packages are to be preinstalled, and kubeadm %s needs conntrack", software.Version).
			Thenf("install it, or set packages to install"))
	case software.Packages.Preinstalled:
		const cause = "packages are to be preinstalled, and it needs containerd, curl, and kubeadm and kubelet %s; it has kubeadm %s and kubelet %s"
		c.AddProblem(h, plan.Failf(reason.MissingPackages, cause, software.Version, cmp.Or(facts.Kubeadm, "none"), cmp.Or(facts.Kubelet, "none")).
			Thenf("install them, or set packages to install"))
	case !facts.CanInstallPackages():
		c.AddProblem(h, plan.Failf(reason.MissingPackages, "%s has neither apt nor dnf", facts.System).
			Thenf("install containerd, curl, kubeadm and kubelet yourself, and set packages to preinstalled"))
	}
}

// checkContainerd refuses a containerd that the kubelet cannot use, and warns of one that is merely untested.
func (c Checker) checkContainerd(h *Host) {
	release, software := h.Facts.Containerd, c.Wanted.Software()
	switch {
	case !software.RunsOnContainerd(release):
		c.AddProblem(h, plan.Failf(reason.UnfitHost, "it has containerd %s, and Kubernetes %s needs %s or later", release, software.Version, software.OldestContainerd()).
			Thenf("upgrade containerd on it; Docker's repository has recent releases, as containerd.io"))
	case !software.IsTestedOnContainerd(release):
		c.Warnf("containerd %s is expected to work, but for Kubernetes %s its makers recommend %s, or a later patch",
			release, software.Version, strings.Join(software.TestedContainerd(), ", "))
	}
}

// CheckUpgrade finds out whether a joined host can run the wanted version.
// Where we install the packages, the upgrade brings the latest containerd too, whose version only the download can tell.
func (c Checker) CheckUpgrade(h *Host) {
	c.checkPackages(h)
	software := c.Wanted.Software()
	if software.Packages.Preinstalled {
		c.checkContainerd(h)
	} else if !software.RunsOnContainerd(h.Facts.Containerd) {
		c.WarnOf(h, "it has containerd %s, and is upgraded only if its repositories have %s or later", h.Facts.Containerd, software.OldestContainerd())
	}
}

// checkBalancer finds out whether a host can run the cluster's HAProxy, and whether anything would use it.
func (c Checker) checkBalancer(h *Host) {
	if c.keepsOneControlPlaneAsEndpoint() && !h.Facts.Owns(c.Wanted.EndpointHost()) {
		c.WarnOf(h, "nothing will use this load balancer: the cluster's endpoint is %s, a control plane's own address; --change-endpoint moves it", c.Wanted.Endpoint)
	}
	if endpoint.BlockIn(h.Facts.HAProxy).Cluster != "" {
		return
	}
	port := c.checkRoomForHAProxy(h)
	if h.Facts.Firewall != "" {
		c.WarnOf(h, "%s is active, and is left as it is; open %d/tcp", h.Facts.Firewall, port)
	}
}

// checkLocalBalancer finds out whether a Node can run a HAProxy of its own.
func (c Checker) checkLocalBalancer(h *Host) {
	if h.Facts.LocalHAProxy.Config == "" {
		c.checkRoomForHAProxy(h)
	}
}

// checkRoomForHAProxy returns the port that it would listen on.
func (c Checker) checkRoomForHAProxy(h *Host) int {
	_, text, _ := net.SplitHostPort(c.Wanted.Endpoint)
	port, _ := strconv.Atoi(text) // The endpoint has been checked.
	c.checkPortsAreFree(h, port)
	hasPrograms := h.Facts.Has("haproxy") && h.Facts.Has("curl")
	if !hasPrograms && (c.Wanted.Packages.Preinstalled || !h.Facts.CanInstallPackages()) {
		c.AddProblem(h, plan.Failf(reason.MissingPackages, "it needs haproxy and curl").Thenf("install them"))
	}
	return port
}
