package addons

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

func newList(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the add-ons, with their versions and state",
		Example: "  kubectl machines addons list",
		Args:    cobra.NoArgs,
	}
	listing := cli.NewListing(env, command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := newFlags(env).connectIfAny(command.Context())
		if err != nil {
			return err
		}
		summaries, err := addons.List(command.Context(), client, true)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, s := range summaries {
			rows = append(rows, []string{s.Name, s.Installed, s.Pinned, s.State})
		}
		return cli.PrintList(listing, "AddonList", summaries, []string{"NAME", "INSTALLED", "PINNED", "STATE"}, rows)
	}
	return command
}

func newDiff(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "diff [NAME...]",
		Short: "Show what an install would change",
		Long: `Show what an install would change.

The exit status is 0 if nothing differs, 1 if something does, and 2 on an error. Secrets are masked.`,
		Example:           "  kubectl machines addons diff -f cluster.yaml",
		ValidArgsFunction: completeNames(),
	}
	f := newFlags(env).addSettings(command)
	f.addAdopt(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		request, err := f.load(args)
		if err != nil {
			return err
		}
		cluster, err := env.Connect(command.Context())
		if err != nil {
			return err
		}
		request.AssumeSuspended = true
		p, differences, err := addons.Install(command.Context(), cluster.Client, request)
		if err != nil {
			return err
		}
		for _, d := range differences {
			target := kube.TargetOf(cmp.Or(d.Live, d.Wanted))
			live, wanted := bundle.Masked(d.Live, d.Wanted)
			before, liveErr := bundle.YAML(live)
			after, wantedErr := bundle.YAML(wanted)
			if err := cmp.Or(liveErr, wantedErr); err != nil {
				return err
			}
			env.Report.Diff(path.Join(target.Kind, target.Namespace, target.Name), before, after)
		}
		return env.EndDiff(p, len(differences) > 0)
	}
	return command
}

func newTemplate(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "template [NAME...]",
		Short: "Print the add-ons' objects",
		Long: `Print the add-ons' objects.

It takes the version and the pod range from the cluster, if there is one. Secrets are masked.`,
		Example:           "  kubectl machines addons template hcloud-csi --kubernetes-version v1.34.3",
		ValidArgsFunction: completeNames(),
	}
	f := newFlags(env).addSettings(command)
	f.addKubernetesVersion(command)
	showSecrets := command.Flags().Bool("show-secrets", false, "Print the token and the cloud-init")
	command.RunE = func(command *cobra.Command, args []string) error {
		request, err := f.load(args)
		if err != nil {
			return err
		}
		client, err := f.connectIfAny(command.Context())
		if err != nil {
			return err
		}
		objects, err := addons.Template(command.Context(), client, request, *showSecrets, env.Report.Warn)
		if err != nil {
			return err
		}
		if len(objects) == 0 {
			return cli.UsageError(command, errors.New("name an add-on, or give -f"))
		}
		for _, object := range objects {
			if !*showSecrets {
				_, object = bundle.Masked(nil, object)
			}
			text, err := bundle.YAML(object)
			if err != nil {
				return err
			}
			command.Printf("---\n%s", text)
		}
		return nil
	}
	return command
}

func newDownload(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "download DIR [NAME...]",
		Short: "Save manifests and a list of images, for an air gap",
		Long: `Save manifests and a list of images, for an air gap.

Give the directory, or a web server that serves it, to --manifests-from. It needs no cluster.`,
		Example: "  kubectl machines addons download manifests --kubernetes-version v1.34.3",
		Args:    cobra.MinimumNArgs(1),
	}
	f := newFlags(env).addSettings(command)
	f.addKubernetesVersion(command)
	change := cli.NewChange(env, command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if slices.Contains(addons.Names(), args[0]) {
			return cli.UsageError(command, fmt.Errorf("the directory comes first; if it is meant to be called %s, write ./%[1]s", args[0]))
		}
		request, err := f.load(args[1:])
		if err != nil {
			return err
		}
		p, err := addons.Download(command.Context(), request, args[0])
		if err != nil {
			return err
		}
		return change.Run(command.Context(), p)
	}
	return command
}
