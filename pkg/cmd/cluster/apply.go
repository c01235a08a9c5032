package cluster

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// applier is what init and apply share.
type applier struct {
	env     *cli.Env
	hosts   *cli.Hosts
	request addons.Request
}

func newApplier(env *cli.Env, command *cobra.Command) *applier {
	a := &applier{env: env, hosts: cli.NewHostChange(env, command)}
	cli.AddManifestsFromFlag(command, &a.request.ManifestsFrom)
	cli.AddSetFlag(command, &a.request.Set)
	cli.AddAdoptFlag(command, &a.request.Adopt)
	cli.AddAssumeSuspendedFlag(command, &a.request.AssumeSuspended)
	return a
}

// apply is told how the user has named the cluster, for the hint at the end.
func (a *applier) apply(ctx context.Context, c *cluster.Cluster, named string) error {
	a.request.Concurrency, a.request.Cloud = a.hosts.Concurrency, hetzner.NewCloud(a.hosts.Timeout, a.env.Report.Note)
	p, err := c.Apply(ctx, a.request)
	if err == nil {
		err = a.hosts.Apply(ctx, &cli.Cluster{Name: c.Name()}, p)
	}
	if err == nil && c.IsNew() && a.hosts.DryRun == plan.DryRunNone {
		a.env.Report.Note("To use the cluster: kubectl machines cluster kubeconfig " + named + " --merge")
	}
	return err
}

func newApply(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make the cluster of a file, or bring it in line with the file",
		Long: `Make the cluster of a file, or bring it in line with the file.

It looks at every host before it changes any, and succeeds once each Node takes pods. On a host that
has joined it restarts nothing, except for a repair that the plan names. A host that is left out of
the file is reported, never removed.`,
		Example: `  # See what each host is, and what would happen
  kubectl machines cluster apply -f cluster.yaml --dry-run=client

  # New hosts, whose keys are not known yet
  kubectl machines cluster apply -f cluster.yaml --ssh-accept-new`,
	}
	a := newApplier(env, command)
	s := newSource(env, command, a.hosts)
	return s.run(command, true, func(ctx context.Context, c *cluster.Cluster) error { return a.apply(ctx, c, "-f "+s.file) })
}

func newInit(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "init ([USER@]HOST | --local)",
		Short: "Make a cluster of one host, with no file",
		Long: `Make a cluster of one host, with no file.

The host is both control plane and worker. "node add" joins more workers.`,
		Example: `  kubectl machines cluster init root@192.0.2.11
  kubectl machines cluster init --local --cni calico`,
		Args: cobra.MaximumNArgs(1),
	}
	var (
		a       = newApplier(env, command)
		setup   cli.Setup
		network = clusterfile.Network{CNI: "flannel"}
		flags   = command.Flags()
		local   = flags.Bool("local", false, "Use this computer")
		name    = flags.String("name", "machines", "The cluster's `NAME`")
		version = flags.String("kubernetes-version", clusterfile.DefaultVersion, "The `VERSION` to install")
	)
	setup.AddFlags(command, "install")
	cli.AddChoiceFlag(command, &network.CNI, "cni", "", "The pod network: flannel, calico or none", network.CNI.Choices()...)
	flags.StringVar(&network.PodCIDR, "pod-cidr", clusterfile.DefaultPodCIDR, "The pods' address `RANGE`")
	flags.StringVar(&network.ServiceCIDR, "service-cidr", clusterfile.DefaultServiceCIDR, "The Services' address `RANGE`")
	command.RunE = func(command *cobra.Command, args []string) error {
		file, err := oneHost(command, args, *local)
		if err != nil {
			return err
		}
		file.Name, file.KubernetesVersion, file.Network = *name, *version, network
		file.Packages, file.Images, file.Hosts[0].NodeIP = setup.Packages, setup.Images, setup.NodeIP
		if err := file.Complete(func(string) string { return "the flags" }); err != nil {
			return err
		}
		named := strings.Join(args, "")
		if *local {
			named = "--local"
		}
		return look(command.Context(), a.hosts, file, true, func(ctx context.Context, c *cluster.Cluster) error { return a.apply(ctx, c, named) })
	}
	return command
}
