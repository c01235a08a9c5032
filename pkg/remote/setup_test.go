//go:build linux

package remote_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// passSocket is the argument that makes the test program a ProxyCommand for ProxyUseFdpass.
const passSocket = "pass-socket"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == passSocket {
		if err := connectAndPassSocket(os.Args[2]); err != nil {
			panic(err)
		}
		return
	}
	for _, name := range []string{"SSH_AUTH_SOCK", "SSH_ASKPASS", "SSH_ASKPASS_REQUIRE", "DISPLAY", "WAYLAND_DISPLAY", "SHELL"} {
		_ = os.Unsetenv(name)
	}
	m.Run()
}

func connectAndPassSocket(address string) error {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	socket, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	return syscall.Sendmsg(syscall.Stdout, []byte{0}, syscall.UnixRights(int(socket.Fd())), nil, 0)
}

// terminal gives one answer to everything. Without one there is no terminal.
type terminal struct {
	answer string

	mu           sync.Mutex
	asked, notes []string
}

func (t *terminal) CanAsk() bool { return t.answer != "" }

func (t *terminal) Note(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes = append(t.notes, text)
}

func (t *terminal) AskSecret(_ context.Context, question string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.asked = append(t.asked, question)
	return strings.TrimSpace(t.answer), nil
}

func (t *terminal) Confirm(ctx context.Context, question string) error {
	answer, _ := t.AskSecret(ctx, question)
	if answer != "yes" {
		return errors.New("no")
	}
	return nil
}

func (t *terminal) noted() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.notes, "\n")
}

func (t *terminal) usedSSH() bool { return strings.Contains(t.noted(), "Using your ssh") }

// setup is a user's files, and a host. At first `ssh box` works: the host is known, and takes the key.
type setup struct {
	*testing.T
	dir  string
	sshd *sshd.OpenSSH
	// server is that of sshd, or a gateway.
	server *sshd.Server
	// host is what the user types.
	host string
	// key is the one that the host takes, and identity the last IdentityFile.
	key, identity string
	// config goes before the usual lines of ssh_config, and known is known_hosts.
	config []string
	known  string
	// answer is what the user says to any question. Without one there is no terminal.
	answer string
	// terminal is that of the last Dialer.
	terminal *terminal
}

// quickExchange saves most of a login's time: OpenSSH's default, sntrup761, is slow.
const quickExchange = "KexAlgorithms curve25519-sha256"

func newSetup(t *testing.T) *setup {
	sshd.Need(t)
	s := &setup{T: t, dir: t.TempDir(), host: "box", key: sshd.NewKey(t, "ed25519", "")}
	s.identity = s.key
	s.useServer(sshd.Start(t, s.key, quickExchange))
	return s
}

func (s *setup) useServer(server *sshd.OpenSSH) {
	s.sshd = server
	s.server = server.Server
	s.known = server.Known()
}

// useKey makes a key the only one that the user has, and that the host takes.
func (s *setup) useKey(key string) {
	s.key = key
	s.identity = key
	s.sshd.Authorize(sshd.PublicKey(s, key))
}

// newHost starts another known host that takes the key.
func (s *setup) newHost(settings ...string) *sshd.OpenSSH {
	server := sshd.Start(s, s.key, append(settings, quickExchange)...)
	s.known += server.Known()
	return server
}

func (s *setup) newKey() string { return sshd.NewKey(s, "ed25519", "") }

// set adds a line to ssh_config.
func (s *setup) set(format string, args ...any) {
	s.config = append(s.config, fmt.Sprintf(format, args...))
}

// onlySSH adds a setting that changes nothing, but that the built-in client leaves to ssh.
func (s *setup) onlySSH() { s.set("Host *\nRevokedHostKeys %s", s.write("nothing", "")) }

func (s *setup) path(name string) string { return filepath.Join(s.dir, name) }

func (s *setup) write(name, content string) string {
	testenv.Must(s, os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *setup) script(name, text string) string {
	sshd.WriteScript(s, s.path(name), text)
	return s.path(name)
}

// save writes known_hosts and ssh_config, and returns the path of the second.
func (s *setup) save() string {
	usual := []string{
		"Host box", "HostName 127.0.0.1", "Port " + s.server.Port(),
		"Host *", "IdentityFile " + s.identity, "GlobalKnownHostsFile /dev/null",
		"UserKnownHostsFile " + s.write("known_hosts", s.known),
	}
	return s.write("config", strings.Join(slices.Concat(s.config, usual), "\n"))
}

func (s *setup) knownNow() string { return testenv.ReadFile(s, s.path("known_hosts")) }

func (s *setup) dialer() *remote.Dialer {
	s.terminal = &terminal{answer: s.answer}
	d := &remote.Dialer{Config: s.save(), Terminal: s.terminal}
	s.Cleanup(d.Close)
	return d
}

func (s *setup) target() remote.Target { return remote.Target{Address: s.host} }

// reaches connects to a host, and runs a script on it.
func (s *setup) reaches(d *remote.Dialer, target remote.Target) remote.Conn {
	s.Helper()
	conn, err := d.Dial(s.Context(), target)
	testenv.Must(s, err)
	s.works(conn)
	return conn
}

func (s *setup) works(conn remote.Conn) {
	s.Helper()
	output, err := conn.Run(s.Context(), remote.Script{Text: "echo hello"})
	testenv.Must(s, err)
	testenv.Equal(s, "the output", output, "hello\n")
}

func (s *setup) fails(d *remote.Dialer, target remote.Target, reason string, parts ...string) {
	s.Helper()
	_, err := d.Dial(s.Context(), target)
	s.isProblem(err, reason, parts...)
}

func (s *setup) isProblem(err error, reason string, parts ...string) {
	s.Helper()
	if err == nil {
		s.Fatalf("no error, want %s", reason)
	}
	result := plan.Step{}.Stopped(err)
	testenv.Equal(s, "the reason of "+result.Message, result.Reason, reason)
	testenv.Contains(s, result.Message+"; "+result.Next, parts...)
}

// eachClient runs a test with the built-in client, and with the user's ssh.
func eachClient(t *testing.T, test func(*setup)) {
	t.Run("built-in", func(t *testing.T) {
		s := newSetup(t)
		test(s)
		testenv.Equal(t, "the use of ssh", s.terminal.usedSSH(), false)
	})
	t.Run("ssh", func(t *testing.T) {
		s := newSetup(t)
		s.onlySSH()
		test(s)
		testenv.Equal(t, "the use of ssh", s.terminal.usedSSH(), true)
	})
}

// slow skips a test that waits for seconds, and else runs it beside the others.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for seconds")
	}
	t.Parallel()
}
