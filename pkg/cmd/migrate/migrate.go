// Package migrate is the migrate command.
package migrate

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/migrate"
)

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate [NAME...]",
		Short: "Bring machine-controller's objects up to date, and replace no machine",
		Long: `Bring machine-controller's objects up to date, and replace no machine.

  legacy         moves Machines from machine.k8s.io to cluster.k8s.io, with their Nodes and servers
  provider-spec  renames providerConfig to providerSpec
  location       turns a Hetzner datacenter into a location

It looks in all namespaces unless you give -n. A NAME may be written machine/NAME, ms/NAME or
md/NAME. A deployment and its sets always go together. Every object is saved to a backup file
before the first change.`,
		Example: `  # See what there is to do
  kubectl machines migrate --dry-run=client

  # Do it
  kubectl machines migrate

  # Give one deployment's future machines a server type that is still on sale
  kubectl machines migrate md/workers -n kube-system --server-type cx22=cx23`,
	}
	var (
		rules         cli.RuleFlags
		selector      string
		allNamespaces bool
		options       = migrate.Options{Note: env.Report.Note}
	)
	change := cli.NewChange(env, command)
	rules.AddFlags(command)
	flags := command.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "Only objects with these labels, such as team=db")
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Look in all namespaces, even with -n")
	flags.StringVar(&options.Backup, "backup", "", "The `FILE` for the backup, numbered if it exists (default machines-backup-TIME.yaml)")
	flags.BoolVar(&options.AssumeRetagged, "assume-retagged", false, "Release held Machines whose servers you have retagged as told")
	flags.BoolVar(&options.AssumeSuspended, "assume-suspended", false, "Change objects of Flux, Argo CD or Helm, which you have held back")

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		namespace := *env.Kube.Namespace
		if allNamespaces {
			namespace = ""
		}
		if options.Rules, err = rules.Rules(); err == nil {
			options.Selection, err = migrate.Select(namespace, selector, args)
		}
		if err != nil {
			return cli.UsageError(command, err)
		}
		ctx := command.Context()
		cluster, err := env.Connect(ctx)
		if err != nil {
			return err
		}
		cloud := hetzner.NewCloud(change.Timeout, env.Report.Note)
		err = change.ApplyLocked(ctx, cluster, migrate.Plan(ctx, cluster.Client, cloud, options))
		if requests := cloud.Requests(); requests > 0 {
			env.Report.Note(fmt.Sprintf("Hetzner requests: %d.", requests))
		}
		return err
	}
	return command
}
