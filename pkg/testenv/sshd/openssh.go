// Package sshd gives tests SSH servers on loopback: the real OpenSSH, a gateway, and simulated hosts.
package sshd

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const program = "/usr/sbin/sshd"

// OpenSSH lets in the user who runs the test. Each connection gets its own sshd, as under inetd,
// so changed settings apply from the next connection on.
type OpenSSH struct {
	*Server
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
	s := &OpenSSH{newServer(t)}
	s.write("log", "")
	s.write("config", "")
	s.Authorize(testenv.ReadFile(t, key+".pub"))
	s.Set("HostKey "+s.HostKey, "AuthorizedKeysFile "+s.path("authorized_keys"), "StrictModes no",
		"SetEnv "+strings.Join(s.environment(), " "), "PasswordAuthentication no", "KbdInteractiveAuthentication no")
	s.Set(settings...)
	s.serve = s.runSSHD
	s.Up()
	return s
}

// Set adds lines to sshd_config, which win over the earlier ones.
func (s *OpenSSH) Set(settings ...string) {
	s.write("config", strings.Join(settings, "\n")+"\n"+testenv.ReadFile(s.t, s.path("config")))
}

// Authorize replaces authorized_keys.
func (s *OpenSSH) Authorize(lines string) { s.write("authorized_keys", lines) }

// Command serves one connection on its input and output, and so can be a ProxyCommand.
func (s *OpenSSH) Command() string {
	return strings.Join([]string{program, "-i", "-f", s.path("config"), "-E", s.path("log")}, " ")
}

func (s *OpenSSH) runSSHD(conn *net.TCPConn) {
	socket, err := conn.File()
	if err != nil {
		return
	}
	defer func() { _ = socket.Close() }()
	words := strings.Fields(s.Command())
	sshd := exec.CommandContext(s.t.Context(), words[0], words[1:]...)
	sshd.Stdin = socket
	sshd.Stdout = socket
	_ = sshd.Run()
}
