// Package bind is the bind commands.
package bind

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// New returns the command group.
func New(env *cli.Env) *cobra.Command {
	return cli.Group("bind", "Publish CRDs as exports, and bind them all or nothing",
		newPublish(env), newExports(env), newUnpublish(env),
		newAPIExport(env), newApply(env), newSync(env), newDiff(env), newList(env), newRemove(env))
}

// run is what the changing commands share.
type run struct {
	env     *cli.Env
	change  *cli.Change
	options bind.Options
}

func newRun(env *cli.Env, command *cobra.Command) *run {
	r := &run{env: env, change: cli.NewChange(env, command), options: bind.Options{Note: env.Report.Note}}
	cli.AddAssumeSuspendedFlag(command, &r.options.AssumeSuspended)
	return r
}

// addBindingFlags adds the flags of the commands that bind.
func addBindingFlags(env *cli.Env, command *cobra.Command, options *bind.Options) *providerFlags {
	flags := command.Flags()
	flags.BoolVar(&options.Adopt, "adopt", false, "Take over CRDs that no binding holds, with their objects")
	flags.BoolVar(&options.AllowStricter, "allow-stricter", false, "Allow a stricter schema that every stored object passes; this cannot lose data")
	flags.BoolVar(&options.AllowBreaking, "allow-breaking", false, "Also allow removed fields and objects that become invalid, after a backup")
	flags.StringVar(&options.Backup, "backup", "", "The `FILE` for that backup, numbered if it exists (default bind-backup-TIME.yaml)")
	flags.BoolVar(&options.AllowConversionURL, "allow-conversion-url", false, "Allow schemas that have the API server send objects to a URL")
	addKCPFlag(command, options)
	provider := newProviderFlags(env, command)
	options.Connect = provider.connect
	return provider
}

func addKCPFlag(command *cobra.Command, options *bind.Options) {
	command.Flags().BoolFunc("kcp", "Say whether the cluster is a real kcp, as --kcp=true or --kcp=false (default: detect)", func(text string) error {
		isKCP, err := strconv.ParseBool(text)
		options.KCP = &isKCP
		return err
	})
}

func (r *run) apply(ctx context.Context, makePlan func(*kube.Client) (*plan.Plan, error)) error {
	cluster, err := r.env.Connect(ctx)
	if err != nil {
		return err
	}
	r.options.Concurrency = r.change.Concurrency
	p, err := makePlan(cluster.Client)
	if absent, ok := errors.AsType[*bind.NoBindingError](err); ok {
		return r.reportAbsent(cluster, absent)
	}
	if err != nil {
		return err
	}
	return r.change.Apply(ctx, cluster, p)
}

// reportAbsent ends a removal that has found no binding. The exit status is 0, as a rerun's has to be,
// but the last words must not sound like success to someone in the wrong context.
func (r *run) reportAbsent(cluster *cli.Cluster, absent *bind.NoBindingError) error {
	out := r.env.Report
	result := plan.Step{Target: absent.Target, Action: plan.Delete, Detail: absent.Error()}.Ended(plan.Unchanged)
	if r.change.Output == "" {
		out.Lines(absent.Target.String() + " unchanged")
	} else if err := out.Object(r.change.Output, report.NewDocument(r.change.DryRun, []plan.Result{result})); err != nil {
		return err
	}
	if r.change.ConfirmPhrase != "" {
		out.Warn("the CRDs of a binding that was removed without --delete-data stay; to delete them, bind it again first")
	}
	others := "It has no bindings."
	if len(absent.Others) > 0 {
		others = "Its bindings are: " + plan.Listed(absent.Others, ", ") + "."
	}
	out.Warn(fmt.Sprintf("%v in %s, so nothing was removed. %s", absent, cluster.Name, others))
	out.Note("  next: unless it was removed before, check the name and --context")
	return nil
}

// objectName takes a name in any letter case, and as kubectl prints it, with its kind in front.
func objectName(text string) (string, error) {
	name := strings.ToLower(text)
	if kind, rest, found := strings.Cut(name, "/"); found && (strings.HasPrefix(kind, "api") || strings.HasPrefix(kind, "customresourcedefinition") || kind == "crd") {
		name = rest
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not a name: use letters, digits, dashes and dots", text)
	}
	return name, nil
}

func objectNames(command *cobra.Command, texts []string) ([]string, error) {
	names := make([]string, len(texts))
	for i, text := range texts {
		var err error
		if names[i], err = objectName(text); err != nil {
			return nil, cli.UsageError(command, err)
		}
	}
	return names, nil
}
