// Package cluster makes and keeps the cluster of a cluster file, out of nodes and add-ons.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Cluster is a file's hosts, as they have been found.
type Cluster struct {
	*node.Fleet
	File *clusterfile.Cluster

	// members are the control planes that hold the cluster. There are none until its init has ended.
	members []*node.Host
	// apiErr is why the API cannot be used, and etcdErr why etcd cannot.
	apiErr, etcdErr error
}

// Look finds out what each host is. If the file has no name, it takes that of whichever cluster is there.
// Only a command that installs asks for the images.
func Look(ctx context.Context, access node.Access, file *clusterfile.Cluster, withImages bool) (*Cluster, error) {
	if len(file.Hosts) == 0 {
		return nil, plan.Failf("InvalidFile", "the cluster file has no hosts").Thenf("add them, as docs/cluster.yaml shows")
	}
	c := &Cluster{File: file, Fleet: &node.Fleet{Access: access, Cluster: &kubeadm.Cluster{
		Name: file.Name, Version: file.KubernetesVersion, Endpoint: file.Endpoint, PodCIDR: file.Network.PodCIDR, ServiceCIDR: file.Network.ServiceCIDR, Packages: file.Packages,
	}}}
	if err := c.Cluster.Supported(); err != nil {
		return nil, err
	}
	if withImages {
		var err error
		if c.Images, err = node.ReadArchives(c.paths(file.Images)); err != nil {
			return nil, err
		}
	}
	for _, wanted := range file.Hosts {
		h := c.NewHost(wanted, c.route(wanted))
		if c.Hosts = append(c.Hosts, h); h.Is(clusterfile.LoadBalancer) {
			c.Balancer = h
		}
	}
	c.Observe(ctx, c.Hosts...)
	if err := c.identify(ctx); err != nil {
		return nil, err
	}
	c.Cluster.Packages = file.Packages
	c.Classify(c.Hosts...)
	return c, nil
}

func (c *Cluster) paths(inFile []string) []string {
	var paths []string
	for _, path := range inFile {
		paths = append(paths, c.File.Path(path))
	}
	return paths
}

// route ranks a host's own settings above the flags, and those above the file's.
func (c *Cluster) route(h clusterfile.Host) remote.Target {
	if h.Local {
		return remote.Target{}
	}
	all := c.File.SSH
	key := cmp.Or(h.SSH.IdentityFile, all.IdentityFile)
	if h.SSH.IdentityFile == "" && c.Dialer.Key != "" {
		key = c.Dialer.Key
	} else if !strings.HasPrefix(key, "~/") {
		key = c.File.Path(key)
	}
	return remote.Target{
		Address: h.Address, User: cmp.Or(h.SSH.User, c.User, all.User), Port: cmp.Or(h.SSH.Port, all.Port), Key: key, Jump: cmp.Or(h.SSH.Jump, c.Jump, all.Jump),
	}
}

func (c *Cluster) controlPlanes() []*node.Host { return c.With(clusterfile.ControlPlane) }

