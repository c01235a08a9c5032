// Package sshd gives tests SSH servers on loopback: the real OpenSSH, and simulated hosts.
package sshd

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

const program = "/usr/sbin/sshd"

// OpenSSH lets in the user who runs the test. It has host keys of three kinds.
type OpenSSH struct {
	// Address is 127.0.0.1:PORT.
	Address, Dir string
	Log          *testenv.Buffer
}

// NewKey makes a key pair, and returns the private key's path.
func NewKey(t testing.TB, kind, passphrase string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "id_"+kind)
	if output, err := exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v\n%s", err, output)
	}
	return path
}

// Need skips the test on a computer without OpenSSH's server.
func Need(t testing.TB) {
	t.Helper()
	if _, err := os.Stat(program); err != nil {
		t.Skip("needs OpenSSH's server at " + program)
	}
}

// Start starts a server that takes the key. The settings are lines of sshd_config.
func Start(t testing.TB, key string, settings ...string) *OpenSSH {
	t.Helper()
	_ = os.MkdirAll("/run/sshd", 0o755) // Only root needs it, and only root can.
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, listener.Close())
	s := &OpenSSH{Address: listener.Addr().String(), Dir: t.TempDir(), Log: &testenv.Buffer{}}
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		testenv.Must(t, exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", kind, "-b", map[string]string{"ed25519": "256", "ecdsa": "256", "rsa": "2048"}[kind], "-N", "", "-f", filepath.Join(s.Dir, kind)).Run())
		settings = append(settings, "HostKey "+filepath.Join(s.Dir, kind))
	}
	// The script runs as the test's user, whoever that is.
	testenv.Must(t, os.WriteFile(filepath.Join(s.Dir, "sudo"), []byte("#!/bin/sh\nshift\nexec \"$@\"\n"), 0o700))
	settings = append(settings, "ListenAddress "+s.Address, "AuthorizedKeysFile "+key+".pub", "SetEnv PATH="+s.Dir+":/usr/bin:/bin",
		"StrictModes no", "PidFile none", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "LogLevel VERBOSE")
	server := exec.CommandContext(t.Context(), program, "-D", "-e", "-f", testenv.WriteFile(t, "sshd_config", strings.Join(settings, "\n")))
	server.Stderr, server.WaitDelay = s.Log, 1
	testenv.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	if err := apiserver.Poll(t.Context(), func() (bool, error) { return strings.Contains(s.Log.String(), "listening"), nil }); err != nil {
		t.Fatalf("sshd does not start: %s", s.Log)
	}
	return s
}

// Known returns the line of known_hosts for one of the server's keys.
func (s *OpenSSH) Known(t testing.TB, kind string) string {
	host, port, _ := net.SplitHostPort(s.Address)
	return fmt.Sprintf("[%s]:%s %s", host, port, testenv.ReadFile(t, filepath.Join(s.Dir, kind+".pub")))
}

// Logins counts the connections that were let in.
func (s *OpenSSH) Logins() int { return strings.Count(s.Log.String(), "Accepted publickey") }
