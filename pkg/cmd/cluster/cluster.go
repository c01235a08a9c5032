// Package cluster is the cluster commands.
package cluster

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("cluster", "Build and keep a kubeadm cluster over SSH",
		newInit(env), newApply(env), newStatus(env), newKubeconfig(env), newUpgrade(env), newRenewCerts(env), newReset(env))
}

// source is the flags that say which cluster is meant: a file, or for some commands its only control plane.
type source struct {
	env   *cli.Env
	hosts *cli.Hosts
	file  string
	local bool
}

func newSource(env *cli.Env, command *cobra.Command, hosts *cli.Hosts) *source {
	s := &source{env: env, hosts: hosts}
	command.Args = cobra.NoArgs
	command.Flags().StringVarP(&s.file, "filename", "f", "", "The cluster `FILE`, or - for stdin")
	return s
}

// orHost is for the commands that follow `cluster init`.
func (s *source) orHost(command *cobra.Command) *source {
	command.Args = cobra.MaximumNArgs(1)
	command.Flags().BoolVar(&s.local, "local", false, "Mean this computer, in place of a host")
	return s
}

// oneHost is the file of a cluster that has none.
func oneHost(command *cobra.Command, args []string, local bool) (*clusterfile.Cluster, error) {
	if local == (len(args) == 1) {
		return nil, cli.UsageError(command, errors.New("give either a host or --local"))
	}
	host := clusterfile.Host{Local: local, Roles: []clusterfile.Role{clusterfile.ControlPlane, clusterfile.Worker}}
	if !local {
		host.Address = args[0]
	}
	return &clusterfile.Cluster{KubernetesVersion: clusterfile.DefaultVersion, Hosts: []clusterfile.Host{host}}, host.Complete()
}

func (s *source) load(command *cobra.Command, args []string) (*clusterfile.Cluster, error) {
	switch hasHost := s.local || len(args) > 0; {
	case s.file != "" && hasHost:
		return nil, cli.UsageError(command, errors.New("give either -f or a host"))
	case s.file != "":
		return clusterfile.Load(s.file, s.env.In)
	case hasHost:
		return oneHost(command, args, s.local)
	default:
		return nil, cli.UsageError(command, errors.New("give the cluster file with -f"))
	}
}

// run makes the command look at the cluster, and hand it over.
func (s *source) run(command *cobra.Command, withImages bool, use func(context.Context, *cluster.Cluster) error) *cobra.Command {
	command.RunE = func(command *cobra.Command, args []string) error {
		file, err := s.load(command, args)
		if err != nil {
			return err
		}
		return look(command.Context(), s.hosts, file, withImages, use)
	}
	return command
}

func look(ctx context.Context, hosts *cli.Hosts, file *clusterfile.Cluster, withImages bool, use func(context.Context, *cluster.Cluster) error) error {
	access := hosts.Access()
	defer access.Dialer.Close()
	c, err := cluster.Look(ctx, access, file, withImages)
	if err != nil {
		return err
	}
	return use(ctx, c)
}

// changing makes the command run a plan.
func (s *source) changing(command *cobra.Command, withImages bool, makePlan func(context.Context, *cluster.Cluster) (*plan.Plan, error)) *cobra.Command {
	return s.run(command, withImages, func(ctx context.Context, c *cluster.Cluster) error {
		p, err := makePlan(ctx, c)
		if err != nil {
			return err
		}
		return s.hosts.Apply(ctx, &cli.Cluster{Name: c.Name()}, p)
	})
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
	var drain node.Drain
	cli.AddDrainFlags(command, &drain)
	batch := command.Flags().Int("max-unavailable", 1, "How many workers may be out of service at once")
	return newSource(env, command, cli.NewHostChange(env, command)).changing(command, true, func(ctx context.Context, c *cluster.Cluster) (*plan.Plan, error) {
		if *batch < 1 {
			return nil, cli.UsageError(command, errors.New("--max-unavailable must be at least 1"))
		}
		return c.Upgrade(ctx, drain, *batch)
	})
}

func newRenewCerts(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "renew-certs -f FILE",
		Short: "Renew the control planes' certificates, and apply certSANs",
		Long: `Renew the control planes' certificates, and apply certSANs.

It restarts one control plane at a time, and works after the certificates have expired.`,
		Example: "  kubectl machines cluster renew-certs -f cluster.yaml",
	}
	return newSource(env, command, cli.NewHostChange(env, command)).changing(command, false, func(_ context.Context, c *cluster.Cluster) (*plan.Plan, error) { return c.RenewCerts() })
}

func newReset(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "reset (-f FILE | [USER@]HOST | --local)",
		Short: "Take the cluster, and all its data, off its hosts",
		Long: `Take the cluster, and all its data, off its hosts.

It asks for the cluster's name. Packages, snapshots and a copy of the encryption key stay.`,
		Example: "  kubectl machines cluster reset -f cluster.yaml",
	}
	hosts := cli.NewHostChange(env, command)
	return newSource(env, command, hosts).orHost(command).changing(command, false, func(_ context.Context, c *cluster.Cluster) (*plan.Plan, error) {
		hosts.Word = cmp.Or(c.Cluster.Name, "reset")
		return c.Reset(), nil
	})
}
