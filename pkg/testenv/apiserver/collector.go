package apiserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

func (s *Server) controllerManager() string {
	return filepath.Join(s.Assets, "kube-controller-manager")
}

// HasCollector reports whether the assets include kube-controller-manager.
func (s *Server) HasCollector() bool {
	_, err := os.Stat(s.controllerManager())
	return err == nil
}

// StartCollector starts the garbage collector, unless it runs. It is slow to notice a CRD that
// comes later, so stop it before adding one whose objects it has to collect.
func (s *Server) StartCollector(ctx context.Context) error {
	if s.collector != nil {
		return nil
	}
	collector := exec.CommandContext(context.WithoutCancel(ctx), s.controllerManager(),
		"--kubeconfig="+s.Kubeconfig, "--controllers=garbage-collector-controller",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")
	if err := collector.Start(); err != nil {
		return err
	}
	s.collector = collector
	return nil
}

// StopCollector stops the garbage collector, if it runs.
func (s *Server) StopCollector() {
	if s.collector != nil {
		_ = s.collector.Process.Kill()
		_ = s.collector.Wait() // It reports the kill.
		s.collector = nil
	}
}
