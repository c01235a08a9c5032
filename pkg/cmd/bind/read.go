package bind

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

func newList(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List the bindings, and say which need a sync",
		Long: `List the bindings, and say which need a sync.

It reads this cluster only. "bind diff" also asks the providers.`,
		Example: "  kubectl machines bind list",
		Args:    cobra.NoArgs,
	}
	listing := cli.NewListing(env, command)
	selector := command.Flags().StringP("selector", "l", "", "Only bindings with these labels, such as team=db")
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		summaries, err := bind.List(command.Context(), cluster.Client, *selector)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, s := range summaries {
			s.ManagedFields = nil
			ready := cmp.Or(string(s.Status.Conditions.Get(kcp.Ready).Status), "Unknown")
			rows = append(rows, []string{s.Name, s.Spec.Reference.Export.String(), s.Status.Phase, ready, strconv.Itoa(len(s.Status.BoundResources)), s.Reason})
		}
		return cli.PrintList(listing, "BindingList", summaries, []string{"NAME", "EXPORT", "PHASE", "READY", "RESOURCES", "PROBLEM"}, rows)
	}
	return command
}

func newDiff(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what a sync would do to CRDs",
		Long: `Show what a sync would do to CRDs.

The exit status is 0 if nothing differs, 1 if something does, and 2 on an error.`,
		Example:           "  kubectl machines bind diff widgets",
		ValidArgsFunction: env.Complete(bind.BindingNames),
	}
	options := bind.Options{Concurrency: cli.DefaultConcurrency}
	addBindingFlags(env, command, &options)
	// A diff shows those changes in any case.
	cobra.CheckErr(cmp.Or(command.Flags().MarkHidden("allow-breaking"), command.Flags().MarkHidden("allow-conversion-url")))
	command.RunE = func(command *cobra.Command, args []string) error {
		names, err := objectNames(command, args)
		if err != nil {
			return err
		}
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		differences, p, err := bind.Diff(command.Context(), cluster.Client, names, options)
		if err != nil {
			return err
		}
		differs := false
		for _, difference := range differences {
			differs = env.Report.Diff(difference.Wanted.Name, render(difference.Live), render(difference.Wanted)) || differs
		}
		return env.EndDiff(p, differs)
	}
	return command
}

func render(crd *kube.CRD) []byte {
	if crd == nil {
		return nil
	}
	text, _ := yaml.Marshal(map[string]any{"metadata": crd.ObjectMeta, "spec": crd.Spec}) // It came from JSON.
	return text
}
