package migrate

import (
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/migrate"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func warnOfHalfMigrated(env *cli.Env, deployment migrate.HalfMigrated, command string) {
	verb := "may be"
	if deployment.Certain {
		verb = "is"
	}
	env.Report.Warn(fmt.Sprintf("%s %s half migrated and paused. Do not unpause it: that can replace its machines.", deployment.Target, verb))
	env.Report.Note("  to finish: " + command)
}

// finishingCommand returns the command that finishes with a deployment, ready for a shell. It is an undo if there
// are backups. It keeps the flags that choose the cluster and the changes, and none that may hold a secret.
func finishingCommand(flags *pflag.FlagSet, deployment plan.Target, backups []string) string {
	words := []string{"kubectl", "machines", "migrate", "md/" + deployment.Name}
	if len(backups) > 0 {
		words = slices.Concat([]string{"kubectl", "machines", "migrate", "--undo"}, backups)
	}
	words = append(words, "-n", deployment.Namespace)
	for _, name := range []string{"kubeconfig", "context", "cluster", "only", "server-type", "datacenter", "assume-suspended"} {
		flag := flags.Lookup(name)
		if !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if several, ok := flag.Value.(pflag.SliceValue); ok {
			values = several.GetSlice()
		}
		for _, value := range values {
			words = append(words, "--"+name+"="+value)
		}
	}
	return shellescape.QuoteCommand(words)
}
