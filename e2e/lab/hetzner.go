//go:build e2e

package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

// Network is the name of the Hetzner network that stands for the hosts' private interfaces.
const Network = "private"

// projectToken is the one that the fake knows the project by.
const projectToken = "lab"

// Hetzner is a project in the fake API that has the lab's hosts as its servers. It may have several tokens.
type Hetzner struct {
	// Endpoint is the API's URL, for the plugin and for pods.
	Endpoint string
	// ProviderIDs has that of each server, by its name.
	ProviderIDs map[string]string

	api    *fakehetzner.API
	tokens sync.Map
}

// ServeHetzner serves a project with node1 to nodeN at the gateway, and points the plugin at it.
func (u *User) ServeHetzner(servers int) *Hetzner {
	h := &Hetzner{api: u.Cloud, ProviderIDs: map[string]string{}}
	project := h.api.Project(projectToken)
	project.AddNetwork(Network, "10.0.0.0/16", "10.0.0.0/24")
	for n := 1; n <= servers; n++ {
		name := fmt.Sprint("node", n)
		h.ProviderIDs[name] = fmt.Sprint("hcloud://", project.AddServer(name, Address(n), nil))
		project.Attach(name, Network, PrivateAddress(n))
	}

	listener, err := new(net.ListenConfig).Listen(u.T.Context(), "tcp", Gateway+":0")
	testenv.Must(u.T, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
	server.Start()
	u.T.Cleanup(server.Close)
	h.Endpoint = server.URL + "/v1"
	u.Vars["HCLOUD_ENDPOINT"] = h.Endpoint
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
