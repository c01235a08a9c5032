package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// choice is a flag with a few values, in any letter case.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return "string" }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("choose one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = T(text)
	return nil
}

// AddChoiceFlag adds a flag that takes one of a few words, and completes them.
func AddChoiceFlag[T ~string](command *cobra.Command, value *T, name, shorthand, usage string, allowed ...string) {
	command.Flags().VarP(choice[T]{value: value, allowed: allowed}, name, shorthand, usage)
	completeFlag(command, name, allowed...)
}

// completeFlag offers fixed words for a flag.
func completeFlag(command *cobra.Command, name string, words ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// AddOutputFlag adds -o.
func AddOutputFlag(command *cobra.Command, format *report.Format) {
	AddChoiceFlag(command, format, "output", "o", "Print one document for programs: json or yaml", string(report.JSON), string(report.YAML))
}

// Files are the values of -f and -R.
type Files struct{ manifest.Selection }

// AddFlags adds -f and -R. what says what the files hold.
func (f *Files) AddFlags(command *cobra.Command, what string) {
	command.Flags().StringArrayVarP(&f.Roots, "filename", "f", nil, "A file or directory with "+what+", or - for stdin; may be repeated")
	command.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Look in subdirectories too")
}

// AddAssumeSuspendedFlag adds the flag that lifts the refusal of what another tool manages.
func AddAssumeSuspendedFlag(command *cobra.Command, value *bool) {
	command.Flags().BoolVar(value, "assume-suspended", false, "Change objects of Flux, Argo CD or Helm, which you have held back")
}

// AddManifestsFromFlag adds the flag of the commands that install add-ons.
func AddManifestsFromFlag(command *cobra.Command, value *string) {
	command.Flags().StringVar(value, "manifests-from", "", "Take add-on manifests from this `DIR|URL`, not from upstream")
}

// AddSetFlag adds --set.
func AddSetFlag(command *cobra.Command, settings *[]string) {
	command.Flags().StringArrayVar(settings, "set", nil, "An add-on's setting, as `NAME.KEY=VALUE`; may be repeated. An empty value removes an earlier --set")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("set", completeSettings))
}

// AddAdoptFlag adds --adopt.
func AddAdoptFlag(command *cobra.Command, adopt *bool) {
	command.Flags().BoolVar(adopt, "adopt", false, "Take over an add-on that someone else has installed")
}
