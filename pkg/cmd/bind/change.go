package bind

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func newAPIExport(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "apiexport [PROVIDER:]EXPORT",
		Short: "Bind an export of this cluster or of another",
		Long: `Bind an export of this cluster or of another.

Either all its CRDs are installed, or none. PROVIDER is a name for the other cluster, and by
default also its kubeconfig context.`,
		Example: `  # From this cluster
  kubectl machines bind apiexport widgets

  # From the cluster of the context "platform"
  kubectl machines bind apiexport platform:widgets`,
		ValidArgsFunction: cli.FirstOnly(env.Complete(bind.ExportNames)),
		Args:              cobra.ExactArgs(1),
	}
	var (
		request        bind.Request
		accept, reject []string
	)
	r := newRun(env, command)
	provider := addBindingFlags(env, command, &r.options)
	flags := command.Flags()
	flags.StringVar(&request.Name, "name", "", "The binding's `NAME` (default: the export's)")
	flags.StringSliceVar(&accept, "accept-permission-claim", nil,
		"Accept the export's claim on a `RESOURCE`, such as secrets.core. On kcp this grants the access; elsewhere it is only recorded")
	flags.StringSliceVar(&reject, "reject-permission-claim", nil, "Reject the export's claim on a `RESOURCE`")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if request.Export, err = provider.reference(args[0]); err == nil {
			request.Claims, err = claims(accept, reject)
		}
		if request.Name == "" {
			request.Name = request.Export.Name
		} else if err == nil {
			request.Name, err = objectName(request.Name)
		}
		if err != nil {
			return cli.UsageError(command, err)
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Bind(command.Context(), client, request, r.options)
		})
	}
	return command
}

func claims(accept, reject []string) (bind.Answers, error) {
	answers := bind.Answers{}
	for state, texts := range map[kcp.ClaimState][]string{kcp.Accepted: accept, kcp.Rejected: reject} {
		for _, text := range texts {
			name, err := objectName(strings.TrimSpace(text))
			if err != nil {
				return nil, err
			}
			resource := schema.ParseGroupResource(name)
			if resource.Group == "core" {
				resource.Group = ""
			}
			if other, answered := answers[resource]; answered && other != state {
				return nil, fmt.Errorf("the claim on %s is both accepted and rejected", resource)
			}
			answers[resource] = state
		}
	}
	return answers, nil
}

func newApply(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Store kcp's own schemas, exports and bindings, and bind",
		Long: `Store kcp's own schemas, exports and bindings, and bind.

The files may be in v1alpha1 or v1alpha2, and in any order.`,
		Example: "  kubectl machines bind apply -f schema.yaml -f export.yaml -f binding.yaml",
		Args:    cobra.NoArgs,
	}
	var files cli.Files
	r := newRun(env, command)
	addBindingFlags(env, command, &r.options)
	files.AddFlags(command, "objects of apis.kcp.io")
	command.RunE = func(command *cobra.Command, _ []string) error {
		paths := files.Paths()
		if len(paths) == 0 {
			return cli.UsageError(command, errors.New("give -f"))
		}
		objects, err := bind.ReadObjects(paths, env.In)
		if err != nil {
			return err
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Apply(command.Context(), client, objects, r.options)
		})
	}
	return command
}

func newSync(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "sync [NAME...]",
		Short: "Bring bindings up to date, and repair their CRDs",
		Long: `Bring bindings up to date, and repair their CRDs.

If a new schema could hurt objects, the stored ones are checked against it. A schema that is only
stricter, and that every object passes, needs --allow-stricter. A removed field, or an object that
would become invalid, needs --allow-breaking, which first saves the objects to a file.`,
		Example: `  # All bindings
  kubectl machines bind sync

  # Take every upgrade that cannot lose data
  kubectl machines bind sync --allow-stricter

  # One binding, although its export removes a field
  kubectl machines bind sync widgets --allow-breaking --backup widgets.yaml`,
		ValidArgsFunction: env.Complete(bind.BindingNames),
	}
	r := newRun(env, command)
	addBindingFlags(env, command, &r.options)
	command.RunE = func(command *cobra.Command, args []string) error {
		names, err := objectNames(command, args)
		if err != nil {
			return err
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Sync(command.Context(), client, names, r.options)
		})
	}
	return command
}

func newRemove(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a binding, and keep its CRDs and objects",
		Example: `  # A later binding of the same export takes the CRDs back
  kubectl machines bind remove widgets

  # See how many objects would go
  kubectl machines bind remove widgets --delete-data --dry-run=client`,
		ValidArgsFunction: cli.FirstOnly(env.Complete(bind.BindingNames)),
		Args:              cobra.ExactArgs(1),
	}
	r := newRun(env, command)
	deleteData := command.Flags().Bool("delete-data", false, "Delete its CRDs too, with all their objects")
	command.RunE = func(command *cobra.Command, args []string) error {
		names, err := objectNames(command, args)
		if err != nil {
			return err
		}
		if *deleteData {
			r.change.ConfirmPhrase = names[0]
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Remove(command.Context(), client, names[0], *deleteData, r.options)
		})
	}
	return command
}
