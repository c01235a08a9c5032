// Package webhook is the webhook commands.
package webhook

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/install"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("webhook", "Keep Machine specs immutable, and refuse bindings that conflict", newInstall(env), newUninstall(env))
}

func newInstall(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "install (--image REF | --image-archive FILE)",
		Short: "Install, upgrade or repair the webhook",
		Long: `Install, upgrade or repair the webhook.

The hooks are registered only once the pods answer.`,
		Example: `  # From the archive that "make image" writes, once the nodes have it
  kubectl machines webhook install --image-archive dist/webhook-amd64.tar

  # From your own registry
  kubectl machines webhook install --image registry.example.com/kubectl-machines-webhook:v1`,
		Args: cobra.NoArgs,
	}
	options, run := addFlags(env, command, install.Install)
	command.Flags().StringVar(&options.Image, "image", "", "The image in a registry, as `NAME:TAG`")
	command.Flags().StringVar(&options.Archive, "image-archive", "", "The `FILE` that the nodes have the image from")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if options.Image = strings.TrimSpace(options.Image); (options.Image == "") == (options.Archive == "") {
			return cli.UsageError(command, errors.New("give either --image or --image-archive"))
		}
		if options.Archive != "" {
			if options.Image, err = install.ImageIn(options.Archive); err != nil {
				return err
			}
		}
		return run(command, nil)
	}
	return command
}

func newUninstall(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:     "uninstall",
		Short:   "Remove the hooks, and then the server, which may be down",
		Example: "  kubectl machines webhook uninstall",
		Args:    cobra.NoArgs,
	}
	_, command.RunE = addFlags(env, command, install.Uninstall)
	return command
}

type planner func(context.Context, *kube.Client, install.Options) (*plan.Plan, error)

func addFlags(env *cli.Env, command *cobra.Command, makePlan planner) (*install.Options, func(*cobra.Command, []string) error) {
	change, options := cli.NewChange(env, command), &install.Options{}
	cli.AddAssumeSuspendedFlag(command, &options.AssumeSuspended)
	return options, func(command *cobra.Command, _ []string) error {
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		options.Concurrency = change.Concurrency
		p, err := makePlan(command.Context(), cluster.Client, *options)
		if err != nil {
			return err
		}
		return change.ApplyLocked(command.Context(), cluster, p)
	}
}
