package hetzner

import (
	"context"
	"net"
	"net/netip"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-machines/kubectl-machines/pkg/once"
)

// Inventory is all that a project has of the kinds that we create.
type Inventory struct {
	Servers   *Servers
	Networks  []*Network
	Firewalls []*Firewall
	Balancers []*Balancer
	Groups    []*Group
	SSHKeys   []*SSHKey
}

// Inventory lists the project anew, and has later calls of Servers return the new list.
func (p *Project) Inventory(ctx context.Context) (all Inventory, err error) {
	p.cloud.forget()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		all.Servers, err = p.Servers(ctx)
		return err
	})
	group.Go(listInto(ctx, p, &all.Networks, "networks", p.client.Network.All, newNetwork))
	group.Go(listInto(ctx, p, &all.Firewalls, "firewalls", p.client.Firewall.All, newFirewall))
	group.Go(listInto(ctx, p, &all.Balancers, "load balancers", p.client.LoadBalancer.All, newBalancer))
	group.Go(listInto(ctx, p, &all.Groups, "placement groups", p.client.PlacementGroup.All, newGroup))
	group.Go(listInto(ctx, p, &all.SSHKeys, "SSH keys", p.client.SSHKey.All, newSSHKey))
	err = group.Wait()
	return all, err
}

// listInto returns the work of filling a list with our form of each resource.
func listInto[Theirs, Ours any](ctx context.Context, p *Project, into *[]Ours, what string,
	list func(context.Context) ([]Theirs, error), convert func(Theirs) Ours,
) func() error {
	return func() error {
		listed, err := listOnce(ctx, p, new(once.Value[[]Theirs]), "list "+what, list)
		for _, item := range listed {
			*into = append(*into, convert(item))
		}
		return err
	}
}

// Volume is a disk that outlives its server.
type Volume struct {
	Resource
	// Server is the ID of the one that it is attached to, or 0.
	Server    int64
	Gigabytes int
}

// Volumes lists the project's volumes.
func (p *Project) Volumes(ctx context.Context) (volumes []*Volume, err error) {
	err = listInto(ctx, p, &volumes, "volumes", p.client.Volume.All, func(v *hcloud.Volume) *Volume {
		volume := &Volume{Resource: Resource{KindVolume, v.ID, v.Name, v.Labels, v.Protection.Delete}, Gigabytes: v.Size}
		if v.Server != nil {
			volume.Server = v.Server.ID
		}
		return volume
	})()
	return volumes, err
}

// PrimaryIP is a server's public address.
type PrimaryIP struct {
	Resource
	Server   int64
	Location string
	// OutlivesServer is set for an IPv4 address that stays, and is billed, once its server is deleted.
	OutlivesServer bool
}

// PrimaryIPs lists the project's public addresses.
func (p *Project) PrimaryIPs(ctx context.Context) (addresses []*PrimaryIP, err error) {
	err = listInto(ctx, p, &addresses, "primary IPs", p.client.PrimaryIP.All, func(ip *hcloud.PrimaryIP) *PrimaryIP {
		return &PrimaryIP{
			Resource:       Resource{KindPrimaryIP, ip.ID, ip.Name, ip.Labels, ip.Protection.Delete},
			Server:         ip.AssigneeID,
			Location:       nameOf(ip.Location),
			OutlivesServer: !ip.AutoDelete && ip.Type == hcloud.PrimaryIPTypeIPv4,
		}
	})()
	return addresses, err
}

func nameOf(location *hcloud.Location) string {
	if location == nil {
		return ""
	}
	return location.Name
}

// addressOf is invalid for an address that Hetzner has yet to hand out.
func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	if address.Unmap().IsUnspecified() {
		return netip.Addr{}
	}
	return address.Unmap()
}

func prefixOf(cidr *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(cidr.String()) // Nil gives an invalid one.
	return prefix
}

func ipNetOf(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
