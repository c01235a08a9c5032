package bind

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

var (
	validAlias = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	notInAlias = regexp.MustCompile(`[^a-z0-9]+`)
)

// providerFlags turn a binding's path, which is an alias, into a kubeconfig context.
type providerFlags struct {
	env                 *cli.Env
	context, kubeconfig string
}

func newProviderFlags(env *cli.Env, command *cobra.Command) *providerFlags {
	f := &providerFlags{env: env}
	command.Flags().StringVar(&f.context, "provider-context", "", "The kubeconfig `CONTEXT` of the cluster that has the export (default: the provider's name)")
	command.Flags().StringVar(&f.kubeconfig, "provider-kubeconfig", "", "The kubeconfig `FILE` for that cluster")
	env.CompleteContexts(command, "provider-context")
	return f
}

// configFlags leaves out the user's --token and the like, which are meant for the other cluster.
func (f *providerFlags) configFlags(contextName string) *genericclioptions.ConfigFlags {
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.Context, flags.Timeout = new(cmp.Or(f.kubeconfig, *f.env.Kube.KubeConfig)), &contextName, f.env.Kube.Timeout
	return flags
}

// contextFor picks the flag's context, else one named like the alias, else the one used before.
func (f *providerFlags) contextFor(alias, hint string) (string, error) {
	config, err := f.configFlags("").ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return "", plan.Failf(reason.NoKubeconfig, "read the kubeconfig: %w", err).Thenf("check --provider-kubeconfig")
	}
	candidates := []string{alias, hint}
	if f.context != "" {
		candidates = []string{f.context}
	} else if f.kubeconfig != "" {
		candidates = append(candidates, config.CurrentContext)
	}
	for _, name := range candidates {
		if config.Contexts[name] != nil {
			return name, nil
		}
	}
	cause := fmt.Sprintf("the kubeconfig has no context %q", candidates[0])
	if len(config.Contexts) > 0 {
		cause += fmt.Sprintf("; the nearest is %q", manifest.Nearest(candidates[0], slices.Collect(maps.Keys(config.Contexts))))
	}
	return "", plan.Failf(reason.NoProvider, "%s", cause).Thenf("name the provider's with --provider-context or --provider-kubeconfig")
}

func (f *providerFlags) connect(ctx context.Context, alias, hint string) (*kube.Client, string, error) {
	name, err := f.contextFor(alias, hint)
	if err != nil {
		return nil, "", err
	}
	cluster, err := f.env.ConnectTo(ctx, f.configFlags(name))
	if err != nil {
		return nil, "", plan.Failf(reason.Unreachable, "%w", err).Thenf("check that `kubectl --context %s version` works, or give --provider-context", name)
	}
	f.env.Report.Note(fmt.Sprintf("The provider %s is %s.", alias, cluster.Name))
	return cluster.Client, name, nil
}

// reference reads [PROVIDER:]EXPORT. A context's name may stand for the provider, and gives it an alias.
func (f *providerFlags) reference(text string) (ref kcp.ExportRef, err error) {
	colon := strings.LastIndex(text, ":")
	if ref.Name, err = objectName(text[colon+1:]); err != nil {
		return ref, err
	}
	ref.Path = text[:max(colon, 0)]
	if validAlias.MatchString(ref.Path) || ref.Path+f.context+f.kubeconfig == "" {
		return ref, nil
	}
	f.context = cmp.Or(f.context, ref.Path)
	if f.context, err = f.contextFor("", ""); err != nil {
		return ref, err
	}
	ref.Path = cmp.Or(strings.Trim(notInAlias.ReplaceAllString(strings.ToLower(cmp.Or(ref.Path, f.context)), "-"), "-"), "provider")
	return ref, nil
}
