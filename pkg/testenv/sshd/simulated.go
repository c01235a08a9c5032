package sshd

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Facts are what a host answers when it is looked at. A value may have several lines.
type Facts map[string]string

// File is how the answer holds a file.
func File(content string) string { return base64.StdEncoding.EncodeToString([]byte(content)) }

// Simulated is a host that can be looked at, and runs nothing.
type Simulated struct {
	Address string
	// Connections counts logins, and Changes the scripts that were anything but a look.
	Connections, Changes atomic.Int32

	facts Facts
}

// Simulate starts the nth of many fresh hosts, which differs from the usual in the given facts.
func Simulate(t testing.TB, n int, differences Facts) *Simulated {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	h := &Simulated{Address: listener.Addr().String(), facts: FreshFacts(fmt.Sprint("host", n), fmt.Sprintf("%032x", n))}
	h.facts["address"] = fmt.Sprintf("eth0 192.0.2.%d/24", n)
	maps.Copy(h.facts, differences)
	_, private, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewSignerFromKey(private)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go Pretend(conn, config, h, func() { h.Connections.Add(1) })
		}
	}()
	return h
}

// FreshFacts are those of a host that has the packages, and no address yet.
func FreshFacts(hostname, machineID string) Facts {
	return Facts{
		"hostname": hostname, "machineID": File(machineID + "\n"), "system": "Debian", "has": "systemd\napt-get\ncontainerd\ncurl",
		"cpus": "2", "memory": "4000000", "kubeadm": "v1.34.3", "kubelet": "v1.34.3", "port": "0016",
		"route": "4 default via 192.0.2.254 dev eth0",
	}
}

// Answer prints the facts for a look, and fails any other script. With the fact changes=hang it first waits for the client to go.
func (h *Simulated) Answer(script string, input io.Reader, output io.Writer) (status byte) {
	if !Calls(script, "observe") {
		h.Changes.Add(1)
		if h.facts["changes"] == "hang" {
			_, _ = io.Copy(io.Discard, input)
		}
		return 1
	}
	facts := Facts{"now": fmt.Sprint(time.Now().Unix())}
	maps.Copy(facts, h.facts)
	_, _ = io.WriteString(output, "run=\n")
	facts.Print(output)
	return 0
}

// Tunnel leads nowhere.
func (h *Simulated) Tunnel(string) (net.Conn, ssh.RejectionReason) {
	if h.facts["forwarding"] == "no" {
		return nil, ssh.Prohibited
	}
	return nil, ssh.ConnectionFailed
}
