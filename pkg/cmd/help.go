package cmd

import (
	"github.com/spf13/cobra"
)

// usage leaves out kubectl's twenty connection flags, as kubectl does.
const usage = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND{{else}}{{.UseLine}}{{end}}
{{- if .HasExample}}

Examples:
{{.Example}}{{end}}
{{- if .HasAvailableSubCommands}}

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}{{end}}
{{- if and .HasParent .HasAvailableLocalFlags}}

Flags:
{{.LocalFlags.FlagUsagesWrapped 110 | trimTrailingWhitespaces}}{{end}}

"kubectl machines options" lists the flags that all commands take, such as --context and -n.
`

func addOptionsTopic(root *cobra.Command) {
	root.SetUsageTemplate(usage)
	root.AddCommand(&cobra.Command{
		Use:    "options",
		Short:  "List the flags that all commands take",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run:    func(command *cobra.Command, _ []string) { command.Print(root.PersistentFlags().FlagUsages()) },
	})
}
