package cluster

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
)

func newExample() *cobra.Command {
	return &cobra.Command{
		Use:   "example hosts|hetzner|schema",
		Short: "Print a cluster file to start from",
		Long: `Print a cluster file to start from.

  hosts    is for machines that you have, and reach with ssh
  hetzner  has the plugin create servers on Hetzner Cloud
  schema   is the file's JSON Schema, with which an editor completes and checks it`,
		Example: `  kubectl machines cluster example hetzner > cluster.yaml
  kubectl machines cluster example schema > cluster.schema.json`,
		ValidArgs: []string{"hosts", "hetzner", "schema"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "schema" {
				command.Print(clusterfile.Schema())
				return nil
			}
			text, err := clusterfile.Example(args[0])
			command.Print(text)
			return err
		},
	}
}

func newImport(env *cli.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "import",
		Short: "Print the cluster file of the current context's kubeadm cluster",
		Long: `Print the cluster file of the current context's kubeadm cluster.

It only reads the API. Applying the file restarts nothing, and from then on the other commands work on
that cluster. Comments at the top name what the file cannot express, and what becomes of that.
Check the hosts' addresses, and add the login for SSH.`,
		Example: `  kubectl machines cluster import > cluster.yaml
  kubectl machines cluster apply -f cluster.yaml --dry-run=client`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			connected, err := env.Connect(command.Context())
			if err != nil {
				return err
			}
			file, notes, err := ops.Import(command.Context(), connected.Client)
			if err != nil {
				return err
			}
			for _, note := range notes {
				env.Report.Warn(note)
			}
			text, err := file.Text(notes)
			command.Print(text)
			return err
		},
	}
}
