// Package list is the list command.
package list

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/fleet"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// wide is the value of -o for a table with more columns.
const wide report.Format = "wide"

type options struct {
	env           *cli.Env
	selector      string
	allNamespaces bool
	noHeaders     bool
	output        report.Format
}

// New returns the command.
func New(env *cli.Env) *cobra.Command {
	o := &options{env: env}
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List MachineDeployments and their Machines, with what is wrong",
		Long: `List MachineDeployments and their Machines, with what is wrong.

It looks in all namespaces, unless -n names one. Problems come from the objects, their Nodes and their
Events. With a Hetzner token it also names server types that are retired, about to be retired or sold out.

The exit status is 1 only if something could not be read. To test for health, use status.`,
		Example: `  kubectl machines list
  kubectl machines list -n kube-system -l team=db -o wide
  kubectl machines list -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	flags := command.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "Only deployments and Machines with these labels, such as team=db")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Look in all namespaces, even with -n")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "Print only the table's rows")
	cli.AddChoiceFlag(command, &o.output, "output", "o", "wide for more columns, or one document for programs: json or yaml",
		string(wide), string(report.JSON), string(report.YAML))
	return command
}

func (o *options) run(command *cobra.Command) error {
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return cli.UsageError(command, fmt.Errorf("--selector: %w", err))
	}
	found, err := o.read(command.Context(), selector)
	if err != nil {
		return err
	}
	if err := o.print(found); err != nil {
		return err
	}
	if found.Unchecked != "" {
		o.env.Report.Warn(found.Unchecked)
	}
	if len(found.Unread) > 0 {
		o.env.Report.Warn("some reads failed, so problems may be missing from this list")
	}
	return found.Unread.Err()
}

func (o *options) namespace() string {
	if o.allNamespaces {
		return ""
	}
	return *o.env.Kube.Namespace
}

func (o *options) read(ctx context.Context, selector labels.Selector) (*fleet.Fleet, error) {
	cluster, err := o.env.Connect(ctx)
	if err != nil {
		return nil, err
	}
	found, err := fleet.Read(ctx, cluster.Client, fleet.Options{
		Namespace: o.namespace(),
		Selector:  selector,
		Nodes:     func() (fleet.Nodes, error) { return fleet.ReadNodes(ctx, cluster.Client, func(*corev1.Node) {}) },
		Cloud:     hetzner.NewCloud(fleet.Patience, o.env.Report.Note),
		Now:       time.Now(),
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return found, err
}

func (o *options) print(found *fleet.Fleet) error {
	if len(found.Items) == 0 {
		o.env.Report.Note(o.nothingFound(found))
	}
	if o.output == report.JSON || o.output == report.YAML {
		return o.env.Report.Object(o.output, report.NewList("FleetList", found.Items))
	}
	if len(found.Items) == 0 {
		return nil
	}
	headers, rows := table(found, o.output == wide, time.Now())
	if o.noHeaders {
		return o.env.Report.Table(nil, rows)
	}
	var problems, warnings plan.Faults
	for item := range found.All() {
		problems = append(problems, item.Problems...)
		warnings = append(warnings, item.Warnings...)
	}
	err := o.env.Report.Table(headers, rows)
	o.env.Report.Faults(problems)
	o.env.Report.Cautions(warnings)
	return err
}

// nothingFound says what was looked for, so that a wrong cluster, namespace or label does not look like an empty fleet.
func (o *options) nothingFound(found *fleet.Fleet) string {
	if !found.Served {
		return "The cluster does not have machine-controller's API (cluster.k8s.io)."
	}
	text := "No MachineDeployments or Machines found"
	if o.selector != "" {
		text += " with the labels " + o.selector
	}
	if namespace := o.namespace(); namespace != "" {
		text += " in namespace " + namespace
	}
	return text + "."
}
