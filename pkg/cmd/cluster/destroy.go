package cluster

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
)

func newDestroy(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:        "destroy -f FILE",
		SuggestFor: []string{"delete"},
		Short:      "Delete the cluster's Hetzner servers, and all that was made for them",
		Long: `Delete the cluster's Hetzner servers, and all that was made for them.

It lists everything first, the autoscaler's servers included, and asks for the cluster's name.
The volumes and load balancers that add-ons have made stay and are billed, unless you give --delete-data.
It names whatever it leaves, with its cost. A volume with the reclaim policy Retain always stays.`,
		Example: `  # See what would go, and what would stay
  kubectl machines cluster destroy -f cluster.yaml --dry-run=client

  kubectl machines cluster destroy -f cluster.yaml --delete-data`,
	}
	var options ops.DestroyOptions
	command.Flags().BoolVar(&options.DeleteData, "delete-data", false, "Also delete the volumes and load balancers that add-ons have made")
	addNoBackupFlag(command, &options.NoBackup)
	ssh := cli.NewSSHChange(env, command)
	return newSource(env, command, ssh).withSpec(func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
		p, err := ops.Destroy(ctx, session, spec, options)
		if err != nil {
			return err
		}
		ssh.ConfirmPhrase = spec.Cluster.Name
		return ssh.Apply(ctx, &cli.Cluster{Name: spec.Title()}, p)
	})
}
