package bind

import (
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

func newDiff(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what a sync would do to CRDs and their objects",
		Long: `Show what a sync would do to CRDs and their objects.

It starts with a summary for each CRD: the flag that the sync needs, and the objects that it would
hurt. The exit status is 0 if nothing differs, 1 if something does, and 2 on an error.`,
		Example: `  kubectl machines bind diff widgets

  # Every change and every hurt object
  kubectl machines bind diff widgets -o json`,
		ValidArgsFunction: env.Complete(bind.BindingNames),
	}
	var format report.Format
	options := bind.Options{Concurrency: cli.DefaultConcurrency}
	cli.AddOutputFlag(command, &format)
	addBindingFlags(env, command, &options)
	// A diff takes a sync's flags, and has no use for these.
	for _, name := range []string{"allow-stricter", "allow-breaking", "allow-conversion-url", "backup"} {
		cobra.CheckErr(command.Flags().MarkHidden(name))
	}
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
		if err := printDifferences(env.Report, format, differences); err != nil {
			return err
		}
		return env.EndDiff(p, len(differences) > 0)
	}
	return command
}

// diffItem is a difference with its unified diff.
type diffItem struct {
	bind.Difference
	Diff string `json:"diff"`
}

func printDifferences(out *report.Reporter, format report.Format, differences []bind.Difference) error {
	items := make([]diffItem, len(differences))
	for i, difference := range differences {
		items[i] = diffItem{difference, report.Unified(difference.CRD, render(difference.Live), render(difference.Wanted))}
	}
	if format != "" {
		return out.Object(format, report.NewList("CRDDiffList", items))
	}
	for _, item := range items {
		for _, line := range item.Summary {
			out.Lines(strings.ReplaceAll(line, "\n", " "))
		}
	}
	for _, item := range items {
		out.Lines("\n" + item.Diff)
	}
	return nil
}

func render(crd *kube.CRD) []byte {
	if crd == nil {
		return nil
	}
	text, _ := yaml.Marshal(map[string]any{"metadata": crd.ObjectMeta, "spec": crd.Spec}) // It came from JSON.
	return text
}
