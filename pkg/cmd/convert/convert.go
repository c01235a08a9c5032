// Package convert is the convert command.
package convert

import (
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/convert"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "convert -f FILE|DIR|-",
		Short: "Make migrate's conversions in files, with no cluster",
		Long: `Make migrate's conversions in files, with no cluster.

Only the lines that have to change do. Comments, order and quoting stay, and other kinds pass
through. The result goes to stdout, or with --in-place back into the files. What cannot be
converted is reported and left as it is.`,
		Example: `  # Print a converted file
  kubectl machines convert -f workers.yaml

  # Rewrite a GitOps repository, with a new server type
  kubectl machines convert -R -f clusters/ --in-place --server-type cx22=cx23`,
		Args: cobra.NoArgs,
	}
	var (
		ruleFlags cli.RuleFlags
		files     cli.Files
		inPlace   bool
	)
	change := cli.NewChange(env, command)
	ruleFlags.AddFlags(command)
	files.AddFlags(command, "manifests")
	command.Flags().BoolVar(&inPlace, "in-place", false, "Write the result back into the files")
	for _, unused := range []string{"yes", "timeout", "concurrency"} {
		command.Flags().Lookup(unused).Hidden = true
	}

	command.RunE = func(command *cobra.Command, _ []string) error {
		paths := files.Paths()
		rules, err := ruleFlags.Rules()
		switch {
		case len(paths) == 0:
			err = errors.New("give -f with a file, a directory, or - for stdin")
		case inPlace && slices.Contains(paths, manifest.Stdin):
			err = errors.New("--in-place cannot write back to stdin")
		}
		if err != nil {
			return cli.UsageError(command, err)
		}
		job := convert.Files(paths, env.In, rules)
		for _, warning := range job.Warnings() {
			env.Report.Warn(warning)
		}
		if inPlace {
			return change.Run(command.Context(), job.InPlace())
		}
		if err := printConverted(env, change.Output, job); err != nil {
			return err
		}
		env.Report.Problems(job.Problems())
		return cli.ExitFor(job.Problems())
	}
	return command
}

func printConverted(env *cli.Env, format report.Format, job *convert.Job) error {
	if format != report.JSON {
		_, err := io.WriteString(env.Out, job.Text())
		return err
	}
	objects := job.Objects()
	if len(objects) == 1 && objects[0].GetKind() != "" {
		return env.Report.Object(format, &objects[0])
	}
	return env.Report.Object(format, &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}, Items: objects})
}
