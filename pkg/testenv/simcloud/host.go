package simcloud

import (
	"crypto/ed25519"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// Host is a simulated server. Its cloud's lock guards its fields.
type Host struct {
	fakehetzner.Machine
	cloud *Cloud

	// listener is nil while it is off.
	listener         net.Listener
	connections      []net.Conn
	rules            []schema.FirewallRule
	hostKey, nextKey ssh.Signer
	// authorized has the lines of root's authorized_keys.
	authorized []string
	// marker is empty unless it has joined.
	marker       string
	controlPlane bool
}

func newHost(cloud *Cloud, machine fakehetzner.Machine) (*Host, error) {
	var config struct {
		HostKeys   map[string]string `json:"ssh_keys"`
		Authorized []string          `json:"ssh_authorized_keys"`
	}
	if err := yaml.Unmarshal([]byte(machine.UserData), &config); err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey([]byte(config.HostKeys["ed25519_private"]))
	authorized := slices.Concat(machine.SSHKeys, config.Authorized)
	return &Host{Machine: machine, cloud: cloud, rules: machine.Rules, hostKey: key, nextKey: newSigner(), authorized: authorized}, err
}

func newSigner() ssh.Signer {
	_, private, _ := ed25519.GenerateKey(nil) // Neither can fail.
	signer, _ := ssh.NewSignerFromKey(private)
	return signer
}

// Start has it listen.
func (h *Host) Start() error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(h.Public, h.cloud.port)))
	if err != nil {
		return err
	}
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	h.listener = listener
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go h.serve(conn)
		}
	}()
	return nil
}

// Stop closes its port and its connections.
func (h *Host) Stop() {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	if h.listener != nil {
		_ = h.listener.Close()
	}
	for _, conn := range h.connections {
		_ = conn.Close()
	}
	h.listener = nil
}

// HostKey returns the key that it shows now.
func (h *Host) HostKey() ssh.Signer {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	return h.hostKey
}

// Show has it show another host key.
func (h *Host) Show(key ssh.Signer) {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	h.hostKey = key
}

// BootKey returns the host key from its user data.
func (h *Host) BootKey() ssh.Signer {
	booted, _ := newHost(h.cloud, h.Machine) // It has worked before.
	return booted.hostKey
}

// Admits reports whether root's authorized_keys has the key, which is given as its type and its text.
func (h *Host) Admits(key string) bool {
	h.cloud.mu.Lock()
	defer h.cloud.mu.Unlock()
	return slices.ContainsFunc(h.authorized, func(line string) bool { return strings.HasPrefix(line+" ", key+" ") })
}

func (h *Host) serve(conn net.Conn) {
	h.cloud.mu.Lock()
	h.connections = append(h.connections, conn)
	allowed := h.letsIn(netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr())
	h.cloud.mu.Unlock()
	if !allowed {
		_ = conn.Close()
		return
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(login ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if login.User() != "root" || !h.Admits(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))) {
			return nil, errors.New("permission denied")
		}
		return nil, nil
	}}
	config.AddHostKey(h.HostKey())
	sshd.Pretend(conn, config, h, func() {})
}

// letsIn reports whether the firewall has a rule for SSH from that address.
func (h *Host) letsIn(source netip.Addr) bool {
	covers := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(source) }
	return h.rules == nil || slices.ContainsFunc(h.rules, func(rule schema.FirewallRule) bool {
		return rule.Port != nil && *rule.Port == strconv.Itoa(int(h.cloud.port)) && slices.ContainsFunc(rule.SourceIPs, covers)
	})
}

func (h *Host) servesAPI() bool { return h.controlPlane && h.listener != nil }

// Tunnel leads a control plane's own port 6443 to the API server.
func (h *Host) Tunnel(address string) (net.Conn, ssh.RejectionReason) {
	h.cloud.mu.Lock()
	serves := h.servesAPI() && address == "127.0.0.1:6443"
	h.cloud.mu.Unlock()
	if !serves {
		return nil, ssh.ConnectionFailed
	}
	conn, _ := new(net.Dialer).DialContext(h.cloud.T.Context(), "tcp", h.cloud.cluster.front.Listener.Addr().String())
	return conn, ssh.ConnectionFailed
}
