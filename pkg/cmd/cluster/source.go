package cluster

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// source is the flags that say which cluster is meant: a file, or for some commands its only control plane.
type source struct {
	env     *cli.Env
	command *cobra.Command
	ssh     *cli.SSHFlags
	file    string
	local   bool
	// readsImages is set for a command that imports the file's images.
	readsImages bool
	// takesHostNames is set for a command whose arguments name hosts of the file.
	takesHostNames bool
}

func newSource(env *cli.Env, command *cobra.Command, ssh *cli.SSHFlags) *source {
	s := &source{env: env, command: command, ssh: ssh}
	command.Args = cobra.NoArgs
	command.Flags().StringVarP(&s.file, "filename", "f", "", "The cluster `FILE`, or - for stdin")
	command.ValidArgsFunction = cobra.NoFileCompletions
	return s
}

// orHost lets the command take a host in place of a file, as after `cluster init`.
func (s *source) orHost() *source {
	s.command.Args = cobra.MaximumNArgs(1)
	s.command.Flags().BoolVar(&s.local, "local", false, "Mean this computer, in place of a host")
	return s
}

func (s *source) withHostNames() *source {
	s.command.Args = cobra.ArbitraryArgs
	s.command.ValidArgsFunction = completeHosts(s.command)
	s.takesHostNames = true
	return s
}

// completeHosts offers those of the file that -f names. It never reads stdin, which is the shell's.
func completeHosts(command *cobra.Command) cobra.CompletionFunc {
	return cli.Offer(func() (names []string) {
		file, err := clusterfile.Load(command.Flag("filename").Value.String(), strings.NewReader(""))
		if err != nil {
			return nil
		}
		for _, h := range file.Hosts {
			names = append(names, cmp.Or(h.Name, h.Address, "localhost"))
		}
		return names
	})
}

func (s *source) withImages() *source {
	s.readsImages = true
	return s
}

// oneHost returns the file of a cluster that has none.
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

func (s *source) load(args []string) (*clusterfile.Cluster, error) {
	hasHost := s.local || len(args) > 0 && !s.takesHostNames
	switch {
	case s.file != "" && hasHost:
		return nil, cli.UsageError(s.command, errors.New("give either -f or a host"))
	case s.file != "":
		if s.file != manifest.Stdin { // A pasted command with `-f -` would wait for the keyboard.
			s.env.Report.Amend = withFile(s.command.Root(), s.file)
		}
		return clusterfile.Load(s.file, s.env.In)
	case hasHost:
		return oneHost(s.command, args, s.local)
	default:
		return nil, cli.UsageError(s.command, errors.New("give the cluster file with -f"))
	}
}

// verb is what a command does with a cluster that it has observed.
type verb func(context.Context, *cluster.Session, cluster.Spec, cluster.State) error

// planner is a verb that returns a plan to show and run.
type planner func(context.Context, *cluster.Session, cluster.Spec, cluster.State) (*plan.Plan, error)

// specVerb is what a command does with a spec, if it observes by itself.
type specVerb func(context.Context, *cluster.Session, cluster.Spec) error

// withSpec makes the command read its file, and hand that to the verb.
func (s *source) withSpec(use specVerb) *cobra.Command {
	s.command.RunE = func(command *cobra.Command, args []string) error {
		file, err := s.load(args)
		if err != nil {
			return err
		}
		return open(command.Context(), s.ssh, file, s.readsImages, use)
	}
	return s.command
}

// with makes the command observe the cluster, and hand it to the verb.
func (s *source) with(use verb) *cobra.Command {
	return s.withSpec(func(ctx context.Context, session *cluster.Session, spec cluster.Spec) error {
		spec, state, err := cluster.ObserveFile(ctx, session, spec)
		if err != nil {
			return err
		}
		return use(ctx, session, spec, state)
	})
}

// withPlan makes the command observe the cluster, and show and run a plan for it.
func (s *source) withPlan(makePlan planner) *cobra.Command {
	return s.with(func(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) error {
		p, err := makePlan(ctx, session, spec, state)
		if err != nil {
			return err
		}
		return s.ssh.Apply(ctx, &cli.Cluster{Name: state.Title()}, p)
	})
}

func open(ctx context.Context, ssh *cli.SSHFlags, file *clusterfile.Cluster, readsImages bool, use specVerb) error {
	session, end := ssh.Open()
	defer end()
	spec, err := cluster.SpecOfFile(file, session.Login)
	if err == nil && readsImages {
		spec, err = spec.WithImages(file.Paths(file.Images))
	}
	if err != nil {
		return err
	}
	return use(ctx, session, spec)
}
