package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// FlagError explains flags that could not be parsed. After a mistyped command, the fault is not theirs.
func FlagError(command *cobra.Command, err error) error {
	if command.HasSubCommands() && command.Flags().NArg() > 0 {
		return unknownCommand(command, command.Flags().Arg(0))
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if similar := manifest.Similar(unknown.GetSpecifiedName(), names); similar != "" {
			err = fmt.Errorf("%w; did you mean --%s?", err, similar)
		}
	}
	return UsageError(command, err)
}

// unknownCommand suggests the group's commands that are spelled alike, or else those of that name in other groups.
func unknownCommand(group *cobra.Command, name string) error {
	err := fmt.Errorf("unknown command %q", name)
	similar := group.SuggestionsFor(name)
	if len(similar) == 0 {
		similar = commandsCalled(group.Root(), name)
	}
	if len(similar) > 0 {
		err = fmt.Errorf("%w; did you mean %s?", err, strings.Join(similar, " or "))
	}
	return UsageError(group, err)
}

func commandsCalled(group *cobra.Command, name string) (paths []string) {
	for _, command := range group.Commands() {
		if command.Name() == name {
			paths = append(paths, "`"+command.CommandPath()+"`")
		}
		paths = append(paths, commandsCalled(command, name)...)
	}
	return paths
}
