package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

const providerPrefix = "hcloud://"

// project tells the controllers about the server behind each Node.
type project struct {
	client *hcloud.Client
	// network is nil unless HCLOUD_NETWORK names one.
	network *hcloud.Network
}

// connect fails if the API refuses the token, or does not know the network.
func connect(ctx context.Context) (*project, error) {
	endpoint := os.Getenv("HCLOUD_ENDPOINT")
	if endpoint == "" {
		return nil, errors.New("HCLOUD_ENDPOINT has to name the fake API")
	}
	client := hcloud.NewClient(hcloud.WithEndpoint(endpoint), hcloud.WithToken(os.Getenv("HCLOUD_TOKEN")))
	if _, err := client.Server.All(ctx); err != nil {
		return nil, fmt.Errorf("try the token: %w", err)
	}
	name := os.Getenv("HCLOUD_NETWORK")
	if name == "" {
		return &project{client: client}, nil
	}
	network, _, err := client.Network.Get(ctx, name)
	if err == nil && network == nil {
		err = fmt.Errorf("there is no network %s", name)
	}
	return &project{client: client, network: network}, err
}

// server finds a Node's server by the provider ID, or by the name until the Node has one.
func (p *project) server(ctx context.Context, node *corev1.Node) (*hcloud.Server, error) {
	key := node.Name
	if node.Spec.ProviderID != "" {
		key = strings.TrimPrefix(node.Spec.ProviderID, providerPrefix)
	}
	server, _, err := p.client.Server.Get(ctx, key)
	if err == nil && server == nil {
		err = cloudprovider.InstanceNotFound
	}
	return server, err
}

func (p *project) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	_, err := p.server(ctx, node)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (p *project) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	server, err := p.server(ctx, node)
	return err == nil && server.Status == hcloud.ServerStatusOff, err
}

func (p *project) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	server, err := p.server(ctx, node)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID:    fmt.Sprint(providerPrefix, server.ID),
		NodeAddresses: p.addresses(server),
	}, nil
}

// addresses has the public ones of the chosen families as ExternalIP. It has an InternalIP only
// if the controller has a network, and the server is attached to it.
func (p *project) addresses(server *hcloud.Server) []corev1.NodeAddress {
	all := []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: server.Name}}
	add := func(kind corev1.NodeAddressType, address fmt.Stringer) {
		all = append(all, corev1.NodeAddress{Type: kind, Address: address.String()})
	}
	family, public := os.Getenv("HCLOUD_INSTANCES_ADDRESS_FAMILY"), server.PublicNet
	if family != "ipv6" && !public.IPv4.IsUnspecified() {
		add(corev1.NodeExternalIP, public.IPv4.IP)
	}
	if (family == "ipv6" || family == "dualstack") && !public.IPv6.IsUnspecified() {
		// A server has a whole /64, and uses its first address.
		prefix, _ := netip.AddrFromSlice(public.IPv6.IP)
		add(corev1.NodeExternalIP, prefix.Next())
	}
	for _, private := range server.PrivateNet {
		if p.network != nil && private.Network.ID == p.network.ID {
			add(corev1.NodeInternalIP, private.IP)
		}
	}
	return all
}
