package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Exit ends a command that has said all there is to say, with this status.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// ExitFor returns nil if nothing failed or was skipped.
func ExitFor(results []plan.Result) error {
	if plan.Succeeded(results) {
		return nil
	}
	return Exit(1)
}

// FailureStatus is the exit status for an error. A diff or a --check keeps 1 for a difference, as
// kubectl's diff does. The arguments count too, since parsing stops at the first bad flag.
func FailureStatus(command *cobra.Command, args []string) int {
	check := command.Flags().Lookup("check")
	isCheck := check != nil && (check.Value.String() == "true" || slices.Contains(args, "--check"))
	if command.Name() == "diff" || isCheck {
		return 2
	}
	return 1
}

// UsageError points from a mistake on the command line to the help.
func UsageError(command *cobra.Command, err error) error {
	return plan.Failf(reason.Usage, "%w", err).Thenf("see `%s --help`", command.CommandPath())
}

// ExplainArguments replaces cobra's counts of arguments with the line of usage, for all commands.
func ExplainArguments(command *cobra.Command) {
	if check := command.Args; check != nil {
		command.Args = func(command *cobra.Command, args []string) error {
			if check(command, args) == nil {
				return nil
			}
			return UsageError(command, fmt.Errorf("got the arguments %q, and the usage is: %s", args, command.UseLine()))
		}
	}
	for _, child := range command.Commands() {
		ExplainArguments(child)
	}
}

// Group returns a command that only holds others. Cobra's own would exit 0 on a mistyped one.
func Group(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:                        name,
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return command.Help()
			}
			return unknownCommand(command, args[0])
		},
	}
	group.AddCommand(commands...)
	return group
}
