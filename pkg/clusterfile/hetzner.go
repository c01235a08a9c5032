package clusterfile

import (
	"cmp"
	"fmt"
	"slices"
)

// What a hetzner section gets if it says nothing.
const (
	DefaultImage        = "ubuntu-24.04"
	DefaultNetworkRange = "10.0.0.0/16"
)

// ControlPlanePool is the name of the control planes' pool.
const ControlPlanePool = "control-plane"

// FromClusterLabel is on Hetzner resources that come from a cluster, but are not ours to change: what its add-ons make, and what a destroy leaves.
const FromClusterLabel = "kubectl-machines.dev/from-cluster"

// Hetzner describes servers that the plugin creates, and what they need around them.
type Hetzner struct {
	Location      string        `json:"location" doc:"Such as nbg1. It is that of the load balancer, and the default for every server"`
	Image         string        `json:"image,omitempty" doc:"The name or ID of the servers' image. Default ubuntu-24.04"`
	Network       CloudNetwork  `json:"network,omitzero"`
	AllowSSHFrom  []string      `json:"allowSSHFrom,omitempty" doc:"The addresses or CIDRs that may reach SSH. Default: anywhere"`
	SSHKeys       []string      `json:"sshKeys,omitempty" doc:"Files with the public keys of further administrators"`
	OpenPorts     []OpenPort    `json:"openPorts,omitempty"`
	PublicAPI     *bool         `json:"publicAPI,omitempty" doc:"Default true. With false, the API's load balancer has no public address"`
	ControlPlanes ControlPlanes `json:"controlPlanes"`
	Workers       []WorkerPool  `json:"workers,omitempty"`
}

// CloudNetwork is the private network of the servers.
type CloudNetwork struct {
	Range    string `json:"range,omitempty" doc:"The CIDR of a new network. Default 10.0.0.0/16"`
	Existing string `json:"existing,omitempty" doc:"The name or ID of a network to use in place of a new one"`
}

// OpenPort is a rule of the servers' firewall.
type OpenPort struct {
	Port     string   `json:"port" doc:"A port, or a range such as 30000-32767"`
	Protocol Protocol `json:"protocol,omitempty" doc:"tcp (default) or udp"`
	From     []string `json:"from,omitempty" doc:"Addresses or CIDRs. Default: anywhere"`
}

// Protocol is that of an open port.
type Protocol string

// Choices lists the values.
func (Protocol) Choices() []string { return []string{"tcp", "udp"} }

// ControlPlanes is the pool of the control planes.
type ControlPlanes struct {
	Count      *int              `json:"count,omitempty" doc:"Default 1. Three survive the loss of one"`
	ServerType string            `json:"serverType" doc:"Such as cx23"`
	Locations  []string          `json:"locations,omitempty" doc:"Locations of one network zone, to spread them over"`
	Worker     bool              `json:"worker,omitempty" doc:"Let them run ordinary pods too"`
	Labels     map[string]string `json:"labels,omitempty" doc:"The Nodes' labels"`
	Taints     []string          `json:"taints,omitempty" doc:"The Nodes' taints, as KEY[=VALUE]:EFFECT"`
	Kubelet    Kubelet           `json:"kubelet,omitzero" doc:"As the top-level kubelet, for these servers. Its values go on top"`
}

// WorkerPool is a fixed number of equal workers.
type WorkerPool struct {
	Name       string            `json:"name" doc:"Its servers are called CLUSTER-NAME-1 and so on"`
	Count      *int              `json:"count,omitempty" doc:"Default 1"`
	ServerType string            `json:"serverType" doc:"Such as cx33"`
	Location   string            `json:"location,omitempty" doc:"Default: hetzner.location"`
	Image      string            `json:"image,omitempty" doc:"Default: hetzner.image"`
	Labels     map[string]string `json:"labels,omitempty" doc:"The Nodes' labels"`
	Taints     []string          `json:"taints,omitempty" doc:"The Nodes' taints, as KEY[=VALUE]:EFFECT"`
	Kubelet    Kubelet           `json:"kubelet,omitzero" doc:"As the top-level kubelet, for these servers. Its values go on top"`
}

