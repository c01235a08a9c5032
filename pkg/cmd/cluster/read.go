package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/cluster/ops"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

func newStatus(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "status (-f FILE | [USER@]HOST | --local)",
		Short: "Show each host, etcd, the load balancer and the certificates",
		Long: `Show each host, etcd, the load balancer and the certificates.

It asks over SSH, so it works while the API is down. With a hetzner section it also shows the servers
and their cost. The exit status is 1 if anything is wrong.`,
		Example: "  kubectl machines cluster status -f cluster.yaml",
	}
	var format report.Format
	cli.AddOutputFlag(command, &format)
	s := newSource(env, command, cli.NewSSHFlags(env, command)).orHost()
	return s.with(func(ctx context.Context, session *cluster.Session, spec cluster.Spec, state cluster.State) error {
		status := ops.ReadStatus(ctx, session, spec, state)
		for _, warning := range status.Warnings {
			env.Report.Warn(warning)
		}
		return cli.PrintStatus(env, format, "ClusterStatus", status, status.Problems, hostTable(status), etcdTable(status), outdatedTable(status), backupTable(status.Backups), billTable(status.Hetzner))
	})
}

func hostTable(status ops.Status) [][]string {
	rows := [][]string{{"NAME", "ADDRESS", "ROLES", "STATE", "NODE", "VERSION", "BALANCER", "CERTIFICATES"}}
	for _, h := range status.Hosts {
		var left string
		if !h.CertsExpire.IsZero() {
			left = fmt.Sprintf("%d days", int(time.Until(h.CertsExpire).Hours()/24))
		}
		roles := strings.ReplaceAll(strings.Trim(fmt.Sprint(h.Roles), "[]"), " ", ",")
		rows = append(rows, []string{h.Name, h.Address, roles, string(h.State), h.Node, h.Version, h.Balancer, left})
	}
	return rows
}

func etcdTable(status ops.Status) [][]string {
	rows := [][]string{{"ETCD MEMBER", "ADDRESS", "STATE", "DATABASE"}}
	for _, member := range status.Etcd {
		state := "Healthy"
		if member.Learner {
			state = "Learner"
		} else if !member.Healthy {
			state = "Unhealthy"
		}
		rows = append(rows, []string{member.Name, member.Address, state, member.Database.String()})
	}
	return rows
}

func outdatedTable(status ops.Status) [][]string {
	rows := [][]string{{"OUTDATED NODE", "POOL", "VERSION", "BEHIND IN"}}
	for _, n := range status.Outdated {
		rows = append(rows, []string{n.Name, n.Pool, n.Version, strings.Join(n.BehindIn, ",")})
	}
	return rows
}

// billTable is empty for hosts that are not ours.
func billTable(status *infra.Status) [][]string {
	rows := [][]string{{"IN HETZNER", "TYPE", "LOCATION", "STATUS", "PUBLIC IP", "PRIVATE IP", "A MONTH"}}
	if status == nil {
		return rows
	}
	billed := status.Servers
	if status.LoadBalancer != nil {
		billed = append(slices.Clone(billed), *status.LoadBalancer)
	}
	for _, item := range billed {
		public, _ := item.PublicIP.MarshalText() // It is empty for none.
		private, _ := item.PrivateIP.MarshalText()
		rows = append(rows, []string{item.Name, item.Type, item.Location, item.Status, string(public), string(private), item.MonthlyCost.String()})
	}
	if len(billed) > 0 {
		rows = append(rows, []string{"(total, without VAT)", "", "", "", "", "", status.MonthlyCost.String()})
	}
	return rows
}

func newKubeconfig(env *cli.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig (-f FILE | [USER@]HOST | --local)",
		Short: "Print the administrator's kubeconfig, or merge it into yours",
		Example: `  # As a context with the cluster's name
  kubectl machines cluster kubeconfig -f cluster.yaml --merge

  # As a file of its own
  (umask 077; kubectl machines cluster kubeconfig -f cluster.yaml > prod.kubeconfig)`,
	}
	merge := command.Flags().Bool("merge", false, "Add it to your kubeconfig. The current context stays, if there is one")
	ssh := cli.NewSSHChange(env, command)
	s := newSource(env, command, ssh).orHost()
	return s.with(func(ctx context.Context, _ *cluster.Session, spec cluster.Spec, state cluster.State) error {
		config, err := ops.Kubeconfig(spec, state)
		if err != nil {
			return err
		}
		if !*merge {
			text, err := clientcmd.Write(*config)
			command.Print(string(text))
			return err
		}
		paths := clientcmd.NewDefaultPathOptions()
		paths.LoadingRules.ExplicitPath = *env.Kube.KubeConfig
		p, err := ops.MergeKubeconfig(config, state, paths)
		if err != nil {
			return err
		}
		// The flag is the consent, and nothing of another cluster is replaced.
		if err := ssh.Run(ctx, p); err != nil || ssh.DryRun != plan.DryRunNone {
			return err
		}
		env.Report.Note(fmt.Sprintf("The context is called %q. If another is the current one, run: kubectl config use-context %[1]s", config.CurrentContext))
		return nil
	})
}
