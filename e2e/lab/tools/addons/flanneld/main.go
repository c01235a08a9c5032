// Command flanneld runs Flannel's own subnet manager, VXLAN backend and iptables rules, for IPv4.
// Upstream's main also imports a cloud's SDK, which not every module proxy serves.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/ipmatch"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/iptables"
)

const (
	annotationPrefix = "flannel.alpha.coreos.com"
	configFile       = "/etc/kube-flannel/net-conf.json"
	subnetFile       = "/run/flannel/subnet.env"
	resyncSeconds    = 5
)

var (
	masquerade = flag.Bool("ip-masq", false, "masquerade traffic that leaves the pod network")
	probePort  = flag.Int("healthz-port", 0, "the port of /healthz and /readyz")
	canReach   = flag.String("iface-can-reach", "", "use the interface that routes to this address")
	_          = flag.Bool("kube-subnet-mgr", true, "always on")
	interfaces []string

	ready atomic.Bool
)

func main() {
	flag.Func("iface", "the name or address of an interface; the first that exists is used", func(name string) error {
		interfaces = append(interfaces, name)
		return nil
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	subnets, err := kube.NewSubnetManager(ctx, "", "", annotationPrefix, configFile, true)
	if err != nil {
		return fmt.Errorf("watch the Nodes: %w", err)
	}
	go serveProbes()
	config, err := subnets.GetNetworkConfig(ctx)
	if err != nil {
		return err
	}
	if _, err := os.Stat("/proc/sys/net/bridge/bridge-nf-call-iptables"); err != nil {
		return fmt.Errorf("br_netfilter is not loaded: %w", err)
	}
	external, err := findInterface(config)
	if err != nil {
		return fmt.Errorf("find the interface: %w", err)
	}
	vxlan, err := backend.NewManager(ctx, subnets, external).GetBackend(config.BackendType)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	network, err := vxlan.RegisterNetwork(ctx, &running, config)
	if err != nil {
		return fmt.Errorf("register the network: %w", err)
	}
	own := network.Lease()
	if err := keepRules(ctx, config, own); err != nil {
		return fmt.Errorf("set up iptables: %w", err)
	}
	err = subnets.HandleSubnetFile(subnetFile, config, *masquerade, own.Subnet, own.IPv6Subnet, network.MTU())
	if err != nil {
		return err
	}
	ready.Store(true)
	running.Go(func() { network.Run(ctx) })
	if err := subnets.CompleteLease(ctx, own, &running); err != nil {
		log.Printf("clear the Node's NetworkUnavailable condition: %v", err)
	}
	running.Wait()
	return nil
}

// findInterface returns the first of --iface that exists. With no flag, it is that of the default route.
func findInterface(config *subnet.Config) (found *backend.ExternalInterface, err error) {
	family, err := ipmatch.GetIPFamily(config.EnableIPv4, config.EnableIPv6)
	if err != nil {
		return nil, err
	}
	for _, name := range interfaces {
		found, err = ipmatch.LookupExtIface(name, "", "", family, ipmatch.PublicIPOpts{})
		if err == nil {
			return found, nil
		}
	}
	if err != nil && *canReach == "" {
		return nil, err
	}
	return ipmatch.LookupExtIface("", "", *canReach, family, ipmatch.PublicIPOpts{})
}

// keepRules adds the rules for forwarding and masquerading, and restores them until ctx ends.
func keepRules(ctx context.Context, config *subnet.Config, own *lease.Lease) error {
	var rules iptables.IPTablesManager
	if err := rules.Init(ctx); err != nil {
		return err
	}
	rules.SetupAndEnsureForwardRules(ctx, config.Network, config.IPv6Network, resyncSeconds)
	if !*masquerade {
		return nil
	}
	// The current networks stand for the previous ones, so there are no old rules to remove.
	var noIPv6 ip.IP6Net
	return rules.SetupAndEnsureMasqRules(ctx, config.Network, own.Subnet, config.Network,
		noIPv6, noIPv6, noIPv6, own, resyncSeconds, false)
}

// serveProbes answers /healthz at once, and /readyz once the rules and the subnet file are in place.
func serveProbes() {
	if *probePort == 0 {
		return
	}
	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	log.Fatal(http.ListenAndServe(fmt.Sprintf(":%d", *probePort), nil))
}
