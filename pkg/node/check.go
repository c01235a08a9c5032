package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// kubeadm's minimums for a control plane, and the most that certificates forgive.
const (
	fewestCPUs  = 2
	leastMemory = 1700
	mostSkew    = 30 * time.Second
)

// Joins reports whether the host has yet to become a Node.
func (h *Host) Joins() bool {
	return h.IsNode() && slices.Contains([]State{Fresh, HalfInitialized, HalfJoined, HalfReset}, h.State)
}

// Check finds every problem that can be known before a change.
func (f *Fleet) Check() {
	f.checkUnique("name", (*Host).NodeName, "give one a new name with `kubectl machines node set-hostname HOST NAME`")
	f.checkUnique("machine ID", func(h *Host) string { return h.MachineID }, newMachineID)
	f.checkUnique("address", f.IP, "give each its own nodeIP")
	newNodes := 0
	for _, h := range f.Hosts {
		switch {
		case h.Joins():
			f.checkMachine(h)
			f.checkNetwork(h)
			f.checkIdentity(h)
			f.checkVersion(h)
			f.checkContainerd(h)
			f.warnOfFirewall(h)
			f.warnOfPublicVXLAN(h)
			if h.Node == nil {
				newNodes++
				f.checkRoom(h, len(f.Nodes)+newNodes)
			}
		case h.State == Joined:
			f.checkDrift(h)
			f.checkInitialization(h)
		}
		if h.Is(clusterfile.LoadBalancer) && h.Facts != nil {
			f.checkBalancer(h)
		}
	}
}

const newMachineID = "if it is a copy of another host, run `rm /etc/machine-id /var/lib/dbus/machine-id; systemd-machine-id-setup` on it, and reboot it"

func (f *Fleet) checkUnique(what string, valueOf func(*Host) string, next string) {
	holders := map[string][]*Host{}
	for _, h := range f.Hosts {
		if h.Facts != nil && h.IsNode() && valueOf(h) != "" {
			holders[valueOf(h)] = append(holders[valueOf(h)], h)
		}
	}
	for value, hosts := range holders {
		var addresses []string
		for _, h := range hosts {
			addresses = append(addresses, cmp.Or(h.Address, "localhost"))
		}
		for _, h := range hosts {
			if len(hosts) > 1 && h.Joins() {
				h.Refuse("Duplicate", next, "%s have the same %s, %s", plan.Listed(addresses, " and "), what, value)
			}
		}
	}
}

func (f *Fleet) checkMachine(h *Host) {
	if !h.Has("systemd") {
		h.Refuse("UnfitHost", "use a host with systemd", "it does not run systemd")
	}
	if h.Skew.Abs() > mostSkew {
		h.Refuse("ClockSkew", "set the clock that is wrong, as with `timedatectl set-ntp true`", "its clock and this computer's differ by %s", h.Skew.Abs())
	}
	ports := []int{10250}
	if h.Is(clusterfile.ControlPlane) {
		ports = append(ports, 6443, 2379, 2380, 10257, 10259)
		if h.CPUs < fewestCPUs || h.MemoryMB < leastMemory {
			h.Refuse("UnfitHost", "use a larger host", "it has %s and %d MB, and a control plane needs %d and %d MB", plan.Count(h.CPUs, "CPU"), h.MemoryMB, fewestCPUs, leastMemory)
		}
	}
	for _, port := range ports {
		if h.State == Fresh && slices.Contains(h.Ports, port) {
			h.Refuse("PortInUse", "stop what `ss -tlnp` shows there", "something listens on port %d", port)
		}
	}
}

// checkVersion finds out whether the host can get the cluster's version, and run it.
func (f *Fleet) checkVersion(h *Host) {
	version := f.Cluster.Version
	if h.Has("cgroup-v1") && f.Cluster.AtLeast("1.35") {
		h.Refuse("UnfitHost", "boot it with systemd.unified_cgroup_hierarchy=1", "it uses cgroup v1, which Kubernetes %s refuses", version)
	}
	switch {
	case h.HasPackages(f.Cluster):
	case f.Cluster.Packages.Preinstalled && f.Cluster.NeedsConntrack() && !h.Has("conntrack"):
		h.Refuse("MissingPackages", "install it, or set packages to install", "packages are to be preinstalled, and kubeadm %s needs conntrack", version)
	case f.Cluster.Packages.Preinstalled:
		h.Refuse("MissingPackages", "install them, or set packages to install", "packages are to be preinstalled, and it needs containerd, curl, and kubeadm and kubelet %s; it has kubeadm %s and kubelet %s",
			version, cmp.Or(h.Kubeadm, "none"), cmp.Or(h.Kubelet, "none"))
	case !h.Has("apt-get") && !h.Has("dnf"):
		h.Refuse("MissingPackages", "install containerd, curl, kubeadm and kubelet yourself, and set packages to preinstalled", "%s has neither apt nor dnf", h.System)
	}
}

