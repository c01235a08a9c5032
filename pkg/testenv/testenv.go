// Package testenv gives a test a real control plane, a fake Hetzner, and the plugin, with a
// fault proxy between them. The tests of a package share one control plane and run one by one.
package testenv

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

// Suite holds what is slow to make. Each part is made when a test first asks for it.
type Suite struct {
	// Flags are for kube-apiserver, as NAME=VALUE.
	Flags []string

	servers  map[string]*apiserver.Server
	programs string
}

// Main runs a package's tests, and then stops what they started.
func (s *Suite) Main(m *testing.M) {
	m.Run()
	s.Stop()
}

// Stop stops the control planes, and removes the programs.
func (s *Suite) Stop() {
	for name, server := range s.servers {
		if err := server.Stop(); err != nil {
			fmt.Fprintf(os.Stderr, "stop the control plane %s: %v\n", name, err)
		}
	}
	_ = os.RemoveAll(s.programs)
}

// Env is one test's view of a cluster.
type Env struct {
	*apiserver.Server
	T     testing.TB
	Proxy *faultproxy.Proxy
	Cloud *fakehetzner.API
	// Home is the plugin's home and working directory, empty at first.
	Home string
	// Vars is the plugin's environment.
	Vars map[string]string
	// Stdin is the plugin's input.
	Stdin string

	suite *Suite
}

// New returns an Env for the suite's control plane.
func (s *Suite) New(t testing.TB) *Env { return s.Named(t, "test") }

// Named returns an Env for the control plane of that name, for tests that need more than one.
func (s *Suite) Named(t testing.TB, name string) *Env {
	t.Helper()
	Slow(t)
	if s.servers[name] == nil {
		server, err := apiserver.Start(context.WithoutCancel(t.Context()), s.Flags...)
		Must(t, err)
		if s.servers == nil {
			s.servers = map[string]*apiserver.Server{}
		}
		s.servers[name] = server
	}
	e := s.Offline(t)
	e.Server = s.servers[name]
	handler, err := e.Handler()
	Must(t, err)
	e.Vars["KUBECONFIG"] = WriteFile(t, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: %[1]s,
  contexts: [{name: %[1]s, context: {cluster: %[1]s}}], clusters: [{name: %[1]s, cluster: {server: %q}}]}`, name, e.serve(e.Proxy.Serve(handler))))
	return e
}

// Offline returns an Env with no cluster.
func (s *Suite) Offline(t testing.TB) *Env {
	e := &Env{T: t, Proxy: &faultproxy.Proxy{}, Cloud: fakehetzner.New(), Home: t.TempDir(), suite: s}
	e.Vars = map[string]string{
		"HCLOUD_ENDPOINT": e.serve(e.Proxy.Serve(e.Cloud)) + "/v1",
		"KUBECONFIG":      filepath.Join(e.Home, "no-kubeconfig"),
		"HCLOUD_TOKEN":    "", "HCLOUD_CONTEXT": "", "HCLOUD_CONFIG": "",
	}
	return e
}

func (e *Env) serve(server *httptest.Server) (url string) {
	e.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Data returns a path under TESTDATA_DIR, which holds upstream's files, or skips the test.
func Data(t testing.TB, path ...string) string {
	t.Helper()
	dir := apiserver.DataDir()
	if dir == "" {
		t.Skip("needs upstream's files in TESTDATA_DIR")
	}
	return filepath.Join(append([]string{dir}, path...)...)
}

// Slow skips the test under -short, which starts no API server and has to take seconds.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("is left out by -short")
	}
}

// Assets returns the directory with the Kubernetes programs, and fetches them if need be.
func Assets(t testing.TB) string {
	t.Helper()
	Slow(t)
	dir, err := apiserver.Assets(t.Context())
	Must(t, err)
	return dir
}

// Etcd builds the lab's etcd, and returns its path. The one among the assets may be older than any that kubeadm installs, and answers differently.
func Etcd(t testing.TB) string {
	t.Helper()
	Slow(t)
	path, err := apiserver.Fetch(t.Context(), "etcd.sh")
	Must(t, err)
	return path
}
