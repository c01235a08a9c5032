package cmd

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
)

// completionScript is what kubectl calls, under the name kubectl_complete-machines.
const completionScript = `#!/bin/sh
exec kubectl machines __complete "$@"
`

func newCompletion(env *cli.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "completion [bash|zsh|fish|powershell]",
		Short: "Print the script for shell completion",
		Long: `Print the script for shell completion.

Without an argument it prints the script through which kubectl's own completion, in any shell,
completes "kubectl machines". Save it on your PATH as kubectl_complete-machines.
With a shell's name it prints the completion for running kubectl-machines directly.`,
		Example: `  kubectl machines completion > ~/.local/bin/kubectl_complete-machines
  chmod +x ~/.local/bin/kubectl_complete-machines`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				command.Print(completionScript)
				return nil
			}
			switch root := command.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(env.Out, true)
			case "zsh":
				return root.GenZshCompletion(env.Out)
			case "fish":
				return root.GenFishCompletion(env.Out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(env.Out)
			}
		},
	}
}
