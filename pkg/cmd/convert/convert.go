// Package convert is the convert command.
package convert

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/convert"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

type options struct {
	env                  *cli.Env
	change               *cli.Change
	rules                cli.RuleFlags
	files                cli.Files
	inPlace, check, diff bool
}

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "convert -f FILE|DIR|-",
		Short: "Make migrate's conversions in files, with no cluster",
		Long: `Make migrate's conversions in files, with no cluster.

It converts manifests, kustomize patches and kubeone.yaml. Only the lines that have to change
do. Comments, order and quoting stay, and other kinds and templates pass through. The result
goes to stdout, or with --in-place back into the files. What needs a person, such as a Helm
template of a MachineDeployment, is named and left as it is.

With --check, the exit status is 0 if nothing would change, 1 if something would, and 2 on an error.`,
		Example: `  # Print a converted file
  kubectl machines convert -f workers.yaml

  # See what would change in a GitOps repository, with a new server type
  kubectl machines convert -R -f clusters/ --diff --server-type cx22=cx23

  # Rewrite it
  kubectl machines convert -R -f clusters/ --in-place --server-type cx22=cx23

  # Fail a CI job while anything is left to convert
  kubectl machines convert -R -f . --check --exclude charts`,
		Args: cobra.NoArgs,
	}
	o := &options{env: env, change: cli.NewChange(env, command)}
	o.rules.AddFlags(command)
	o.files.AddFlags(command, "manifests")
	o.files.Names = convert.KustomizationNames()
	flags := command.Flags()
	flags.BoolVar(&o.inPlace, "in-place", false, "Write the result back into the files")
	flags.BoolVar(&o.check, "check", false, "Write nothing, list what would change, and exit 1 if anything would")
	flags.BoolVar(&o.diff, "diff", false, "Print the changes as a unified diff, with secrets masked")
	flags.StringArrayVar(&o.files.Exclude, "exclude", nil,
		"Leave out files and directories whose path ends in `PATTERN`, such as 'charts/*/templates'; may be repeated")
	for _, unused := range []string{"yes", "timeout", "concurrency"} {
		flags.Lookup(unused).Hidden = true
	}
	command.RunE = func(command *cobra.Command, _ []string) error { return o.run(command) }
	return command
}

func (o *options) validate() error {
	switch {
	case len(o.files.Roots) == 0:
		return errors.New("give -f with a file, a directory, or - for stdin")
	case o.inPlace && slices.Contains(o.files.Roots, manifest.Stdin):
		return errors.New("--in-place cannot write back to stdin")
	case o.inPlace && o.check:
		return errors.New("--check writes nothing, so it cannot go with --in-place")
	case o.diff && o.change.Output != "":
		return errors.New("--diff and -o both print to stdout; give one of them")
	default:
		return o.files.Validate()
	}
}

func (o *options) run(command *cobra.Command) error {
	rules, err := o.rules.Rules()
	if err := cmp.Or(o.validate(), err); err != nil {
		return cli.UsageError(command, err)
	}
	job := convert.Read(o.files.Paths(), o.env.In)
	defer limitMemory(job.Size())()
	job.Convert(rules)
	for _, warning := range job.Warnings() {
		o.env.Report.Warn(warning)
	}
	switch {
	case o.diff:
		err = o.env.Report.Patch(job.Diff())
	case !o.check && !o.inPlace:
		err = o.print(job)
	}
	switch {
	case err != nil:
		return err
	case o.check:
		return o.endCheck(command.Context(), job)
	case o.inPlace:
		return o.change.Run(command.Context(), job.InPlace())
	default:
		o.env.Report.Problems(job.Problems())
		return cli.ExitFor(job.Problems())
	}
}

// limitMemory has the collector keep the process near 30 times the input, until restore is called.
// A parsed List takes about 25 times its text, and by default the heap would grow to three times that.
func limitMemory(inputSize int64) (restore func()) {
	const factor, program, least = 30, 32 << 20, 96 << 20
	earlier := debug.SetMemoryLimit(-1) // That only reads it.
	debug.SetMemoryLimit(min(earlier, max(factor*inputSize-program, least)))
	return func() { debug.SetMemoryLimit(earlier) }
}

// endCheck lists what would change, unless the diff has shown it, and exits as a diff does.
func (o *options) endCheck(ctx context.Context, job *convert.Job) error {
	p := job.InPlace()
	if o.diff {
		return o.env.EndDiff(p, p.HasWork())
	}
	o.change.DryRun = plan.DryRunClient
	err := o.change.Run(ctx, p)
	switch _, reported := errors.AsType[cli.Exit](err); {
	case reported:
		return cli.Exit(2)
	case err == nil && p.HasWork():
		return cli.Exit(1)
	default:
		return err
	}
}

func (o *options) print(job *convert.Job) error {
	if o.change.Output != report.JSON {
		_, err := io.WriteString(o.env.Out, job.Text())
		return err
	}
	objects, templates := job.Objects()
	if len(templates) > 0 {
		o.env.Report.Warn("JSON cannot hold templates, so it lacks " + plan.Listed(templates, ", "))
	}
	if len(objects) == 1 && objects[0].GetKind() != "" {
		return o.env.Report.Object(report.JSON, &objects[0])
	}
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}, Items: objects}
	return o.env.Report.Object(report.JSON, list)
}
