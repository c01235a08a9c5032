//go:build e2e

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

// machines runs each server of the fake as a host that boots with cloud-init, and each load balancer as HAProxy.
type machines struct {
	// life is the test's, but outlasts it for the cleanup.
	life context.Context
	// dir has a directory for each, by its ID.
	dir string
	// names has each one's container, and balancers each load balancer's public address.
	names, balancers sync.Map
}

func (m *machines) lab(args ...string) error {
	output, err := exec.CommandContext(m.life, filepath.Join(apiserver.Root(), "e2e", "lab", "lab.sh"), args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("lab.sh %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return nil
}

// store writes files into the directory of a server or load balancer, and returns that.
func (m *machines) store(id int64, files map[string]string) (string, error) {
	dir := filepath.Join(m.dir, fmt.Sprint(id))
	err := os.MkdirAll(dir, 0o700)
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir, err
}

func (m *machines) Boot(machine fakehetzner.Machine) error {
	metadata := fmt.Sprintf("{instance-id: '%d', local-hostname: %s, public-keys: %s}", machine.ID, machine.Name, manifest.MustJSON(machine.SSHKeys))
	dir, err := m.store(machine.ID, map[string]string{"meta-data": metadata, "user-data": machine.UserData, "firewall.nft": nftRules(machine)})
	if err != nil {
		return err
	}
	m.names.Store(machine.ID, machine.Name)
	return m.lab("server", machine.Name, machine.Public.String(), machine.Private.String(), dir)
}

func (m *machines) Filter(machine fakehetzner.Machine) error {
	if _, err := m.store(machine.ID, map[string]string{"firewall.nft": nftRules(machine)}); err != nil {
		return err
	}
	return m.lab("exec", "podman", "exec", machine.Name, "nft", "-f", "/var/lib/cloud/seed/nocloud/firewall.nft")
}

// nftRules filters what comes in at the public interface, as Hetzner's firewall does. The lab has no IPv6.
func nftRules(machine fakehetzner.Machine) string {
	allowed := []string{"iifname != eth0 accept", "ct state established,related accept"}
	for _, rule := range machine.Rules {
		traffic := "ip protocol " + rule.Protocol
		if rule.Port != nil {
			traffic = rule.Protocol + " dport " + *rule.Port
		}
		for _, source := range rule.SourceIPs {
			if !strings.Contains(source, ":") {
				allowed = append(allowed, fmt.Sprintf("ip saddr %s %s accept", source, traffic))
			}
		}
	}
	const table = "table ip cloud\nflush table ip cloud\ntable ip cloud {\nchain incoming {\ntype filter hook prerouting priority -150; policy drop\n%s\n}\n}\n"
	return fmt.Sprintf(table, strings.Join(allowed, "\n"))
}

func (m *machines) Balance(balancer fakehetzner.Balancer) error {
	const head = `defaults
  timeout connect 5s
  timeout client 1h
  timeout server 1h
listen stats
  mode http
  bind :8404
  stats uri /
listen api
  bind :%d
  option httpchk GET %s
  timeout check %ds
  default-server check check-ssl verify none inter %ds rise %d fall %[5]d
`
	service, check := balancer.Service, balancer.Service.HealthCheck
	config := fmt.Appendf(nil, head, *service.ListenPort, *check.HTTP.Path, *check.Timeout, *check.Interval, *check.Retries)
	for _, target := range balancer.Targets {
		config = fmt.Appendf(config, "  server %s %[1]s:%d\n", target, *service.DestinationPort)
	}
	dir, err := m.store(balancer.ID, map[string]string{"haproxy.cfg": string(config)})
	if err != nil {
		return err
	}
	name := fmt.Sprint("balancer-", balancer.ID)
	m.names.Store(balancer.ID, name)
	m.balancers.Store(balancer.ID, balancer.Public)
	if err := m.lab("balancer", name, balancer.Public.String(), balancer.Private.String(), dir); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(m.life, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		statuses, err := m.statuses(balancer.ID)
		return err == nil && len(statuses) == len(balancer.Targets), nil
	})
}

// statuses returns what HAProxy says of each target.
func (m *machines) statuses(balancer int64) (map[netip.Addr]string, error) {
	const statusColumn = 17
	ctx, cancel := context.WithTimeout(m.life, 5*time.Second)
	defer cancel()
	address, _ := m.balancers.Load(balancer)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:8404/;csv", address), nil)
	if err != nil {
		return nil, err
	}
	// A transport of its own has no proxy, and keeps no connection to a HAProxy that has since been reloaded.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	statuses := map[netip.Addr]string{}
	for line := range strings.Lines(string(text)) {
		cells := strings.Split(line, ",")
		if len(cells) <= statusColumn {
			continue
		}
		if target, err := netip.ParseAddr(cells[1]); err == nil {
			statuses[target] = cells[statusColumn]
		}
	}
	return statuses, err
}

func (m *machines) Healthy(balancer int64, target netip.Addr) bool {
	statuses, _ := m.statuses(balancer)
	return statuses[target] == "UP"
}

func (m *machines) Remove(id int64) {
	if name, runs := m.names.LoadAndDelete(id); runs {
		_ = m.lab("rm", name.(string)) // A container that is left makes the next one at its address fail.
	}
}
