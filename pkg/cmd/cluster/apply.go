package cluster

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// applier is what init and apply share.
type applier struct {
	env     *cli.Env
	ssh     *cli.SSHFlags
	request addons.Request
	removal ops.RemoveOptions
}

func newApplier(env *cli.Env, command *cobra.Command) *applier {
	a := &applier{env: env, ssh: cli.NewSSHChange(env, command)}
	cli.AddManifestsFromFlag(command, &a.request.ManifestsFrom)
	cli.AddSetFlag(command, &a.request.Set)
	cli.AddAdoptFlag(command, &a.request.Adopt)
	cli.AddAssumeSuspendedFlag(command, &a.request.AssumeSuspended)
	return a
}

// apply shows and runs the plan. named is how the user has named the cluster, for the hint at the end.
func (a *applier) apply(ctx context.Context, session *cluster.Session, spec cluster.Spec, named string) error {
	p, isNew, err := a.plan(ctx, session, spec)
	if err != nil {
		return err
	}
	if err := a.ssh.Apply(ctx, &cli.Cluster{Name: spec.Title()}, p); err != nil {
		return err
	}
	if isNew && a.ssh.DryRun == plan.DryRunNone {
		a.env.Report.Note("To use the cluster: kubectl machines cluster kubeconfig " + named + " --merge")
	}
	return nil
}

func (a *applier) plan(ctx context.Context, session *cluster.Session, spec cluster.Spec) (p *plan.Plan, isNew bool, err error) {
	a.request.Concurrency = session.Concurrency
	a.request.Cloud = session.Cloud
	if spec.OwnsServers() {
		return ops.ApplyServers(ctx, session, spec, a.request, a.removal)
	}
	state, err := cluster.Observe(ctx, session, spec)
	if err != nil {
		return nil, false, err
	}
	p, err = ops.Apply(ctx, session, spec, state, a.request)
	return p, state.Phase.IsNew(), err
}

func newApply(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:        "apply -f FILE",
		SuggestFor: []string{"create", "plan"},
		Short:      "Make the cluster of a file, or bring it in line with the file",
		Long: `Make the cluster of a file, or bring it in line with the file.

It looks at every host before it changes any, and succeeds once each Node takes pods. On a host that
has joined it restarts only what the plan names. A host that is left out of the file is reported,
never removed.

Changed settings reach one host at a time. If a component does not come back with them, its host
puts the old ones back, even if this command is killed, and the run stops.

With a hetzner section it first creates the servers and all that they need, and shows their price.
The token comes from HCLOUD_TOKEN, or the hcloud CLI's context. A lower count, or a new type, image
or location, deletes servers and so needs --delete-servers. They are replaced one at a time.`,
		Example: `  # See what each host is, and what would happen
  kubectl machines cluster apply -f cluster.yaml --dry-run=client

  # New hosts, whose keys are not known yet
  kubectl machines cluster apply -f cluster.yaml --ssh-accept-new

  # After changing a pool's count or serverType
  kubectl machines cluster apply -f cluster.yaml --delete-servers

  # After adding "balancer: node-local" and two more control planes
  kubectl machines cluster apply -f cluster.yaml --change-endpoint`,
	}
	a := newApplier(env, command)
	s := newSource(env, command, a.ssh).withImages()
	cli.AddRemoveFlags(command, &a.removal)
	addNoBackupFlag(command, &a.removal.NoBackup)
	changesEndpoint := command.Flags().Bool("change-endpoint", false, "Permit moving a running cluster to the endpoint, or the load balancer, that the file has")
	return s.withSpec(func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
		spec.ChangesEndpoint = *changesEndpoint
		return a.apply(ctx, session, spec, "-f "+s.file)
	})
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
		file.Name = *name
		file.KubernetesVersion = *version
		file.Network = network
		file.Packages = setup.Packages
		file.Images = setup.Images
		file.Hosts[0].NodeIP = setup.NodeIP
		if err := file.Complete(func(string) string { return "the flags" }); err != nil {
			return err
		}
		named := strings.Join(args, "")
		if *local {
			named = "--local"
		}
		apply := func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
			return a.apply(ctx, session, spec, named)
		}
		return open(command.Context(), a.ssh, file, true, apply)
	}
	return command
}
