// Package node is the node commands.
package node

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("node", "Add and remove the Nodes of any kubeadm cluster",
		newAdd(env), newRemove(env), newTaint(env), newSetHostname(env), newCloudInit(env))
}

func completeNodes(env *cli.Env) cobra.CompletionFunc {
	return env.Complete(func(ctx context.Context, client *kube.Client) ([]string, error) { return client.Nodes().Names(ctx) })
}

// planner makes a plan for the command's arguments, in a cluster that has been read through its API.
type planner func(ctx context.Context, session *cluster.Session, state cluster.State, args []string) (*plan.Plan, error)

// withPlan makes the command show and run a plan for the cluster of the kubeconfig.
func withPlan(env *cli.Env, command *cobra.Command, makePlan planner) *cobra.Command {
	ssh := cli.NewSSHChange(env, command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		session, end := ssh.Open()
		defer end()
		connected, err := ssh.Connect(ctx)
		if err != nil {
			return err
		}
		session.UseAPI(connected.Client)
		state, err := cluster.ObserveAPI(ctx, session)
		if err != nil {
			return err
		}
		p, err := makePlan(ctx, session, state, args)
		if err != nil {
			return err
		}
		return ssh.Apply(ctx, connected, p)
	}
	return command
}

func newAdd(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "add [USER@]HOST...",
		Short: "Prepare hosts, and join them",
		Long: `Prepare hosts, and join them.

A worker needs only your kubeconfig and SSH to itself. A control plane also needs SSH to one that
has joined, for the cluster's keys. It succeeds once each Node takes pods. In a cluster with hcloud-ccm,
a host joins under its server's name, and with its address in the controller's network.`,
		Example: `  kubectl machines node add root@192.0.2.21 root@192.0.2.22
  kubectl machines node add root@192.0.2.12 --role control-plane --node-ip 10.0.0.3`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var setup cli.Setup
	setup.AddFlags(command, "as the cluster has recorded, else install")
	role := clusterfile.Worker
	cli.AddChoiceFlag(command, &role, "role", "", "worker or control-plane", string(clusterfile.Worker), string(clusterfile.ControlPlane))
	return withPlan(env, command, func(ctx context.Context, session *cluster.Session, state cluster.State, addresses []string) (*plan.Plan, error) {
		if setup.NodeIP != "" && len(addresses) > 1 {
			return nil, cli.UsageError(command, errors.New("--node-ip is for one host"))
		}
		wanted := state.Cluster
		if command.Flags().Changed("packages") {
			wanted.Packages = setup.Packages
		}
		spec, err := specOfAdd(wanted, session.Login, addresses, role, setup)
		if err != nil {
			return nil, err
		}
		state, err = cluster.ObserveJoining(ctx, session, spec, state)
		if err != nil {
			return nil, err
		}
		return ops.Apply(ctx, session, spec, state, addons.Request{Cloud: session.Cloud})
	})
}

func specOfAdd(wanted kubeadm.Cluster, login cluster.Login, addresses []string, role clusterfile.Role, setup cli.Setup) (cluster.Spec, error) {
	var hosts []clusterfile.Host
	for _, address := range addresses {
		host := clusterfile.Host{Address: address, NodeIP: setup.NodeIP, Roles: []clusterfile.Role{role}}
		if err := host.Complete(); err != nil {
			return cluster.Spec{}, err
		}
		hosts = append(hosts, host)
	}
	spec, err := cluster.SpecOfJoin(wanted, hosts, login)
	if err != nil {
		return cluster.Spec{}, err
	}
	return spec.WithImages(setup.Images)
}

func newRemove(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Drain Nodes, reset their hosts, and delete them",
		Long: `Drain Nodes, reset their hosts, and delete them.

A control plane also leaves the load balancer and etcd, unless that would cost the quorum.
Take the host out of your cluster file too, or the next apply joins it again.

A server that a hetzner section has made is deleted, which needs --delete-servers.
The next apply replaces it, unless you lower its pool's count.`,
		Example: `  kubectl machines node remove w1

  # A host that is gone for good
  kubectl machines node remove cp1 --unreachable`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeNodes(env),
	}
	var options ops.RemoveOptions
	cli.AddRemoveFlags(command, &options)
	command.Flags().BoolVar(&options.Drain.NodeUnreachable, "unreachable", false, "Do without the host, which is then not reset")
	return withPlan(env, command, func(ctx context.Context, session *cluster.Session, state cluster.State, names []string) (*plan.Plan, error) {
		return ops.Remove(ctx, session, state, names, options)
	})
}

func newTaint(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "taint NODE|ADDRESS KEY[=VALUE]:EFFECT[-]...",
		Short: "Set and remove the taints of one Node",
		Long: `Set and remove the taints of one Node.

The name or address has to match exactly. A taint that ends in a dash is removed, if it is there.`,
		Example: `  kubectl machines node taint w1 gpu=true:NoSchedule
  kubectl machines node taint 192.0.2.11 node-role.kubernetes.io/control-plane:NoSchedule-`,
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: cli.FirstOnly(completeNodes(env)),
	}
	change := cli.NewChange(env, command)
	command.RunE = func(command *cobra.Command, args []string) error {
		connected, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		p, err := node.Taint(command.Context(), connected.Client, args[0], args[1:])
		if err != nil {
			return err
		}
		return change.Apply(command.Context(), connected, p)
	}
	return command
}

func newSetHostname(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "set-hostname [USER@]HOST NAME",
		Short: "Rename a host that has not joined yet",
		Long: `Rename a host that has not joined yet.

It changes the hostname and its entry in /etc/hosts, and keeps cloud-init from changing them back.
It leaves the network alone.`,
		Example:           "  kubectl machines node set-hostname root@192.0.2.21 w1",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	ssh := cli.NewSSHChange(env, command)
	command.RunE = func(command *cobra.Command, args []string) error {
		session, end := ssh.Open()
		defer end()
		p, err := ops.Rename(command.Context(), session, args[0], args[1])
		if err != nil {
			return err
		}
		return ssh.Apply(command.Context(), &cli.Cluster{Name: "the host " + args[0]}, p)
	}
	return command
}
