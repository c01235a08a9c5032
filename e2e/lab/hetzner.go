//go:build e2e

package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

// Network is the name of the Hetzner network that stands for the hosts' private interfaces.
const Network = "private"

// projectToken is the one that the fake knows the project by.
const projectToken = "lab"

// Hetzner is a project in the fake API that has the lab's hosts as its servers. It may have several tokens.
type Hetzner struct {
	Project *fakehetzner.Project
	// Endpoint is the API's URL for pods.
	Endpoint string
	// ProviderIDs has that of each server from ServeHetzner, by its name.
	ProviderIDs map[string]string

	api    *fakehetzner.API
	tokens sync.Map
}

// ServeHetzner serves a project with node1 to nodeN, and points the plugin at it.
func (u *User) ServeHetzner(servers int) *Hetzner {
	h := u.serveHetzner()
	h.Project.AddNetwork(Network, "10.0.0.0/16", "10.0.0.0/24")
	for n := 1; n <= servers; n++ {
		name := fmt.Sprint("node", n)
		h.ProviderIDs[name] = fmt.Sprint("hcloud://", h.Project.AddServer(name, Address(n), nil))
		h.Project.Attach(name, Network, PrivateAddress(n))
	}
	return h
}

// EmptyProject removes all hosts, and returns a user who has only a token and an SSH key.
// Each server that is created in the project is a host of the lab, and each load balancer a HAProxy.
func EmptyProject(t testing.TB) (*User, *Hetzner) {
	t.Helper()
	u := newLabUser(t)
	u.Lab("cloud")
	testenv.Must(t, os.Remove(filepath.Join(u.Home, ".ssh", "config")))
	u.Start(u.Program("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ".ssh/id_ed25519"))().Exits(0)
	h := u.serveHetzner()
	h.Project.RunOn(&machines{life: context.WithoutCancel(t.Context()), dir: t.TempDir()}, netip.MustParseAddr(Address(1)))
	t.Cleanup(h.Project.Settle)
	u.Vars["HCLOUD_TOKEN"] = h.NewToken("lab")
	return u, h
}

// serveHetzner listens on all of the lab's addresses, since the gateway's exists only while a host runs.
func (u *User) serveHetzner() *Hetzner {
	h := &Hetzner{api: u.Cloud, Project: u.Cloud.Project(projectToken), ProviderIDs: map[string]string{}}
	listener, err := new(net.ListenConfig).Listen(u.T.Context(), "tcp4", ":0")
	testenv.Must(u.T, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
	server.Start()
	u.T.Cleanup(server.Close)
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	h.Endpoint = fmt.Sprintf("http://%s:%d/v1", Gateway, port)
	u.Vars["HCLOUD_ENDPOINT"] = fmt.Sprintf("http://127.0.0.1:%d/v1", port)
	return h
}

// NewToken returns a token for the project, which starts with the word.
func (h *Hetzner) NewToken(word string) string {
	token := word + strings.Repeat("0", 64-len(word))
	h.tokens.Store("Bearer "+token, true)
	return token
}

// Revoke makes the API refuse a token.
func (h *Hetzner) Revoke(token string) { h.tokens.Delete("Bearer " + token) }

func (h *Hetzner) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, valid := h.tokens.Load(r.Header.Get("Authorization")); valid {
		r.Header.Set("Authorization", "Bearer "+projectToken)
	}
	h.api.ServeHTTP(w, r)
}