// checkContainerd refuses a containerd that the kubelet cannot use, and warns of one that is merely untested.
func (f *Fleet) checkContainerd(h *Host) {
	switch c := f.Cluster; {
	case !c.RunsOnContainerd(h.Containerd):
		h.Refuse("UnfitHost", "upgrade containerd on it; Docker's repository has recent releases, as containerd.io",
			"it has containerd %s, and Kubernetes %s needs %s or later", h.Containerd, c.Version, c.OldestContainerd())
	case !c.IsTestedOnContainerd(h.Containerd):
		f.Plan.Warn(fmt.Sprintf("containerd %s is expected to work, but for Kubernetes %s its makers recommend %s, or a later patch",
			h.Containerd, c.Version, strings.Join(c.TestedContainerd(), ", ")))
	}
}

// CheckUpgrade is checkVersion for a host that has joined. Where we install the packages, the upgrade
// brings the latest containerd too, whose version only the download can tell.
func (f *Fleet) CheckUpgrade(h *Host) {
	f.checkVersion(h)
	if f.Cluster.Packages.Preinstalled {
		f.checkContainerd(h)
	} else if !f.Cluster.RunsOnContainerd(h.Containerd) {
		f.Warnf(h, "it has containerd %s, and is upgraded only if its repositories have %s or later", h.Containerd, f.Cluster.OldestContainerd())
	}
}

func (f *Fleet) checkRoom(h *Host, nodes int) {
	pods, _ := clusterfile.Ranges(f.Cluster.PodCIDR)
	for _, prefix := range pods {
		// Another tool's cluster may hand out smaller ranges.
		if room := clusterfile.NodesIn(prefix); nodes > room && (f.Client == nil || f.Cluster.Record.Name != "") {
			h.Refuse("RangeTooSmall", "use a larger podCIDR, or fewer hosts", "the pod range %s has room for %s", prefix, plan.Count(room, "Node"))
		}
	}
}

// checkIdentity keeps a host from taking over another's Node.
func (f *Fleet) checkIdentity(h *Host) {
	name := h.NodeName()
	rename := fmt.Sprintf("rename the host with `kubectl machines node set-hostname %s NAME`", cmp.Or(h.Address, "HOST"))
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength || strings.HasPrefix(name, "localhost") {
		h.Refuse("InvalidName", rename, "%q cannot be a Node's name", name)
	}
	if len(h.MachineID) != 32 {
		h.Refuse("UnfitHost", "run `systemd-machine-id-setup` on it", "it has no machine ID")
	}
	if h.Node != nil && !f.wasThis(h) {
		h.Refuse("NameTaken", rename+"; or, if that machine is gone, run `kubectl machines node remove "+name+" --unreachable`",
			"the Node %s is another machine, at %s", name, strings.Join(internalIPs(h.Node), ","))
	}
	if member := f.MemberOf(h); h.State == Fresh && member != nil && member.Healthy {
		h.Refuse("Duplicate", "give it another nodeIP", "etcd's member %s is alive at the same address, %s", member, member.Address)
	}
	if h.State == HalfJoined && h.Mark.Etcd && f.Members == nil && !h.Is(clusterfile.ControlPlane) {
		h.Refuse("RoleChanged", "finish that with --role control-plane", "it has begun to join as a control plane, and may be a member of etcd")
	}
	for _, node := range f.Nodes {
		if node.Name != name && node.Status.NodeInfo.MachineID == h.MachineID {
			h.Refuse("Duplicate", newMachineID+"; if it is that Node, run `kubectl machines node remove "+node.Name+" --unreachable`", "the Node %s has the same machine ID", node.Name)
		}
	}
}

// wasThis reports whether the Node of the host's name is left from the host itself, before a reset or a reinstall.
// A machine ID alone would not do, since copies of one image share it.
func (f *Fleet) wasThis(h *Host) bool {
	sameID := h.Node.Status.NodeInfo.MachineID == h.MachineID
	return h.State != Fresh && sameID || slices.ContainsFunc(internalIPs(h.Node), h.Owns) && (sameID || NotReady(h.Node) != "")
}

// checkDrift only reports, since mending a live Node would restart its pods.
func (f *Fleet) checkDrift(h *Host) {
	name := h.NodeName()
	if h.IsControlPlane() != h.Is(clusterfile.ControlPlane) {
		h.Refuse("RoleChanged", "run `kubectl machines node remove "+name+"`, then "+plan.RunAgain, "it has joined in another role")
	}
	if h.Name != "" && h.Name != name {
		f.Warnf(h, "it has joined as %s, and keeps that name", name)
	}
	if h.Node == nil && f.Client != nil {
		f.Warnf(h, "its Node is missing; `systemctl restart kubelet` on the host registers it again")
	}
	if ip := kubeadm.FirstIP(h.NodeIP); ip != "" && h.Node != nil && !slices.Contains(internalIPs(h.Node), ip) {
		f.Warnf(h, "it has joined with the address %s, and keeps it", f.IP(h))
	}
	if drift := slices.DeleteFunc(slices.Clone(h.Todo), func(step string) bool { return step == kubeadm.BootStep }); len(drift) > 0 {
		f.Warnf(h, "a joined host is left as it is, but should: %s", strings.Join(drift, ", "))
	}
}
