// Package status is the status command.
package status

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
	"github.com/kubectl-machines/kubectl-machines/pkg/status"
)

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, machines, migrations, bindings, add-ons and the webhook",
		Long: `Show nodes, machines, migrations, bindings, add-ons and the webhook.

Each problem comes with the command that mends it. The exit status is 1 only if something is
installed and unhealthy. What you may not read shows as Unknown.`,
		Example: `  kubectl machines status
  kubectl machines status -o json`,
		Args: cobra.NoArgs,
	}
	var format report.Format
	cli.AddOutputFlag(command, &format)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		env.Report.Note("Looking at " + cluster.Name + ".")
		overview := status.Read(command.Context(), cluster.Client)
		if err := command.Context().Err(); err != nil {
			return err
		}
		rows := [][]string{{"PART", "STATE", "SUMMARY"}}
		for _, part := range overview.Parts {
			rows = append(rows, []string{part.Name, string(part.State), part.Summary})
		}
		return cli.PrintStatus(env, format, "Overview", overview, overview.Problems, rows)
	}
	return command
}
