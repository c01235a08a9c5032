package cli

import (
	"context"
	"net"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// hostTimeout is longer than kubeadm's own waits together, so that kubeadm gets to say what it waited for.
const hostTimeout = 20 * time.Minute

// Hosts holds the flags of a command that uses SSH.
type Hosts struct {
	// Change is nil for a command that only reads.
	*Change

	env    *Env
	access node.Access
}

// NewHosts adds the flags to the command.
func NewHosts(env *Env, command *cobra.Command) *Hosts {
	dialer := &remote.Dialer{Terminal: env.Report}
	h := &Hosts{env: env, access: node.Access{Dialer: dialer, Concurrency: DefaultConcurrency, Timeout: hostTimeout}}
	flags := command.Flags()
	flags.StringVar(&h.access.User, "ssh-user", "", "Log in as `USER` where a host names none")
	flags.StringVar(&dialer.Key, "ssh-key", "", "Offer the key in this `FILE`, to jump hosts too")
	flags.StringVar(&h.access.Jump, "ssh-jump", "", "Go through these `HOSTS`, as with ssh -J")
	flags.StringVar(&dialer.Config, "ssh-config", "", "Read this `FILE` in place of ~/.ssh/config")
	flags.StringVar(&dialer.KnownHosts, "ssh-known-hosts", "", "Keep host keys in this `FILE`, in place of ~/.ssh/known_hosts")
	flags.BoolVar(&dialer.AcceptNew, "ssh-accept-new", false, "Trust and record the key of a host that is not known yet")
	return h
}

// NewHostChange is NewHosts and NewChange together.
func NewHostChange(env *Env, command *cobra.Command) *Hosts {
	h := NewHosts(env, command)
	h.Change = NewChange(env, command)
	h.Timeout, command.Flag("timeout").DefValue = hostTimeout, hostTimeout.String()
	return h
}

// Access is for after the flags are read. Its Dialer has to be closed.
func (h *Hosts) Access() node.Access {
	if h.Change != nil {
		h.access.Concurrency, h.access.Timeout, h.access.Dialer.DryRun = h.Concurrency, h.Timeout, h.DryRun != plan.DryRunNone
	}
	return h.access
}

// Connect is that of Env. With --ssh-jump it tries that way first.
func (h *Hosts) Connect(ctx context.Context) (*Cluster, error) {
	if h.access.Jump == "" || h.access.Jump == "none" {
		return h.env.Connect(ctx)
	}
	jump, err := h.Access().Dialer.Dial(ctx, remote.Target{Jump: h.access.Jump}.LastJump())
	if err != nil {
		return nil, err
	}
	h.env.Kube.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Dial = func(ctx context.Context, _, address string) (net.Conn, error) { return jump.Tunnel(ctx, address) }
		return config
	}
	cluster, err := h.env.Connect(ctx)
	if h.env.Kube.WrapConfigFn = nil; err != nil {
		if direct, directErr := h.env.Connect(ctx); directErr == nil {
			return direct, nil
		}
	}
	return cluster, err
}

// Setup holds the flags that stand in for a cluster file's settings.
type Setup struct {
	Packages clusterfile.Packages
	Images   []string
	NodeIP   string
}

// AddFlags adds the flags. otherwise says where packages come from by default.
func (s *Setup) AddFlags(command *cobra.Command, otherwise string) {
	flags := command.Flags()
	flags.Func("packages", "Where packages come from: `install|preinstalled|URL` (default: "+otherwise+")", s.Packages.Set)
	flags.StringArrayVar(&s.Images, "images", nil, "Import the image archives that match this `PATTERN`; may be repeated")
	flags.StringVar(&s.NodeIP, "node-ip", "", "The host's `ADDRESS` for the cluster's own traffic (default: that in hcloud-ccm's network, else that of its default route)")
}

// AddDrainFlags adds kubectl drain's flags.
func AddDrainFlags(command *cobra.Command, drain *node.Drain) {
	flags := command.Flags()
	flags.BoolVar(&drain.Force, "force", false, "Delete pods that no controller would make again")
	flags.BoolVar(&drain.DeleteEmptyDirData, "delete-emptydir-data", false, "Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&drain.DisableEviction, "disable-eviction", false, "Delete pods, whatever their disruption budgets say")
	flags.IntVar(&drain.GracePeriod, "grace-period", -1, "Give each pod this many `SECONDS` to end; -1 leaves it its own")
	flags.StringVar(&drain.PodSelector, "pod-selector", "", "Evict only the pods that match this `SELECTOR`")
	flags.Bool("ignore-daemonsets", true, "Pods of DaemonSets always stay")
	cobra.CheckErr(flags.MarkHidden("ignore-daemonsets"))
}
