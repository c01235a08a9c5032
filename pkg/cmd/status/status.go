// Package status is the status command.
package status

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
	"github.com/kubectl-machines/kubectl-machines/pkg/status"
)

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, machines, migrations, bindings, add-ons and the webhook",
		Long: `Show nodes, machines, migrations, bindings, add-ons and the webhook.

Each problem comes with the command that fixes it. The exit status is 1 only if something is
installed and unhealthy. What could not be read shows as Unknown.

With a Hetzner token it also warns of server types that are retired, about to be retired or sold out.`,
		Example: `  kubectl machines status
  kubectl machines status -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var format report.Format
	cli.AddOutputFlag(command, &format)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		env.Report.Note("Looking at " + cluster.Name + ".")
		overview := status.Read(command.Context(), cluster.Client, hetzner.NewCloud(fleet.Patience, env.Report.Note))
		if err := command.Context().Err(); err != nil {
			return err
		}
		rows := [][]string{{"PART", "STATE", "SUMMARY"}}
		for _, part := range overview.Parts {
			rows = append(rows, []string{part.Name, string(part.State), part.Summary})
		}
		err = cli.PrintStatus(env, format, "Overview", overview, overview.Problems, rows)
		if format == "" {
			env.Report.Cautions(overview.Warnings)
		}
		return err
	}
	return command
}
