// Package migrate is the migrate command.
package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/migrate"
)

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate [NAME... | --undo BACKUP...]",
		Short: "Bring machine-controller's objects up to date, and replace no machine",
		Long: `Bring machine-controller's objects up to date, and replace no machine.

  legacy         moves Machines from machine.k8s.io to cluster.k8s.io, with their Nodes and servers
  provider-spec  renames providerConfig to providerSpec
  location       turns a Hetzner datacenter into a location

It looks in all namespaces unless you give -n. A NAME may be written machine/NAME, ms/NAME or
md/NAME. A deployment takes its sets and their Machines along.

--server-type changes templates, and Machines that have no server yet. That also rescues a rollout
that is stuck on a retired type. It never touches a running server.

Every object is saved to a backup file before the first change. --undo takes such files, and puts
back what their migrations changed. If a run was stopped and run again, give it all their backups.`,
		Example: `  # See what there is to do
  kubectl machines migrate --dry-run=client

  # Do it
  kubectl machines migrate

  # Give one deployment's future machines a server type that is still on sale
  kubectl machines migrate md/workers -n kube-system --server-type cx22=cx23

  # Go back
  kubectl machines migrate --undo machines-backup-20260102-150405.yaml`,
	}
	var (
		rules         cli.RuleFlags
		selector      string
		allNamespaces bool
		undo          bool
		options       = migrate.Options{Note: env.Report.Note}
	)
	change := cli.NewChange(env, command)
	rules.AddFlags(command)
	flags := command.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "Only objects with these labels, such as team=db")
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Look in all namespaces, even with -n")
	flags.BoolVar(&undo, "undo", false, "Put back what a migration changed; the arguments are its backup files")
	flags.StringVar(&options.Backup, "backup", "", "The `FILE` for the backup, numbered if it exists (default machines-backup-TIME.yaml)")
	flags.BoolVar(&options.AssumeRetagged, "assume-retagged", false, "Release held Machines whose servers you have retagged as told")
	flags.BoolVar(&options.AssumeSuspended, "assume-suspended", false, "Change objects of Flux, Argo CD or Helm, which you have held back")

	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if undo {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return env.Complete(deploymentNames)(command, args, typed)
	}

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		namespace := *env.Kube.Namespace
		if allNamespaces {
			namespace = ""
		}
		names, backups := args, []string(nil)
		if undo {
			names, backups = nil, args
		}
		if options.Rules, err = rules.Rules(); err == nil {
			options.Selection, err = migrate.Select(namespace, selector, names)
		}
		if undo && len(backups) == 0 {
			err = errors.New("--undo needs the backup file of a migration")
		}
		if err != nil {
			return cli.UsageError(command, err)
		}
		var saved *migrate.Archive
		if undo {
			if saved, err = migrate.ReadBackups(backups, env.In, options.Rules); err != nil {
				return err
			}
		}

		ctx := command.Context()
		cluster, err := env.Connect(ctx)
		if err != nil {
			return err
		}
		cloud := hetzner.NewCloud(change.Timeout, env.Report.Note)
		var job migrate.Job
		if undo {
			job = migrate.PlanUndo(ctx, cluster.Client, cloud, options, saved)
		} else {
			job = migrate.Plan(ctx, cluster.Client, cloud, options)
		}
		err = change.ApplyLocked(ctx, cluster, job.Plan)
		if requests := cloud.Requests(); requests > 0 {
			env.Report.Note(fmt.Sprintf("Hetzner requests: %d.", requests))
		}
		for _, deployment := range job.HalfMigrated() {
			warnOfHalfMigrated(env, deployment, finishingCommand(command.Flags(), deployment.Target, backups))
		}
		return err
	}
	return command
}

func deploymentNames(ctx context.Context, client *kube.Client) ([]string, error) {
	names, err := client.Objects(machine.Kind(machine.KindDeployment)).Names(ctx)
	for i, name := range names {
		names[i] = "md/" + name
	}
	return names, err
}
