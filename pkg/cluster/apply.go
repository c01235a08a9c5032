package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Apply plans to make the cluster, or to bring it in line with the file. It never removes a host.
func (c *Cluster) Apply(ctx context.Context, request addons.Request) (*plan.Plan, error) {
	request.File, request.Wait = c.File, !c.lacksPodNetwork()
	charts, err := c.readCharts()
	if err != nil {
		return nil, err
	}
	addonsStep := &addonsStep{Cluster: c, request: request}
	var steps node.Steps
	var initialized *plan.Task
	if c.IsNew() {
		steps, initialized, err = c.found(ctx, request)
	} else {
		steps, addonsStep.inner, err = c.grow(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	c.PlanMarks(steps)
	addonsStep.plan(initialized)
	earlier := len(c.Plan.Stages)
	dns := c.planWaits(ctx, steps, initialized)
	err = c.planCharts(ctx, charts, initialized, dns)
	for _, stage := range c.Plan.Stages[earlier:] {
		addonsStep.needPods(stage.Tasks...)
	}
	return &c.Plan, err
}

// IsNew reports whether an apply would have to initialize the cluster.
func (c *Cluster) IsNew() bool { return len(c.members) == 0 }

// found plans a new cluster. Any doubt stops all of it, since an endpoint and a CA are for good.
func (c *Cluster) found(ctx context.Context, request addons.Request) (steps node.Steps, initialized *plan.Task, err error) {
	var addonsErr error
	c.Cluster.ExternalCloud = c.File.Addons.CCM != nil
	c.Addressing, addonsErr = addons.Preflight(ctx, request)
	c.FindServers()
	first := c.controlPlanes()[0]
	if i := slices.IndexFunc(c.Hosts, func(h *node.Host) bool { return h.State == node.HalfInitialized }); i >= 0 {
		first = c.Hosts[i]
	}
	if c.Cluster.Endpoint == "" {
		if c.Cluster.Endpoint, err = c.defaultEndpoint(); err != nil {
			return nil, nil, err
		}
	}
	c.Cluster.CertSANs = c.certSANs()
	c.Check()
	if first.Facts != nil {
		first.CheckWayToAPI(ctx)
		c.checkEndpointIsFree(ctx, first)
	}
	if owner := c.Cluster.EndpointHost(); len(c.controlPlanes()) > 1 && slices.ContainsFunc(c.controlPlanes(), func(h *node.Host) bool { return h.Owns(owner) }) {
		first.Refuse("FixedEndpoint", "add a host with the role load-balancer, or use a DNS name", "the endpoint %s is one control plane's own address", owner)
	}
	c.Describe()
	var gate []*plan.Task
	for h, refusal := range c.PlanRefusals() {
		if refusal != nil && (!slices.Equal(h.Roles, []clusterfile.Role{clusterfile.Worker}) || plan.ReasonOf(h.Problems) != remote.Unreachable) {
			gate = append(gate, refusal)
		}
	}
	slices.SortFunc(gate, func(a, b *plan.Task) int { return a.Target.Compare(b.Target) })
	if addonsErr != nil {
		gate = append(gate, &plan.Task{Step: plan.Step{Target: c.addonsTarget(), Action: plan.Verify}, Problem: addonsErr})
		c.Plan.Add("Check the add-ons", gate[len(gate)-1])
	}

	steps = c.PlanPreparation(gate...)
	// kubeadm init already talks through the endpoint.
	balanced := c.Balance([]*node.Host{first}, gate...)
	c.Plan.Add("Balance", node.Present(balanced)...)
	detail := fmt.Sprintf("Kubernetes %s with the endpoint %s, %s", c.Cluster.Version, c.Cluster.Endpoint, c.Role(first))
	initialized = first.Task(plan.Init, detail, func(ctx context.Context) error { return c.initialize(ctx, first) }, append(gate, steps[first], balanced)...)
	c.Plan.Add("Initialize", initialized)
	steps[first] = initialized
	c.Plan.Add("Record", node.Present(c.Record(c.remember, initialized))...)
	c.PlanJoins(steps, first, initialized)
	return steps, initialized, nil
}

// checkEndpointIsFree looks for control planes that the file does not list.
func (c *Cluster) checkEndpointIsFree(ctx context.Context, first *node.Host) {
	const next = "add its control planes to the file; if it is gone for good, run `kubectl machines cluster reset` first"
	if c.Balancer != nil && c.Balancer.Facts != nil {
		for _, name := range slices.Sorted(maps.Keys(c.Balancer.Balancer.Servers)) {
			if !slices.ContainsFunc(c.controlPlanes(), func(h *node.Host) bool { return h.NodeName() == name }) {
				c.Balancer.Refuse("EndpointTaken", next, "it serves a cluster with the control plane %s, which is not in the file", name)
			}
		}
	}
	if first.State == node.Fresh && first.FindsAPIServerAt(ctx, c.Cluster.Endpoint) {
		first.Refuse("EndpointTaken", next, "a cluster already answers at %s", c.Cluster.Endpoint)
	}
}

func (c *Cluster) initialize(ctx context.Context, first *node.Host) error {
	// Another run must not start a second cluster on one of the others.
	for _, h := range c.controlPlanes() {
		if err := h.Hold(ctx); err != nil {
			return fmt.Errorf("%s: %w", h, err)
		}
	}
	if err := first.Change(ctx, kubeadm.Init(c.Cluster, c.Registration(first))); err != nil {
		return err
	}
	if err := c.Refresh(ctx, first); err != nil {
		return err
	}
	if err := node.Persist(ctx, func(ctx context.Context) error { return c.Connect(ctx, first) }); err != nil {
		return err
	}
	made, err := kubeadm.Describe(ctx, c.Client)
	if err == nil {
		c.Cluster.Pins, c.Cluster.Config, c.Peer = made.Pins, made.Config, first
	}
	return err
}

func (c *Cluster) remember(record *kubeadm.Record) {
	record.Name, record.Packages = c.Cluster.Name, c.Cluster.Packages
	// A wrong record stays for as long as a Node needs repair because of it.
	record.ExternalCloud = c.Cluster.ExternalCloud || len(c.leftWaitingInVain()) > 0
	// With an endpoint of the user's own, a balancer left out of the file is no longer ours to keep.
	if c.Balancer == nil {
		record.Balancer = nil
	} else if route := c.RouteFromAnywhere(c.Balancer); record.Balancer == nil || record.Balancer.Address != route.Address || record.Balancer.Port != route.Port {
		record.Balancer = &route
	}
}

// leftWaitingInVain names the Nodes that wait for a cloud controller in vain, and that this run cannot repair.
func (c *Cluster) leftWaitingInVain() (names []string) {
	for _, n := range c.Nodes {
		repairs := func(h *node.Host) bool { return h.Node == n && len(h.Problems) == 0 }
		if c.WaitsInVain(n) && !slices.ContainsFunc(c.Hosts, repairs) {
			names = append(names, n.Name)
		}
	}
	return names
}

// grow plans for a cluster that exists, and returns the add-ons' own plan too. A host's problem stops only that host.
func (c *Cluster) grow(ctx context.Context, request addons.Request) (steps node.Steps, addonsPlan *plan.Plan, err error) {
	if err := cmp.Or(c.apiErr, c.etcdErr, c.checkFixed()); err != nil {
		return nil, nil, err
	}
	// New Nodes wait for a cloud controller only if there will be one, so the add-ons are planned first.
	if addonsPlan, c.Addressing, err = addons.InstallBesideHosts(ctx, c.Client, request); err != nil {
		return nil, nil, err
	}
	external, err := c.UsesExternalCloud(ctx)
	if err != nil {
		return nil, nil, err
	}
	c.Cluster.ExternalCloud = external || c.Addressing.InstallsController
	c.FindServers()
	c.Check()
	c.CheckControlPlaneJoins()
	c.reportDrift()
	c.Describe()
	c.PlanRefusals()
	if err := c.PlanTokenSweep(ctx); err != nil {
		return nil, nil, err
	}
	steps = c.PlanPreparation()
	var repairs []*plan.Task
	for _, h := range c.Hosts {
		if c.WaitsInVain(h.Node) {
			repairs = append(repairs, steps[h])
		}
	}
	c.Plan.Add("Record", node.Present(c.Record(c.remember, repairs...))...)
	c.Plan.Add("Balance", node.Present(c.Balance(c.Serving()))...)
	c.PlanJoins(steps, nil)
	return steps, addonsPlan, nil
}

// checkFixed refuses a file that differs in what cannot change.
func (c *Cluster) checkFixed() error {
	var problems plan.Problems
	for _, setting := range [][3]string{
		{"endpoint", cmp.Or(c.File.Endpoint, c.Cluster.Endpoint), c.Cluster.Endpoint},
		{"network.podCIDR", c.File.Network.PodCIDR, cmp.Or(c.Cluster.PodCIDR, c.File.Network.PodCIDR)},
		{"network.serviceCIDR", c.File.Network.ServiceCIDR, c.Cluster.ServiceCIDR},
	} {
		if setting[1] != setting[2] {
			problems.Add(plan.Failf("FixedSetting", "%s is %s in the file, but %s in the cluster, where it cannot change: every kubelet and certificate depends on it", setting[0], setting[1], setting[2]).
				Thenf("set it back in the file"))
		}
	}
	return problems.Err()
}

func (c *Cluster) reportDrift() {
	if c.File.KubernetesVersion != c.Cluster.Version {
		const next = "run `kubectl machines cluster upgrade`, or set the file's version back"
		drift := fmt.Sprintf("the cluster has %s, and the file %s", c.Cluster.Version, c.File.KubernetesVersion)
		c.Plan.Warn(drift + "; " + next)
		for _, h := range c.Hosts {
			if h.Joins() {
				h.Refuse("VersionDrift", next, "%s", drift)
			}
		}
	}
	for _, h := range c.Serving() {
		if missing := c.missingSANs(h); len(missing) > 0 {
			c.Warnf(h, "its certificate lacks %s; run `kubectl machines cluster renew-certs`", strings.Join(missing, ", "))
		}
	}
	if waiting := c.leftWaitingInVain(); len(waiting) > 0 {
		c.Plan.Warn("waiting for a cloud controller that the cluster does not have: " + plan.Listed(waiting, ", ") + "; `kubectl machines node add HOST` repairs such a Node")
	}
	if unlisted := c.unlisted(); len(unlisted) > 0 {
		c.Plan.Warn("not in the file, and left alone: " + plan.Listed(unlisted, ", ") + "; `kubectl machines node remove` removes a Node")
	}
}

func (c *Cluster) missingSANs(h *node.Host) []string {
	return slices.DeleteFunc(slices.Clone(c.File.CertSANs), func(name string) bool {
		return h.ServingCert != nil && (slices.Contains(h.ServingCert.DNSNames, name) || h.ServingCert.VerifyHostname(name) == nil)
	})
}

// unlisted names the Nodes that neither the file nor the autoscaler accounts for.
func (c *Cluster) unlisted() (names []string) {
	listed := map[string]bool{}
	for _, h := range c.Hosts {
		listed[h.NodeName()] = true
		for name, route := range c.Cluster.Record.Hosts { // For a host that is out of reach.
			listed[name] = listed[name] || h.Facts == nil && route.Address == h.Address
		}
	}
	for _, n := range c.Nodes {
		if !listed[n.Name] && n.Labels[kubeadm.PoolLabel] == "" {
			names = append(names, n.Name)
		}
	}
	return names
}
