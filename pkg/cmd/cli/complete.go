package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// Complete offers the names that the cluster has. A cluster that is slow, or cannot be read, offers none.
func (e *Env) Complete(list func(context.Context, *kube.Client) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 5*time.Second)
		defer cancel()
		var names []string
		if cluster, err := e.Connect(ctx); err == nil {
			names, _ = list(ctx, cluster.Client)
		}
		return matching(names, args, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// Offer completes with names that take no cluster to know.
func Offer(list func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(list(), args, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeSettings offers the keys of --set, and leaves the cursor behind the equals sign.
func completeSettings(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	for _, key := range clusterfile.Keys() {
		name, isAddons := strings.CutPrefix(key.Path, "addons.")
		if isAddons && strings.Contains(name, ".") && !strings.Contains(name, "[]") && !strings.Contains(name, ".NAME.") {
			names = append(names, name+"=")
		}
	}
	return matching(names, nil, typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// FirstOnly completes a command's first argument, and no other.
func FirstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, typed)
	}
}

// CompleteContexts has a flag offer the kubeconfig's contexts.
func (e *Env) CompleteContexts(command *cobra.Command, flag string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := e.Kube.ToRawKubeConfigLoader().RawConfig()
		return matching(slices.Sorted(maps.Keys(config.Contexts)), nil, typed), cobra.ShellCompDirectiveNoFileComp
	}))
}

func matching(names, taken []string, typed string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) || slices.Contains(taken, name) })
}
