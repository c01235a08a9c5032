package cmd

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// version is set by the linker for a release.
var version string

func newVersion(env *cli.Env) *cobra.Command {
	var format report.Format
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version",
		Example: "  kubectl machines version -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if format == "" {
				command.Printf("kubectl-machines %s (%s, %s)\n", buildVersion(), runtime.Version(), platform)
				return nil
			}
			return env.Report.Object(format, &kube.Object{Object: map[string]any{
				"apiVersion": report.APIVersion, "kind": "Version",
				"version": buildVersion(), "goVersion": runtime.Version(), "platform": platform,
			}})
		},
	}
	cli.AddOutputFlag(command, &format)
	return command
}

// buildVersion falls back on what Go records of the checkout.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}
