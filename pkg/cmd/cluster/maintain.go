package cluster

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
)

func newRotateKey(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate-key (-f FILE | [USER@]HOST | --local)",
		Short: "Replace the key that encrypts Secrets in etcd",
		Long: `Replace the key that encrypts Secrets in etcd.

It gives every API server the new key, makes them write with it, rewrites all Secrets, and drops the
old key once etcd holds no value that needs it. Each API server restarts three times, one at a time.
Every control plane has to be in the file, and reachable.

If it is stopped, every Secret stays readable, and the next run finishes with the same new key.
A run after a finished rotation begins another. Older backups hold their own keys, and still restore.`,
		Example: "  kubectl machines cluster rotate-key -f cluster.yaml",
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).orHost().withPlan(ops.RotateKey)
}

func newDefragment(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "defragment (-f FILE | [USER@]HOST | --local)",
		Short: "Shrink etcd's database, and clear a NOSPACE alarm",
		Long: `Shrink etcd's database, and clear a NOSPACE alarm.

Use it when writes fail with "database space exceeded", or when "cluster status" warns of that.
It takes a snapshot, drops the history of old revisions, and defragments one member at a time, the
leader last. It restarts nothing, and works while the API takes no writes.`,
		Example: "  kubectl machines cluster defragment -f cluster.yaml",
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).orHost().withPlan(ops.Defragment)
}
