// Package addons is the addons commands.
package addons

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("addons", "Install, upgrade and remove Hetzner add-ons and CNIs",
		newList(env), newInstall(env), newDiff(env), newTemplate(env), newUninstall(env), newRotateToken(env), newDownload(env))
}

// flags build a request.
type flags struct {
	env     *cli.Env
	file    string
	request addons.Request
}

func newFlags(env *cli.Env) *flags {
	return &flags{env: env, request: addons.Request{Concurrency: cli.DefaultConcurrency, Cloud: hetzner.NewCloud(cli.DefaultTimeout, env.Report.Note)}}
}

// addSettings adds the flags that say what to install.
func (f *flags) addSettings(command *cobra.Command) *flags {
	command.Flags().StringVarP(&f.file, "filename", "f", "", "The cluster `FILE`, or - for stdin")
	cli.AddSetFlag(command, &f.request.Set)
	cli.AddManifestsFromFlag(command, &f.request.ManifestsFrom)
	return f
}

func (f *flags) addAdopt(command *cobra.Command) {
	cli.AddAdoptFlag(command, &f.request.Adopt)
}

func (f *flags) addKubernetesVersion(command *cobra.Command) {
	command.Flags().StringVar(&f.request.Kubernetes, "kubernetes-version", "", "Use no cluster, and assume this `VERSION` (default: the file's, else "+clusterfile.DefaultVersion+")")
}

func (f *flags) load(names []string) (request addons.Request, err error) {
	if request = f.request; f.file != "" {
		request.File, err = clusterfile.Load(f.file, f.env.In)
	}
	request.Names = names
	return request, err
}

// connectIfAny returns nil if there is no kubeconfig, or if the user wants no cluster.
func (f *flags) connectIfAny(ctx context.Context) (*kube.Client, error) {
	if f.request.Kubernetes != "" {
		return nil, nil
	}
	cluster, err := f.env.Connect(ctx)
	if errors.Is(err, cli.ErrNoContext) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return cluster.Client, nil
}

type planner func(context.Context, *kube.Client, addons.Request) (*plan.Plan, error)

// changing gives a command the shared flags, and makes it run a plan under the Lease.
func (f *flags) changing(command *cobra.Command, makePlan planner) *cobra.Command {
	change := cli.NewChange(f.env, command)
	cli.AddAssumeSuspendedFlag(command, &f.request.AssumeSuspended)
	command.RunE = func(command *cobra.Command, args []string) error {
		request, err := f.load(args)
		if err != nil {
			return err
		}
		cluster, err := f.env.Connect(command.Context())
		if err != nil {
			return err
		}
		request.Concurrency, request.Cloud = change.Concurrency, hetzner.NewCloud(change.Timeout, f.env.Report.Note)
		p, err := makePlan(command.Context(), cluster.Client, request)
		if err != nil {
			return err
		}
		return change.ApplyLocked(command.Context(), cluster, p)
	}
	return command
}

func (f *flags) addWait(command *cobra.Command) {
	command.Flags().BoolVar(&f.request.Wait, "wait", true, "Wait until the pods are ready, and say what holds one back")
}

func completeNames() cobra.CompletionFunc {
	return cobra.FixedCompletions(addons.Names(), cobra.ShellCompDirectiveNoFileComp)
}

func newInstall(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "install [NAME...]",
		Short: "Install, upgrade or repair add-ons",
		Long: `Install, upgrade or repair add-ons.

With no names it takes those of the file, or else those that are installed. The cluster remembers
the settings. The Hetzner token is the cluster's, else HCLOUD_TOKEN, else that of the hcloud CLI.

Every add-on takes extraArgs, env and envValueFrom. Each replaces the add-on's own flag or variable
of the same name. Settings are stored in clear text, so give a secret with envValueFrom.

--adopt keeps the flags and variables of an existing install as settings. Whatever else it changes,
such as tolerations or a mirrored image, the plan names in a warning: read it with --dry-run first.`,
		Example: `  # The cloud controller, with a private network
  kubectl machines addons install hcloud-ccm --set hcloud-ccm.network=prod

  # A flag of your own, and a proxy whose URL is in a Secret
  kubectl machines addons install hcloud-ccm --set hcloud-ccm.extraArgs=--secure-port=10299 \
    --set 'hcloud-ccm.envValueFrom.HTTPS_PROXY={secretKeyRef: {name: proxy, key: url}}'

  # All that a cluster file names
  kubectl machines addons install -f cluster.yaml`,
		ValidArgsFunction: completeNames(),
	}
	f := newFlags(env).addSettings(command)
	f.addAdopt(command)
	f.addWait(command)
	return f.changing(command, func(ctx context.Context, client *kube.Client, request addons.Request) (*plan.Plan, error) {
		p, _, err := addons.Install(ctx, client, request)
		if err == nil && len(p.Stages) == 0 && request.File == nil {
			err = cli.UsageError(command, errors.New("no add-on is installed yet: name one, or give -f"))
		}
		return p, err
	})
}

func newUninstall(env *cli.Env) *cobra.Command {
	return newFlags(env).changing(&cobra.Command{
		Use:   "uninstall NAME...",
		Short: "Remove add-ons, and say what that strands",
		Long: `Remove add-ons, and say what that strands.

Volumes, load balancers, servers, namespaces, CRDs and the Secret hcloud stay.`,
		Example:           "  kubectl machines addons uninstall cluster-autoscaler",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeNames(),
	}, addons.Uninstall)
}

func newRotateToken(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate-token",
		Short: "Give the add-ons a new Hetzner token, and restart them",
		Long: `Give the add-ons a new Hetzner token, and restart them.

The token comes from HCLOUD_TOKEN, or else from the hcloud CLI's context.`,
		Example: "  kubectl machines addons rotate-token",
		Args:    cobra.NoArgs,
	}
	f := newFlags(env)
	f.addWait(command)
	return f.changing(command, addons.RotateToken)
}
