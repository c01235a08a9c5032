package cluster_test

import (
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestAdvisedCommandsCanBePasted(t *testing.T) {
	env := cli.NewEnv(genericiooptions.NewTestIOStreamsDiscard())
	amend := cluster.WithFile(cmd.NewRoot(env), "my $file.yaml")
	quoted := func(command string) string { return "run `kubectl machines " + command + "` now" }
	for command, want := range map[string]string{
		"cluster apply":              "cluster apply -f 'my $file.yaml'",
		"cluster kubeconfig --merge": "cluster kubeconfig -f 'my $file.yaml' --merge",
		"backup list":                "backup list -f 'my $file.yaml'",
	} {
		testenv.Equal(t, command, amend(quoted(command)), quoted(want))
	}
	for _, command := range []string{"cluster reset", "cluster import", "cluster example hosts", "backup create --help", "node remove"} {
		testenv.Equal(t, command, amend(quoted(command)), quoted(command))
	}
}
