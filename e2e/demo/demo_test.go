//go:build e2e

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func shell(t *testing.T, command ...string) string {
	t.Helper()
	run := exec.CommandContext(t.Context(), command[0], command[1:]...)
	run.Dir = apiserver.Root()
	output, err := run.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestDemo(t *testing.T) {
	t.Setenv("TESTDATA_DIR", "")
	testenv.Contains(t, shell(t, "make", "demo"), "Stand-ins:", "workers-6d4b   cx23   nbg1", "APIBinding widgets bound", "APIBinding gadgets failed", "Addon cluster-autoscaler installed", "Nothing to do.",
		"36.50 EUR afterwards")
}

func TestDemoWithoutAControllerManager(t *testing.T) {
	all, few := shell(t, "sh", "-c", "sh hack/assets.sh 2>/dev/null"), t.TempDir()
	for _, program := range []string{"etcd", "kube-apiserver", "kubectl"} {
		testenv.Must(t, os.Symlink(filepath.Join(all, program), filepath.Join(few, program)))
	}
	t.Setenv("KUBEBUILDER_ASSETS", few)
	testenv.Contains(t, shell(t, "make", "demo"), "The legacy Machine is left out", "Nothing to do.")
}
