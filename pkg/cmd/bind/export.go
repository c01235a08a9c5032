package bind

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func newPublish(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "publish EXPORT (-f CRDS | --crd NAME...)",
		Short: "Turn CRDs into schemas and an APIExport",
		Long: `Turn CRDs into schemas and an APIExport.

The export then offers exactly these CRDs, with their labels and annotations. Publish again to
update it; clusters follow with "bind sync". Schemas from earlier runs are deleted once no export
lists them.`,
		Example: `  # From files
  kubectl machines bind publish widgets -f crds/

  # From CRDs that this cluster has
  kubectl machines bind publish widgets --crd widgets.example.com --crd gadgets.example.com`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cli.FirstOnly(env.Complete(bind.ExportNames)),
	}
	var (
		files    cli.Files
		crdNames []string
	)
	r := newRun(env, command)
	files.AddFlags(command, "CRDs")
	addKCPFlag(command, &r.options)
	command.Flags().StringSliceVar(&crdNames, "crd", nil, "The `NAME` of a CRD in this cluster; may be repeated")
	command.RunE = func(command *cobra.Command, args []string) error {
		paths := files.Paths()
		if len(crdNames) == 0 && (len(paths) == 0 || len(args) > 1) {
			return cli.UsageError(command, errors.New("give one export, and its CRDs with -f or --crd"))
		}
		names, err := objectNames(command, append(args, crdNames...))
		if err != nil {
			return err
		}
		crds, others, err := bind.ReadCRDs(paths, env.In)
		if err != nil {
			return err
		}
		if len(others) > 0 {
			env.Report.Warn("left out what is not a CRD: " + plan.Listed(others, ", "))
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Publish(command.Context(), client, names[0], crds, names[1:], r.options)
		})
	}
	return command
}

func newExports(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "exports",
		Short: "List what this cluster publishes",
		Long: `List what this cluster publishes.

Mirrors of other clusters' exports are left out. A provider cannot see who has bound an export.`,
		Example: "  kubectl machines bind exports --context platform",
		Args:    cobra.NoArgs,
	}
	listing := cli.NewListing(env, command)
	selector := command.Flags().StringP("selector", "l", "", "Only exports with these labels, such as team=db")
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		offers, err := bind.Exports(command.Context(), cluster.Client, *selector)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, offer := range offers {
			offer.ManagedFields = nil
			identity := fmt.Sprintf("%.12s", offer.Status.IdentityHash)
			rows = append(rows, []string{offer.Name, strconv.Itoa(len(offer.Spec.Resources)), groupsOf(offer), identity, offer.Reason})
		}
		return cli.PrintList(listing, "ExportList", offers, []string{"NAME", "RESOURCES", "GROUPS", "IDENTITY", "PROBLEM"}, rows)
	}
	return command
}

func groupsOf(offer bind.Offered) string {
	groups := sets.New[string]()
	for _, resource := range offer.Spec.Resources {
		groups.Insert(resource.Group)
	}
	return plan.Listed(sets.List(groups), ",")
}

func newUnpublish(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "unpublish EXPORT",
		Short: "Withdraw an export; clusters that have bound it keep their data",
		Long: `Withdraw an export; clusters that have bound it keep their data.

It deletes the APIExport, and the plugin's schemas that no other export lists. No CRD or object is
touched, in any cluster. The identity stays, so publishing the export again lets its bindings follow.`,
		Example:           "  kubectl machines bind unpublish widgets --context platform",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cli.FirstOnly(env.Complete(bind.ExportNames)),
	}
	r := newRun(env, command)
	addKCPFlag(command, &r.options)
	command.RunE = func(command *cobra.Command, args []string) error {
		names, err := objectNames(command, args)
		if err != nil {
			return err
		}
		return r.apply(command.Context(), func(client *kube.Client) (*plan.Plan, error) {
			return bind.Unpublish(command.Context(), client, names[0], r.options)
		})
	}
	return command
}
