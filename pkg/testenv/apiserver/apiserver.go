// Package apiserver runs a real etcd, kube-apiserver and garbage collector on loopback.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Server is a control plane with no nodes.
type Server struct {
	// Config, Client and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Client     client.Client
	Kubeconfig string
	// Assets is the directory with the Kubernetes programs.
	Assets string

	environment *envtest.Environment
	dir         string
	collector   *exec.Cmd
}

// firstDir is where the program began, since tests change directory.
var firstDir, _ = os.Getwd()

// Root returns the directory of the checkout.
func Root() string {
	dir := firstDir
	for _, err := os.Stat(filepath.Join(dir, "go.mod")); err != nil && dir != filepath.Dir(dir); _, err = os.Stat(filepath.Join(dir, "go.mod")) {
		dir = filepath.Dir(dir)
	}
	return dir
}

// DataDir returns TESTDATA_DIR, which may be relative to the checkout, or "" if it is not set.
func DataDir() string {
	dir := os.Getenv("TESTDATA_DIR")
	if dir == "" || filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(Root(), dir)
}

// Fetch runs one of the scripts in hack/ that fetch or build a program if need be, and returns the path that it prints.
func Fetch(ctx context.Context, script string) (string, error) {
	fetch := exec.CommandContext(ctx, "sh", filepath.Join(Root(), "hack", script))
	fetch.Stderr = os.Stderr
	path, err := fetch.Output()
	return strings.TrimSpace(string(path)), err
}

// Assets returns the directory with the Kubernetes programs.
func Assets(ctx context.Context) (string, error) {
	dir, err := Fetch(ctx, "assets.sh")
	if err != nil {
		return "", fmt.Errorf("fetch the Kubernetes programs: %w; set KUBEBUILDER_ASSETS to a directory with etcd and kube-apiserver", err)
	}
	return dir, nil
}

// Start starts etcd and kube-apiserver. A flag is written NAME=VALUE.
func Start(ctx context.Context, flags ...string) (*Server, error) {
	log.SetLogger(logr.Discard())
	assets, err := Assets(ctx)
	if err != nil {
		return nil, err
	}
	s := &Server{Assets: assets}
	if s.dir, err = os.MkdirTemp("", "apiserver-"); err != nil {
		return nil, err
	}
	s.environment = &envtest.Environment{
		BinaryAssetsDirectory:    s.Assets,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	// Left to itself, the server looks for a default route to take its address from.
	arguments := s.environment.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		arguments.Set(name, value)
	}
	if s.Config, err = s.environment.Start(); err != nil {
		return nil, fmt.Errorf("start the control plane from %s: %w", s.Assets, err)
	}
	s.Config.QPS, s.Config.WarningHandler = -1, rest.NoWarnings{}
	s.Kubeconfig = filepath.Join(s.dir, "kubeconfig")
	s.Client, err = client.New(s.Config, client.Options{})
	if err := errors.Join(err, os.WriteFile(s.Kubeconfig, s.environment.KubeConfig, 0o600)); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Stop ends the programs and removes their files.
func (s *Server) Stop() error {
	s.StopCollector()
	return errors.Join(s.environment.Stop(), os.RemoveAll(s.dir))
}

// Handler passes requests to the server as the administrator. It honours impersonation.
func (s *Server) Handler() (http.Handler, error) {
	target, err := url.Parse(s.Config.Host)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
	proxy.Transport, err = rest.TransportFor(s.Config)
	return proxy, err
}
