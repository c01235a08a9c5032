package cli

import (
	"context"
	"net"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// hostTimeout is longer than kubeadm's own waits together, so that kubeadm gets to say what it waited for.
const hostTimeout = 20 * time.Minute

// SSHFlags holds the flags of a command that uses SSH.
type SSHFlags struct {
	// Change is nil for a command that only reads.
	*Change

	env    *Env
	dialer *remote.Dialer
	login  cluster.Login
}

// NewSSHFlags adds the flags to the command.
func NewSSHFlags(env *Env, command *cobra.Command) *SSHFlags {
	s := &SSHFlags{env: env, dialer: &remote.Dialer{Terminal: env.Report}}
	flags := command.Flags()
	flags.StringVar(&s.login.User, "ssh-user", "", "Log in as `USER` where a host names none")
	flags.StringVar(&s.dialer.Key, "ssh-key", "", "Offer the key in this `FILE`, to jump hosts too")
	flags.StringVar(&s.login.Jump, "ssh-jump", "", "Go through these `HOSTS`, as with ssh -J")
	flags.StringVar(&s.dialer.Config, "ssh-config", "", "Read this `FILE` in place of ~/.ssh/config")
	flags.StringVar(&s.dialer.KnownHosts, "ssh-known-hosts", "", "Keep host keys in this `FILE`, in place of ~/.ssh/known_hosts")
	flags.BoolVar(&s.dialer.AcceptNew, "ssh-accept-new", false, "Trust and record the key of a host that is not known yet")
	return s
}

// NewSSHChange is NewSSHFlags and NewChange together.
func NewSSHChange(env *Env, command *cobra.Command) *SSHFlags {
	s := NewSSHFlags(env, command)
	s.Change = NewChange(env, command)
	s.Timeout = hostTimeout
	command.Flag("timeout").DefValue = hostTimeout.String()
	return s
}

// Open returns the session that the flags describe, and the function that ends its connections and locks.
func (s *SSHFlags) Open() (session *cluster.Session, end func()) {
	session = &cluster.Session{
		Connections: host.NewConnections(s.dialer),
		Dialer:      s.dialer,
		Login:       cluster.Login{User: s.login.User, Jump: s.login.Jump, Key: s.dialer.Key},
		Concurrency: DefaultConcurrency,
		Timeout:     hostTimeout,
		Note:        s.env.Report.Note,
	}
	if s.Change != nil {
		session.Concurrency = s.Concurrency
		session.Timeout = s.Timeout
		s.dialer.DryRun = s.DryRun != plan.DryRunNone
	}
	session.Cloud = hetzner.NewCloud(session.Timeout, session.Note)
	return session, s.dialer.Close
}

// Connect reaches the cluster of the kubeconfig. With --ssh-jump it goes through that host, or else directly if only that works.
func (s *SSHFlags) Connect(ctx context.Context) (*Cluster, error) {
	if s.login.Jump == "" || s.login.Jump == "none" {
		return s.env.Connect(ctx)
	}
	jump, err := s.dialer.Dial(ctx, remote.Target{Jump: s.login.Jump}.LastJump())
	if err != nil {
		return nil, err
	}
	tunnelled, tunnelErr := s.connectThrough(ctx, jump)
	if tunnelErr == nil {
		return tunnelled, nil
	}
	direct, err := s.env.Connect(ctx)
	if err != nil {
		return nil, tunnelErr
	}
	return direct, nil
}

func (s *SSHFlags) connectThrough(ctx context.Context, jump remote.Conn) (*Cluster, error) {
	s.env.Kube.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Dial = func(ctx context.Context, _, address string) (net.Conn, error) { return jump.Tunnel(ctx, address) }
		return config
	}
	defer func() { s.env.Kube.WrapConfigFn = nil }()
	return s.env.Connect(ctx)
}
