package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// Listing holds the flags of a command that prints a table.
type Listing struct {
	env       *Env
	Output    report.Format
	noHeaders bool
}

// NewListing adds -o and --no-headers to the command.
func NewListing(env *Env, command *cobra.Command) *Listing {
	l := &Listing{env: env}
	AddOutputFlag(command, &l.Output)
	command.Flags().BoolVar(&l.noHeaders, "no-headers", false, "Leave out the table's first line")
	return l
}

// PrintList prints the rows for people, or the items as one document of the given kind.
func PrintList[T any](l *Listing, kind string, items []T, headers []string, rows [][]string) error {
	switch {
	case l.Output != "":
		return l.env.Report.Object(l.Output, report.NewList(kind, items))
	case len(rows) == 0:
		l.env.Report.Note("None found.")
		return nil
	case l.noHeaders:
		headers = nil
	}
	return l.env.Report.Table(headers, rows)
}

// EndDiff prints the warnings and problems of the plan behind a diff, and returns kubectl's exit status.
func (e *Env) EndDiff(p *plan.Plan, differs bool) error {
	for _, warning := range p.Warnings {
		e.Report.Warn(warning)
	}
	var failures []plan.Result
	for task := range p.Tasks() {
		if task.Problem != nil {
			failures = append(failures, task.Stopped(task.Problem))
		}
	}
	e.Report.Problems(failures)
	switch {
	case len(failures) > 0:
		return Exit(2)
	case differs:
		return Exit(1)
	default:
		return nil
	}
}

// PrintStatus prints tables, each with its headers first, and then the faults; or one document. Any fault makes the exit status 1.
func PrintStatus[T any](env *Env, format report.Format, kind string, status T, faults plan.Faults, tables ...[][]string) (err error) {
	if format != "" {
		err = env.Report.Object(format, report.NewStatus(kind, status))
	} else {
		err = env.Report.Tables(tables)
		env.Report.Faults(faults)
	}
	if err == nil && len(faults) > 0 {
		return Exit(1)
	}
	return err
}
