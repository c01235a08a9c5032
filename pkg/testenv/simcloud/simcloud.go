// Package simcloud puts simulated servers behind the fake Hetzner API. Each speaks SSH on a loopback address of its own,
// with the keys from its user data, and pretends to run kubeadm. Their cluster's API is a test's real API server.
//
// It shows the order and the number of the plugin's steps. That the steps work is for the lab to show.
package simcloud

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// Cloud is a project, and a user who has its token and an SSH key.
type Cloud struct {
	*testenv.Env
	Project *fakehetzner.Project
	// Key is the path of the user's private key, and File that of the cluster file.
	Key, File string

	// port is that of SSH on every server.
	port    uint16
	cluster *cluster

	// mu guards the hosts, and the cluster.
	mu               sync.Mutex
	hosts            map[int64]*Host
	withoutInterface string
}

// New returns an empty project.
func New(e *testenv.Env) *Cloud {
	e.T.Helper()
	if runtime.GOOS != "linux" {
		e.T.Skip("needs a loopback address for each server")
	}
	token := strings.Repeat("Tok3n678", 8)
	c := &Cloud{Env: e, Project: e.Cloud.Project(token), Key: sshd.NewKey(e.T, "ed25519", ""), File: filepath.Join(e.Home, "cluster.yaml"), hosts: map[int64]*Host{}}
	c.Vars["HCLOUD_TOKEN"] = token
	c.Vars["SSH_AUTH_SOCK"] = ""
	// While this listens, no other test is given the port.
	reservation, err := new(net.ListenConfig).Listen(e.T.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(e.T, err)
	c.port = netip.MustParseAddrPort(reservation.Addr().String()).Port()
	c.cluster = newCluster(e)
	c.Project.RunOn(c, netip.MustParseAddr("127.0.1.1"))
	e.T.Cleanup(func() {
		c.Project.Settle()
		for _, h := range c.hosts {
			h.Stop()
		}
		_ = reservation.Close()
	})
	return c
}

// Write writes the file of the cluster prod: the inside of its hetzner section, and further add-ons.
// hcloud-ccm gets a made-up release, which Args points to.
func (c *Cloud) Write(hetzner, addons string) {
	c.T.Helper()
	const manifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: %[1]s}, spec: {selector: {matchLabels: {app: ccm}},
  template: {metadata: {labels: {app: ccm}}, spec: {containers: [{name: %[1]s, image: localhost/ccm}]}}}}`
	ccm := fmt.Appendf(nil, manifest, "hcloud-cloud-controller-manager")
	hash := fmt.Sprintf("%x", sha256.Sum256(ccm))
	file := fmt.Appendf(nil, `name: prod
kubernetesVersion: v1.34.3
network: {cni: none}
ssh: {port: %d, identityFile: %q}
hetzner: {location: nbg1, %s}
addons: {hcloud-ccm: {version: v9.0.0, sha256: %s}, %s}
`, c.port, c.Key, hetzner, hash, addons)
	testenv.Must(c.T, errors.Join(os.WriteFile(filepath.Join(c.Home, hash), ccm, 0o600), os.WriteFile(c.File, file, 0o600)))
}

// Args returns the arguments of a cluster command, such as "apply --delete-servers", for the file.
func (c *Cloud) Args(line string) []string {
	args := slices.Concat([]string{"cluster"}, strings.Fields(line), []string{"-f", c.File})
	if strings.HasPrefix(line, "apply") {
		args = append(args, "--manifests-from", c.Home)
	}
	return args
}

// Host returns the running server of that name.
func (c *Cloud) Host(name string) *Host {
	id := c.Project.ID("servers " + name)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hosts[id]
}

// Inits counts the runs of kubeadm init.
func (c *Cloud) Inits() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster.inits
}

// Members names those of etcd, sorted.
func (c *Cloud) Members() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, member := range c.cluster.members {
		names = append(names, member.Name)
	}
	return testenv.Sorted(names)
}

// Boot starts a server.
func (c *Cloud) Boot(machine fakehetzner.Machine) error {
	h, err := newHost(c, machine)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.hosts[machine.ID] = h
	c.mu.Unlock()
	return h.Start()
}

// Filter changes whom a server lets in.
func (c *Cloud) Filter(machine fakehetzner.Machine) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[machine.ID]; h != nil {
		h.rules = machine.Rules
	}
	return nil
}

// Balance does nothing: the plugin reaches the API through SSH.
func (c *Cloud) Balance(fakehetzner.Balancer) error { return nil }

// Healthy reports whether a control plane runs at the address.
func (c *Cloud) Healthy(_ int64, target netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.cluster.members, func(h *Host) bool { return h.Private == target && h.servesAPI() })
}

// Remove ends a server.
func (c *Cloud) Remove(id int64) {
	c.mu.Lock()
	h := c.hosts[id]
	delete(c.hosts, id)
	c.mu.Unlock()
	if h != nil {
		h.Stop()
	}
}