// ServerPool is either kind of pool, with its defaults filled in.
type ServerPool struct {
	Name, ServerType, Image string
	Count                   int
	// Locations get a server each in turn.
	Locations []string
	// Host has the roles, labels and taints of each server.
	Host Host
}

// Pools returns all pools, that of the control planes first.
func (h *Hetzner) Pools() []ServerPool {
	one := new(1)
	planes := ServerPool{
		Name:       ControlPlanePool,
		ServerType: h.ControlPlanes.ServerType,
		Image:      h.Image,
		Count:      *cmp.Or(h.ControlPlanes.Count, one),
		Locations:  h.ControlPlanes.Locations,
		Host:       Host{Roles: []Role{ControlPlane}, Labels: h.ControlPlanes.Labels, Taints: h.ControlPlanes.Taints, Kubelet: h.ControlPlanes.Kubelet},
	}
	if len(planes.Locations) == 0 {
		planes.Locations = []string{h.Location}
	}
	if h.ControlPlanes.Worker {
		planes.Host.Roles = append(planes.Host.Roles, Worker)
	}
	pools := []ServerPool{planes}
	for _, workers := range h.Workers {
		pools = append(pools, ServerPool{
			Name:       workers.Name,
			ServerType: workers.ServerType,
			Image:      cmp.Or(workers.Image, h.Image),
			Count:      *cmp.Or(workers.Count, one),
			Locations:  []string{cmp.Or(workers.Location, h.Location)},
			Host:       Host{Roles: []Role{Worker}, Labels: workers.Labels, Taints: workers.Taints, Kubelet: workers.Kubelet},
		})
	}
	return pools
}

// HostIn returns the roles, labels and taints of a pool's servers. A pool that the file lacks has workers.
func (h *Hetzner) HostIn(pool string) Host {
	pools := h.Pools()
	if i := slices.IndexFunc(pools, func(p ServerPool) bool { return p.Name == pool }); i >= 0 {
		return pools[i].Host
	}
	return Host{Roles: []Role{Worker}}
}

// HasPublicAPI reports whether the API's load balancer gets a public address.
func (h *Hetzner) HasPublicAPI() bool { return h.PublicAPI == nil || *h.PublicAPI }

// HasNodes reports whether the file describes a whole cluster, and not only add-ons.
func (c *Cluster) HasNodes() bool { return len(c.Hosts) > 0 || c.Hetzner != nil }

// implyAddons gives the add-ons the settings that follow from the hetzner section, where the file states none.
func (c *Cluster) implyAddons() {
	network := cmp.Or(c.Hetzner.Network.Existing, c.Name)
	ccm := cmp.Or(c.Addons.CCM, &CCM{})
	c.Addons.CCM = ccm
	ccm.Network = cmp.Or(ccm.Network, network)
	ccm.Routes = cmp.Or(ccm.Routes, new(false))
	ccm.LoadBalancers.UsePrivateIP = cmp.Or(ccm.LoadBalancers.UsePrivateIP, new(true))
	if ccm.LoadBalancers.NetworkZone == "" {
		ccm.LoadBalancers.Location = cmp.Or(ccm.LoadBalancers.Location, c.Hetzner.Location)
	}
	if autoscaler := c.Addons.Autoscaler; autoscaler != nil {
		autoscaler.Network = cmp.Or(autoscaler.Network, network)
		autoscaler.Firewall = cmp.Or(autoscaler.Firewall, c.Name)
		autoscaler.Image = cmp.Or(autoscaler.Image, c.Hetzner.Image)
	}
	if csi := c.Addons.CSI; csi != nil {
		csi.labelVolumes(fmt.Sprintf("%s=%s", FromClusterLabel, c.Name))
	}
}

// labelVolumes has the driver put a label on each new volume, since none of its own names the cluster.
func (c *CSI) labelVolumes(label string) {
	const variable = "HCLOUD_VOLUME_EXTRA_LABELS"
	if _, fromElsewhere := c.EnvValueFrom[variable]; fromElsewhere {
		return
	}
	if own := c.Env[variable]; own != "" {
		label = own + "," + label
	}
	if c.Env == nil {
		c.Env = map[string]string{}
	}
	c.Env[variable] = label
}
