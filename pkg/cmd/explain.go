package cmd

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func newExplain(env *cli.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "explain REASON|KEY",
		Short: "Say what a reason code, or a key of the cluster file, means",
		Long: `Say what a reason code, or a key of the cluster file, means.

For a section of the file it lists the keys in it, and with no argument the file's own. It needs no cluster.`,
		Example: `  kubectl machines explain RolloutInProgress
  kubectl machines explain hosts.nodeIP
  kubectl machines explain hetzner`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cli.FirstOnly(cli.Offer(explainable)),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				command.Println("The cluster file has these keys:\n\n  " + strings.Join(topKeys(), "\n  "))
				return nil
			}
			return explain(env, args[0])
		},
	}
}

var listIndex = regexp.MustCompile(`\[\d*\]`)

// plainPath lets hosts[2].nodeIP, as an error has it, mean hosts.nodeIP.
func plainPath(path string) string { return listIndex.ReplaceAllString(path, "") }

func topKeys() (names []string) {
	for _, key := range clusterfile.Keys() {
		top, _, _ := strings.Cut(plainPath(key.Path), ".")
		names = append(names, top)
	}
	return slices.Compact(names)
}

func explainable() []string {
	names := topKeys()
	for _, key := range clusterfile.Keys() {
		names = append(names, plainPath(key.Path))
	}
	for _, code := range reason.All() {
		names = append(names, code.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// keysCalled returns the keys at and under a path. One that does not start at the top, such as cni, is looked for in every section.
func keysCalled(path string) []clusterfile.Key {
	dotted := func(path string) string { return "." + strings.ToLower(plainPath(path)) + "." }
	var atTop, inSections []clusterfile.Key
	for _, key := range clusterfile.Keys() {
		switch at := strings.Index(dotted(key.Path), dotted(path)); {
		case at == 0:
			atTop = append(atTop, key)
		case at > 0:
			inSections = append(inSections, key)
		}
	}
	if len(atTop) > 0 {
		return atTop
	}
	return inSections
}

func explain(env *cli.Env, asked string) error {
	var entries [][2]string
	for _, code := range reason.All() {
		if strings.EqualFold(code.Name, asked) {
			entries = append(entries, [2]string{code.Name + " (reason code)", "It means that " + code.Meaning})
		}
	}
	for _, key := range keysCalled(asked) {
		entries = append(entries, [2]string{key.Path + " (" + key.Type + ")", key.Meaning + "."})
	}
	if len(entries) > 0 {
		env.Report.Definitions(entries)
		return nil
	}
	problem := plan.Failf(reason.NotFound, "%.80q is neither a reason code nor a key of the cluster file", asked)
	if nearest := manifest.Similar(asked, explainable()); nearest != "" {
		return problem.Thenf("try `kubectl machines explain %s`", nearest)
	}
	return problem.Thenf("`kubectl machines explain` lists the keys")
}
