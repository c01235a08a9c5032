package cmd_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestTheExamplesAreValidAsPrinted(t *testing.T) {
	e := suite.Offline(t)
	for _, kind := range []string{"hosts", "hetzner"} {
		text := e.Run("cluster", "example", kind).Exits(0).Stdout
		testenv.Contains(t, text, "$schema=cluster.schema.json")
		file, err := clusterfile.Load("-", strings.NewReader(text))
		testenv.Must(t, err)
		testenv.Equal(t, "its version", file.KubernetesVersion, clusterfile.DefaultVersion)
		testenv.Equal(t, "it has Nodes", file.HasNodes(), true)
	}
	testenv.Contains(t, e.Run("cluster", "example", "schema").Exits(0).Stdout, "json-schema.org", "auditPolicy")
}

func TestAMissingVersionListsTheSupportedOnes(t *testing.T) {
	file := testenv.WriteFile(t, "cluster.yaml", "name: a\nhosts: [{address: a, roles: [control-plane]}]")
	suite.Offline(t).Run("cluster", "apply", "-f", file).Exits(1).Says("kubernetesVersion: it is needed", "1.31, 1.32")
}

func TestExplain(t *testing.T) {
	e := suite.Offline(t)
	for asked, want := range map[string]string{
		"rolledback":         "RolledBack (reason code)\n    It means that a component did not come back",
		"hosts[2].nodeip":    "hosts[].nodeIP (string)\n    The address",
		"proxy":              "proxy.noProxy (array)",
		"CNI":                "network.cni (string)",
		"hcloud-ccm.network": "addons.hcloud-ccm.network",
	} {
		testenv.Contains(t, e.Run("explain", asked).Exits(0).Stdout, want)
	}
	testenv.Contains(t, e.Run("explain").Exits(0).Stdout, "  hetzner\n")
	e.Run("explain", "hosts.nodeIPs").Exits(1).Says("try `kubectl machines explain hosts.nodeIP`")
	e.Run("explain", "Fresh").Exits(1).Says("`kubectl machines explain` lists the keys")
}

func TestCompletionWithNoCluster(t *testing.T) {
	e := suite.Offline(t)
	file := testenv.WriteFile(t, "cluster.yaml", "name: a\nkubernetesVersion: v1.34.3\nhosts: [{address: a, roles: [control-plane]}, {name: w1, address: b}]")
	for line, want := range map[string]string{
		"explain RolledB":                          "RolledBack\n:4\n",
		"explain hosts.nodeI":                      "hosts.nodeIP\n:4\n",
		"cluster example het":                      "hetzner\n:4\n",
		"addons install --set hcloud-ccm.net":      "hcloud-ccm.network=\n:6\n",
		"cluster reboot -f " + file + " a ":        "w1\n:4\n",
		"cluster recover -f " + file + " --lost w": "w1\n:4\n",
	} {
		testenv.Equal(t, line, e.Run(strings.Split("__complete "+line, " ")...).Exits(0).Stdout, want)
	}
}

func TestNoHelpPointsIntoTheRepository(t *testing.T) {
	commands := []*cobra.Command{cmd.NewRoot(cli.NewEnv(genericiooptions.NewTestIOStreamsDiscard()))}
	for i := 0; i < len(commands); i++ {
		testenv.Lacks(t, commands[i].Long+commands[i].UsageString(), "docs/", "README")
		commands = slices.Concat(commands, commands[i].Commands())
	}
}
