package cluster

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/restore"
)

// restorer is what restore and recover share.
type restorer struct {
	*source
	request addons.Request
}

func newRestorer(env *cli.Env, command *cobra.Command) *restorer {
	r := &restorer{source: newSource(env, command, cli.NewSSHChange(env, command)).withImages()}
	cli.AddManifestsFromFlag(command, &r.request.ManifestsFrom)
	return r
}

// restorePlanner plans a restore or a recovery.
type restorePlanner func(context.Context, *cluster.Session, cluster.Spec, addons.Request) (*plan.Plan, error)

// run shows the plan, asks for the cluster's name, and runs it.
func (r *restorer) run(ctx context.Context, makePlan restorePlanner) error {
	file, err := r.load(nil)
	if err != nil {
		return err
	}
	return open(ctx, r.ssh, file, true, func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
		r.request.Concurrency = session.Concurrency
		r.request.Cloud = session.Cloud
		p, err := makePlan(ctx, session, spec, r.request)
		if err != nil {
			return err
		}
		r.ssh.ConfirmPhrase = spec.Cluster.Name
		if err := r.ssh.Apply(ctx, &cli.Cluster{Name: spec.Title()}, p); err != nil {
			return err
		}
		if r.ssh.DryRun == plan.DryRunNone {
			r.env.Report.Note("If the endpoint is a new one: kubectl machines cluster kubeconfig -f " + r.file + " --merge")
		}
		return nil
	})
}

func newRestore(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore ARCHIVE -f FILE --identity FILE",
		Short: "Bring the cluster back from a backup, on the file's hosts",
		Long: `Bring the cluster back from a backup, on the file's hosts.

It rolls a running cluster back, replaces lost control planes, or builds on hosts that are all new.
With a hetzner section it creates the servers that are missing. Workers that have survived come
back with no reset.

It checks all it can before it stops anything, asks for the cluster's name, and keeps the old data
on each control plane. If it is stopped, run it again.

ARCHIVE is a path or an s3:// URL. It can also be HOST:DIR, for what an upgrade or an earlier restore
has left in /var/lib/kubectl-machines/backups on a control plane. That needs no identity.`,
		Example: `  kubectl machines cluster restore prod-20260301T020000Z.tar.gz.age -f cluster.yaml --identity key.txt

  # A drill on other hosts, beside the running cluster
  kubectl machines cluster restore s3://bucket/prod/prod-20260301T020000Z.tar.gz.age -f drill.yaml --identity key.txt --isolated

  # Back to the snapshot that an upgrade took
  kubectl machines cluster restore cp1:/var/lib/kubectl-machines/backups/20260301T020000Z -f cluster.yaml`,
	}
	r := newRestorer(env, command)
	command.Args = cobra.ExactArgs(1)
	command.ValidArgsFunction = cobra.FixedCompletions([]string{"age"}, cobra.ShellCompDirectiveFilterFileExt)
	var identity string
	cli.AddIdentityFlag(command, &identity)
	isolated := command.Flags().Bool("isolated", false, "For a drill: start no cloud controller and no scheduled backup, and touch no host of the real cluster")
	command.RunE = func(command *cobra.Command, args []string) error {
		_, _, isDir := restore.CutDir(args[0])
		if !isDir && identity == "" {
			return cli.UsageError(command, errors.New("give the private key that opens the archive with --identity"))
		}
		return r.run(command.Context(), func(ctx context.Context, session *cluster.Session, spec cluster.Spec, request addons.Request) (_ *plan.Plan, err error) {
			from := restore.Source{Name: args[0]}
			if !isDir {
				from, err = verifiedArchive(ctx, env, spec, args[0], identity)
			}
			if err != nil {
				return nil, err
			}
			return ops.Restore(ctx, session, spec, request, from, *isolated)
		})
	}
	return command
}

func verifiedArchive(ctx context.Context, env *cli.Env, spec cluster.Spec, location, identity string) (restore.Source, error) {
	archive, err := env.OpenArchive(ctx, location, spec.File.Backups.S3Settings(), identity)
	if err != nil {
		return restore.Source{}, err
	}
	env.Report.Note("Verifying " + location + ".")
	contents, err := archive.Verify(ctx)
	return restore.Source{Contents: contents, Name: location, Open: archive.Decrypt}, err
}

func newRecover(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "recover -f FILE --lost HOST...",
		Short: "Bring the cluster back after etcd has lost its quorum, with no backup",
		Long: `Bring the cluster back after etcd has lost its quorum, with no backup.

It starts again from the surviving control plane with the latest data, and joins the others that
answer. --lost has to name each control plane that does not, and --yes never implies it. Switch
those off for good first. Afterwards, "cluster apply" grows the cluster back.

It asks for the cluster's name, and keeps the old data on each control plane. If it is stopped, run it again.`,
		Example: "  kubectl machines cluster recover -f cluster.yaml --lost cp2 cp3",
	}
	r := newRestorer(env, command)
	command.Args = cobra.ArbitraryArgs
	lost := command.Flags().StringSlice("lost", nil, "The control planes that are gone for good, each as a `HOST` of the file or a member of etcd")
	command.ValidArgsFunction = completeHosts(command)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("lost", completeHosts(command)))
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 && len(*lost) == 0 {
			return cli.UsageError(command, errors.New("name the lost control planes after --lost"))
		}
		return r.run(command.Context(), func(ctx context.Context, session *cluster.Session, spec cluster.Spec, request addons.Request) (*plan.Plan, error) {
			return ops.Recover(ctx, session, spec, request, append(*lost, args...))
		})
	}
	return command
}
