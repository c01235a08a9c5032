package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Checker compares the hosts with the cluster that they are to be in, and notes what it finds.
type Checker struct {
	// Wanted is that cluster.
	Wanted kubeadm.Cluster
	State  State
	*Findings
}

// CheckHosts finds every problem of a join that can be known before a change, and the drift of hosts that have joined.
func (c Checker) CheckHosts() {
	c.checkUnique("name", func(h *Host) string { return h.NodeName }, "give one a new name with `kubectl machines node set-hostname HOST NAME`")
	c.checkUnique("machine ID", func(h *Host) string { return h.Facts.MachineID }, newMachineID)
	c.checkUnique("address", func(h *Host) string { return h.IP }, "give each its own nodeIP")
	nodes := len(c.State.Nodes)
	for _, h := range c.State.Hosts {
		if h.NeedsJoin() {
			c.checkJoin(h)
		}
		if h.NeedsJoin() && h.Node == nil {
			nodes++
			c.checkRoom(h, nodes)
		}
		if h.State == Joined {
			c.checkDrift(h)
			c.checkInitialization(h)
		}
		if c.Wanted.IsNodeLocal() && (h.NeedsJoin() || h.State == Joined) {
			c.checkLocalBalancer(h)
		}
		if h.Reached && h.Spec.Is(clusterfile.LoadBalancer) {
			c.checkBalancer(h)
		}
	}
}

func (c Checker) checkJoin(h *Host) {
	c.checkMachine(h)
	c.checkNetwork(h)
	c.checkIdentity(h)
	c.checkPackages(h)
	c.checkContainerd(h)
	c.warnOfFirewall(h)
	c.warnOfPublicVXLAN(h)
}

const newMachineID = "if it is a copy of another host, run `rm /etc/machine-id /var/lib/dbus/machine-id; systemd-machine-id-setup` on it, and reboot it"

// checkUnique refuses each joining host that shares a value with another.
func (c Checker) checkUnique(what string, valueOf func(*Host) string, next string) {
	holders := map[string]Hosts{}
	for _, h := range c.State.Hosts {
		if h.Reached && h.Spec.IsNode() && valueOf(h) != "" {
			holders[valueOf(h)] = append(holders[valueOf(h)], h)
		}
	}
	maps.DeleteFunc(holders, func(_ string, hosts Hosts) bool { return len(hosts) == 1 })
	for value, hosts := range holders {
		var addresses []string
		for _, h := range hosts {
			addresses = append(addresses, cmp.Or(h.Spec.Address, "localhost"))
		}
		problem := plan.Failf(reason.Duplicate, "%s have the same %s, %s", plan.Listed(addresses, " and "), what, value).Thenf("%s", next)
		for _, h := range hosts.Where((*Host).NeedsJoin) {
			c.AddProblem(h, problem)
		}
	}
}

// checkRoom refuses the host that would be the nth Node, if the pod CIDR has no block left for it.
func (c Checker) checkRoom(h *Host, n int) {
	// Another tool's cluster may hand out smaller blocks.
	if c.State.Phase == Running && c.State.Record.Name == "" {
		return
	}
	pods, _ := clusterfile.Ranges(c.Wanted.PodCIDR)
	for _, prefix := range pods {
		room := clusterfile.NodesIn(prefix)
		if n > room {
			c.AddProblem(h, plan.Failf(reason.RangeTooSmall, "the pod CIDR %s has room for %s", prefix, plan.Count(room, "Node")).
				Thenf("use a larger podCIDR, or fewer hosts"))
		}
	}
}

// checkDrift reports how a joined host differs from what is wanted. Fixing a live Node would restart its pods.
func (c Checker) checkDrift(h *Host) {
	if h.Facts.RunsAPIServer() != h.Spec.IsControlPlane() {
		c.AddProblem(h, plan.Failf(reason.RoleChanged, "it has joined in another role").
			Thenf("run `kubectl machines node remove %s`, then %s", h.NodeName, plan.RunAgain))
	}
	if h.Spec.Name != "" && h.Spec.Name != h.NodeName {
		c.WarnOf(h, "it has joined as %s, and keeps that name", h.NodeName)
	}
	wantedIP := kubeadm.FirstIP(h.Spec.NodeIP)
	switch {
	case c.State.Phase != Running:
	case h.Node == nil:
		c.WarnOf(h, "its Node is missing; `systemctl restart kubelet` on the host registers it again")
	case wantedIP != "" && !slices.Contains(node.InternalIPs(h.Node), wantedIP):
		c.WarnOf(h, "it has joined with the address %s, and keeps it", h.IP)
	}
	missing := slices.DeleteFunc(slices.Clone(h.Facts.MissingSetup), func(step string) bool { return step == host.BootStep })
	if len(missing) > 0 {
		c.WarnOf(h, "a joined host is left as it is, but should: %s", strings.Join(missing, ", "))
	}
}

// CheckControlPlaneJoins refuses new control planes of a running cluster that kubeadm would fail on halfway.
func (c Checker) CheckControlPlaneJoins(front endpoint.Endpoint) {
	joining := c.State.Hosts.ControlPlanes().Where((*Host).NeedsJoin)
	staying := c.State.EtcdMembers
	for _, h := range joining {
		if h.Member != nil {
			c.AddProblem(h, staying.CheckRemoval(*h.Member))
			staying = staying.Without(*h.Member)
		}
	}
	for _, h := range joining {
		if c.keepsOneControlPlaneAsEndpoint() {
			const cause = "the endpoint %s is one control plane's own address, so a second would only add a way to fail"
			c.AddProblem(h, plan.Failf(reason.FixedEndpoint, cause, c.Wanted.Endpoint).
				Thenf("put `balancer: node-local`, a load-balancer host or an endpoint in the file, and run `kubectl machines cluster apply --change-endpoint`"))
		}
		c.AddProblem(h, staying.CheckHealth("no control plane can join until it is"))
		c.AddProblem(h, staying.CheckAlarms())
		c.AddProblem(h, front.Err())
		if paths := c.Wanted.UnsharedMounts(); len(paths) > 0 {
			c.WarnOf(h, "the API server mounts %s, which you have to put on the host first", strings.Join(paths, " and "))
		}
	}
}

func (c Checker) keepsOneControlPlaneAsEndpoint() bool {
	return c.State.Phase == Running && c.State.EndpointIsOneControlPlane() && c.Wanted.Endpoint == c.State.Cluster.Endpoint
}
