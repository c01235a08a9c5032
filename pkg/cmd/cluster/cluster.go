// Package cluster is the cluster commands.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("cluster", "Build and keep a kubeadm cluster over SSH",
		newExample(), newImport(env), newInit(env), newApply(env), newStatus(env), newKubeconfig(env), newUpgrade(env), newReboot(env), newRenewCerts(env),
		newRotateKey(env), newDefragment(env), newRestore(env), newRecover(env), newReset(env), newDestroy(env))
}

func newUpgrade(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "upgrade -f FILE",
		Short: "Move the cluster to the file's Kubernetes version",
		Long: `Move the cluster to the file's Kubernetes version.

It takes a snapshot of etcd, then drains, upgrades and uncordons the control planes one by one,
and then the workers. Each host also gets the latest containerd that its repositories have, unless
that package is held. It goes one minor at a time, and never back.`,
		Example: `  # After raising kubernetesVersion
  kubectl machines cluster upgrade -f cluster.yaml --max-unavailable 3`,
	}
	var options ops.UpgradeOptions
	cli.AddDrainFlags(command, &options.Drain)
	addNoBackupFlag(command, &options.NoBackup)
	addMaxUnavailableFlag(command, &options.MaxUnavailable)
	upgrade := func(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
		return ops.Upgrade(ctx, session, spec, state, options)
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).withImages().withPlan(upgrade)
}

// batchSize is the value of --max-unavailable.
type batchSize struct{ most *int }

func (b batchSize) String() string { return strconv.Itoa(*b.most) }
func (b batchSize) Type() string   { return "int" }

func (b batchSize) Set(text string) (err error) {
	*b.most, err = strconv.Atoi(text)
	if err != nil || *b.most < 1 {
		return errors.New("--max-unavailable must be at least 1")
	}
	return nil
}

func addMaxUnavailableFlag(command *cobra.Command, most *int) {
	*most = 1
	command.Flags().Var(batchSize{most}, "max-unavailable", "How many workers may be out of service at once")
}

func newReboot(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "reboot -f FILE [HOST...]",
		Short: "Drain and reboot the Nodes in turn",
		Long: `Drain and reboot the Nodes in turn.

It takes the control planes one by one, etcd's leader last, and then the workers. A host is done once
it has a new boot ID and its Node takes pods again. If one does not come back, no other is drained.
After a run that was stopped, the next one reboots only the hosts that were left.`,
		Example: `  # After a kernel update
  kubectl machines cluster reboot -f cluster.yaml --if-required

  kubectl machines cluster reboot -f cluster.yaml worker-1 worker-2`,
	}
	var options ops.RebootOptions
	cli.AddDrainFlags(command, &options.Drain)
	addMaxUnavailableFlag(command, &options.MaxUnavailable)
	command.Flags().BoolVar(&options.IfRequired, "if-required", false, "Take only the hosts whose package manager asks for a reboot")
	reboot := func(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
		options.Hosts = command.Flags().Args()
		return ops.Reboot(ctx, session, spec, state, options)
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).withHostNames().withPlan(reboot)
}

func newRenewCerts(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "renew-certs -f FILE",
		Short: "Renew the control planes' certificates, and apply certSANs",
		Long: `Renew the control planes' certificates, and apply certSANs.

It restarts one control plane at a time, and works after the certificates have expired.`,
		Example: "  kubectl machines cluster renew-certs -f cluster.yaml",
	}
	renew := func(_ context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
		return ops.RenewCerts(session, spec, state)
	}
	return newSource(env, command, cli.NewSSHChange(env, command)).withPlan(renew)
}

func newReset(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:        "reset (-f FILE | [USER@]HOST | --local)",
		SuggestFor: []string{"delete"},
		Short:      "Take the cluster, and all its data, off its hosts",
		Long: `Take the cluster, and all its data, off its hosts.

It asks for the cluster's name. Packages, snapshots and a copy of the encryption key stay.`,
		Example: "  kubectl machines cluster reset -f cluster.yaml",
	}
	ssh := cli.NewSSHChange(env, command)
	reset := func(_ context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) (*plan.Plan, error) {
		ssh.ConfirmPhrase = cmp.Or(state.Cluster.Name, "reset")
		return ops.Reset(session, spec, state), nil
	}
	return newSource(env, command, ssh).orHost().withPlan(reset)
}
