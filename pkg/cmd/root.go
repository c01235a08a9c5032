// Package cmd is the plugin's command line.
package cmd

import (
	"context"
	"errors"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/convert"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/list"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/migrate"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/status"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/webhook"
)

// Run runs the command that the arguments name, and returns the exit status.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	stdout := &watchedOutput{out: streams.Out}
	if !printers.IsTerminal(streams.Out) { // A terminal has to stay recognizable as one.
		streams.Out = stdout
	}
	env := cli.NewEnv(streams)
	env.Report.Command = commandLine(args)
	root := NewRoot(env)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	err = stdout.outcome(err)
	if exit, reported := errors.AsType[cli.Exit](err); reported {
		return int(exit)
	}
	if err != nil {
		env.Report.Error(err)
		return cli.FailureStatus(command, args)
	}
	return 0
}

// commandLine returns the command as a shell takes it, or nothing if one of kubectl's flags has a secret.
func commandLine(args []string) string {
	isSecret := func(arg string) bool {
		return strings.HasPrefix(arg, "--token") || strings.HasPrefix(arg, "--password")
	}
	if slices.ContainsFunc(args, isSecret) {
		return ""
	}
	return "kubectl machines " + shellescape.QuoteCommand(args)
}

// NewRoot returns the tree of commands.
func NewRoot(env *cli.Env) *cobra.Command {
	root := cli.Group("kubectl-machines", "Run Kubernetes on your own machines, and lose nothing",
		status.New(env),
		list.New(env),
		migrate.New(env),
		convert.New(env),
		bind.New(env),
		addons.New(env),
		cluster.New(env),
		cluster.NewBackup(env),
		node.New(env),
		webhook.New(env),
		newExplain(env),
		newVersion(env),
		newCompletion(env),
	)
	root.Long = `Run Kubernetes on your own machines, and lose nothing.

A command that changes something shows its plan first and asks. You can stop it at any
moment: run it again, from any computer, and it finishes.

To start a cluster: kubectl machines cluster example hosts > cluster.yaml`
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl machines"}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	root.SetFlagErrorFunc(cli.FlagError)
	env.Kube.AddFlags(root.PersistentFlags())
	env.CompleteContexts(root, "context")
	addOptionsTopic(root)
	cli.ExplainArguments(root)
	root.Version = buildVersion()
	root.Flags().Bool("version", false, "Print the plugin's version") // Cobra's own would take -v.
	return root
}