// identify decides whether the control planes hold a cluster, and whether it is the file's.
func (c *Cluster) identify(ctx context.Context) error {
	var holders []*node.Host
	for _, h := range c.controlPlanes() {
		if h.Facts != nil && c.Cluster.Name == "" {
			c.Cluster.Name = h.Mark.Cluster
		}
		if h.Facts != nil && h.Pin != "" && h.Mark.Stage != kubeadm.Resetting {
			holders = append(holders, h)
		}
	}
	if err := sameCA(holders); err != nil || len(holders) == 0 {
		return err
	}
	marks := func(h *node.Host) bool { return h.Mark.Cluster != "" && h.Mark.Cluster == c.Cluster.Name }
	marked := slices.ContainsFunc(holders, marks)
	if marked && len(holders) == 1 && holders[0].Mark.Stage == kubeadm.Initializing ||
		!marked && slices.ContainsFunc(holders, func(h *node.Host) bool { return h.Mark.Cluster != "" }) {
		return nil
	}
	members := slices.DeleteFunc(slices.Clone(holders), func(h *node.Host) bool { return !h.IsControlPlane() })
	// One whose join may not have ended is asked last.
	unsure := func(h *node.Host) int { return map[bool]int{true: 1}[h.Mark.Stage == kubeadm.Joining] }
	slices.SortStableFunc(members, func(a, b *node.Host) int { return unsure(a) - unsure(b) })
	found, err := c.describe(ctx, members)
	if err != nil && !marked {
		c.Warnf(holders[0], "its cluster cannot be asked for its name: %v", err)
		return nil
	}
	if err != nil {
		c.Client, c.apiErr = nil, err
		found = &kubeadm.Cluster{Name: c.Cluster.Name, Version: c.Cluster.Version, Pins: []string{holders[0].Pin}, Endpoint: holders[0].Endpoint, ServiceCIDR: c.Cluster.ServiceCIDR}
	}
	if !marked && !strings.EqualFold(found.Name, cmp.Or(c.Cluster.Name, found.Name)) {
		c.Warnf(holders[0], "its cluster is called %s; if you mean that one, give it that name in the file", found.Name)
		c.Client, c.Nodes = nil, nil
		return nil
	}
	if marked {
		found.Name = c.Cluster.Name
	}
	if c.Cluster, c.members = found, members; len(members) == 0 {
		c.members = holders
	}
	c.etcdErr = c.AskEtcd(ctx, c.members...)
	return nil
}

func sameCA(holders []*node.Host) error {
	if !slices.ContainsFunc(holders, func(h *node.Host) bool { return h.Pin != holders[0].Pin }) {
		return nil
	}
	var each []string
	for _, h := range holders {
		each = append(each, fmt.Sprintf("%s has %s, for %s", h, h.Pin, cmp.Or(h.Endpoint, "an unknown endpoint")))
	}
	return plan.Failf("DifferentCAs", "the control planes belong to different clusters: %s", strings.Join(each, "; ")).Thenf("check their addresses in the file; nothing was changed")
}

func (c *Cluster) describe(ctx context.Context, members []*node.Host) (*kubeadm.Cluster, error) {
	if len(members) == 0 {
		return nil, plan.Failf("APIDown", "no control plane that was reached runs an API server").Thenf("check the control planes in the file")
	}
	if err := c.Connect(ctx, members...); err != nil {
		return nil, err
	}
	if err := c.Survey(ctx); err != nil {
		return nil, err
	}
	return kubeadm.Describe(ctx, c.Client)
}

// exists returns an error, with the hosts' problems, unless the cluster was found.
func (c *Cluster) exists() error {
	if len(c.members) > 0 {
		return nil
	}
	var problems plan.Problems
	for _, h := range c.controlPlanes() {
		for _, problem := range h.Problems {
			problems.Add(fmt.Errorf("%s: %w", h, problem))
		}
	}
	return cmp.Or(problems.Err(), plan.Failf("NoCluster", "no control plane holds a finished cluster").Thenf("run `kubectl machines cluster apply`"))
}

// defaultEndpoint is the balancer, or else the only control plane.
func (c *Cluster) defaultEndpoint() (string, error) {
	h := cmp.Or(c.Balancer, c.controlPlanes()[0])
	if c.Balancer == nil && len(c.controlPlanes()) > 1 {
		return "", plan.Failf("InvalidFile", "several control planes need an endpoint in common").Thenf("add a host with the role load-balancer, or set endpoint")
	}
	return net.JoinHostPort(kubeadm.FirstIP(c.IP(h)), kubeadm.APIPort), nil
}

// certSANs adds the addresses that this computer uses, so that its kubeconfig can use them too.
func (c *Cluster) certSANs() []string {
	names := slices.Clone(c.File.CertSANs)
	for _, h := range c.Hosts {
		if h.Facts != nil && (h.Is(clusterfile.ControlPlane) || h.Is(clusterfile.LoadBalancer)) && clusterfile.IsHost(strings.ToLower(h.DialledAddress())) {
			names = append(names, strings.ToLower(h.DialledAddress()))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Name is what the cluster is called in a question.
func (c *Cluster) Name() string {
	if c.Cluster.Name == "" {
		return "the host " + c.Hosts[0].String()
	}
	return fmt.Sprintf("cluster %q", c.Cluster.Name)
}
