package sshd

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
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
	h := &Simulated{Address: listener.Addr().String(), facts: Facts{
		"hostname": fmt.Sprint("host", n), "machineID": File(fmt.Sprintf("%032x\n", n)), "system": "Debian", "has": "systemd\napt-get\ncontainerd\ncurl",
		"cpus": "2", "memory": "4000000", "kubeadm": "v1.34.3", "kubelet": "v1.34.3", "port": "0016",
		"address": fmt.Sprintf("eth0 192.0.2.%d/24", n), "route": "4 default via 192.0.2.254 dev eth0",
	}}
	maps.Copy(h.facts, differences)
	_, private, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewSignerFromKey(private)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go h.serve(conn, config)
		}
	}()
	return h
}

func (h *Simulated) serve(conn net.Conn, config *ssh.ServerConfig) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	h.Connections.Add(1)
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if offered.ChannelType() != "session" {
			_ = offered.Reject(map[bool]ssh.RejectionReason{false: ssh.ConnectionFailed, true: ssh.Prohibited}[h.facts["forwarding"] == "no"], "Connection refused")
		} else if channel, requests, err := offered.Accept(); err == nil {
			_ = (<-requests).Reply(true, nil)
			status := h.answer(channel)
			_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, status})
			_ = channel.Close()
		}
	}
}

func (h *Simulated) answer(channel io.ReadWriter) (status byte) {
	var marker string
	looks := false
	for lines := bufio.NewScanner(channel); lines.Scan() && lines.Text() != "exit $status"; {
		if value, found := strings.CutPrefix(lines.Text(), "marker="); found {
			marker = value
		}
		looks = looks || lines.Text() == "observe"
	}
	if _, _ = fmt.Fprintln(channel, marker); !looks {
		h.Changes.Add(1)
		return 1
	}
	_, _ = fmt.Fprintf(channel, "run=\nnow=%s\n", cmp.Or(h.facts["now"], fmt.Sprint(time.Now().Unix())))
	for key, values := range h.facts {
		for value := range strings.Lines(values) {
			if key != "now" {
				_, _ = fmt.Fprintf(channel, "%s=%s\n", key, strings.TrimSpace(value))
			}
		}
	}
	return 0
}
