package bind

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func newList(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List the bindings, and say which need a sync",
		Long: `List the bindings, and say which need a sync.

A binding needs one if its export has changed, or if one of its CRDs was edited or deleted.
It reads this cluster only, so it knows of another cluster's export what the last sync has seen.
"bind diff" asks the providers, and "bind exports" lists what this cluster publishes.`,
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
		err = cli.PrintList(listing, "BindingList", summaries, []string{"NAME", "EXPORT", "PHASE", "READY", "RESOURCES", "PROBLEM"}, rows)
		if len(summaries) == 0 && listing.Output == "" && *selector == "" {
			offers, _ := bind.Exports(command.Context(), cluster.Client, "") // It is only a hint.
			if len(offers) > 0 {
				env.Report.Note("This cluster publishes " + plan.Count(len(offers), "export") + ": see `kubectl machines bind exports`.")
			}
		}
		return err
	}
	return command
}
