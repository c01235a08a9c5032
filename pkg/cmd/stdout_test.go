package cmd_test

import (
	"strings"
	"syscall"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteToStdoutIsAnError(t *testing.T) {
	e := suite.Offline(t)
	for name, value := range e.Vars {
		t.Setenv(name, value)
	}
	file := testenv.WriteFile(t, "cluster.yaml",
		"name: a\naddons: {cluster-autoscaler: {pools: [{name: a, serverType: cx23, location: nbg1, max: 1}]}}")
	for _, line := range []string{
		"addons template -f " + file, "addons list", "addons list -o yaml", "convert -f -",
		"version", "version -o json", "completion", "completion zsh", "options", "--help",
	} {
		var stderr strings.Builder
		streams := genericiooptions.IOStreams{In: strings.NewReader("kind: ConfigMap\n"), Out: fullDisk{}, ErrOut: &stderr}
		testenv.Equal(t, "the exit status of "+line, cmd.Run(t.Context(), strings.Fields(line), streams), 1)
		testenv.Contains(t, stderr.String(), "the output is incomplete: "+syscall.ENOSPC.Error())
		testenv.Equal(t, "errors of "+line, strings.Count(stderr.String(), "error: "), 1)
	}
}
