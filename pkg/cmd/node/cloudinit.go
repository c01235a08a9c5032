package node

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func newCloudInit(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "cloud-init",
		Short: "Print user data that joins a new server as a worker",
		Long: `Print user data that joins a new server as a worker.

It takes the same steps as "node add". The text holds a new join token, which is the only change
to the cluster, so nothing is asked. After a dry run that token is not valid.`,
		Example: `  (umask 077; kubectl machines node cloud-init --label disk=ssd > user-data)
  hcloud server create --name w3 --type cx23 --image ubuntu-24.04 --user-data-from-file user-data`,
		Args: cobra.NoArgs,
	}
	var (
		change   = cli.NewChange(env, command)
		flags    = command.Flags()
		host     = clusterfile.Host{Address: "the flags"}
		packages clusterfile.Packages
		network  netip.Prefix
		lifetime = flags.Duration("ttl", 24*time.Hour, "How long the token lets servers join")
	)
	flags.StringToStringVar(&host.Labels, "label", nil, "A label of the Node, as `KEY=VALUE`; may be repeated")
	flags.StringSliceVar(&host.Taints, "taint", nil, "A taint of the Node, as `KEY[=VALUE]:EFFECT`; may be repeated")
	flags.Func("packages", "Where packages come from: `install|preinstalled|URL` (default: as the cluster has recorded, else install)", packages.Set)
	flags.TextVar(&network, "node-network", network, "Use the server's address in this `RANGE` for the cluster's own traffic")
	cobra.CheckErr(errors.Join(flags.MarkHidden("output"), flags.MarkHidden("concurrency"), flags.MarkHidden("timeout"), flags.MarkHidden("yes")))
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *lifetime <= 0 || change.Output != "" {
			return cli.UsageError(command, errors.New("--ttl must be above zero, and the output is always the user data"))
		}
		if err := host.Complete(); err != nil {
			return err
		}
		ctx := command.Context()
		connected, err := env.Connect(ctx)
		if err != nil {
			return err
		}
		session := &cluster.Session{}
		session.UseAPI(connected.Client)
		state, err := cluster.ObserveAPI(ctx, session)
		if err != nil {
			return err
		}
		if flags.Changed("packages") {
			state.Cluster.Packages = packages
		}
		wanted := kubeadm.Node{Labels: host.Labels, Taints: clusterfile.Taints(host.Taints), Network: network}
		userData, err := ops.CloudInit(ctx, session, state, wanted, *lifetime, hetzner.NewCloud(cli.DefaultTimeout, env.Report.Note))
		if err != nil {
			return err
		}
		if err := change.RunQuietly(ctx, userData.Plan); err != nil {
			return err
		}
		if change.DryRun == plan.DryRunNone {
			env.Report.Note(fmt.Sprintf("Servers can join %s until %s. To end that sooner: kubectl delete secret -n kube-system %s",
				connected.Name, userData.Token.Expires.Format(time.DateTime), userData.Token.Secret().Name))
		}
		command.Print(userData.Text)
		return nil
	}
	return command
}
