package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// bareDryRun is the value of a --dry-run that has none.
const bareDryRun = "true"

// DefaultConcurrency is how many requests or steps run at once.
const DefaultConcurrency = 16

// DefaultTimeout is how long one step may take.
const DefaultTimeout = 5 * time.Minute

// Change holds the flags of a command that changes something, and takes its plan to the end.
type Change struct {
	env         *Env
	DryRun      plan.DryRun
	Yes         bool
	Timeout     time.Duration
	Concurrency int
	Output      report.Format
	// ConfirmPhrase, if set, has to be typed in place of a yes.
	ConfirmPhrase string
}

// NewChange adds the shared flags to the command.
func NewChange(env *Env, command *cobra.Command) *Change {
	c := &Change{env: env, DryRun: plan.DryRunNone}
	flags := command.Flags()
	flags.Func("dry-run", "Change nothing: --dry-run=client shows the plan, and the `MODE` server has the cluster check it too", c.setDryRun)
	flags.Lookup("dry-run").NoOptDefVal = bareDryRun
	completeFlag(command, "dry-run", string(plan.DryRunClient), string(plan.DryRunServer), string(plan.DryRunNone))
	flags.BoolVarP(&c.Yes, "yes", "y", false, "Go ahead without asking")
	flags.DurationVar(&c.Timeout, "timeout", DefaultTimeout, "How long one step may take")
	flags.IntVar(&c.Concurrency, "concurrency", DefaultConcurrency, "How many steps run at once")
	AddOutputFlag(command, &c.Output)
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if err := c.validate(args); err != nil {
			return UsageError(command, err)
		}
		return nil
	}
	return c
}

func (c *Change) setDryRun(text string) error {
	mode := plan.DryRun(strings.ToLower(text))
	// kubectl still takes true and false.
	if on, err := strconv.ParseBool(text); err == nil {
		mode = map[bool]plan.DryRun{true: bareDryRun, false: plan.DryRunNone}[on]
	}
	switch mode {
	case bareDryRun:
		c.env.Report.Warn("--dry-run without a mode means --dry-run=client")
		c.DryRun = plan.DryRunClient
	case plan.DryRunNone, plan.DryRunClient, plan.DryRunServer:
		c.DryRun = mode
	default:
		return errors.New("choose one of client, server, none")
	}
	return nil
}

func (c *Change) validate(args []string) error {
	switch {
	case c.Timeout <= 0:
		return errors.New("--timeout must be above zero")
	case c.Concurrency < 1:
		return errors.New("--concurrency must be at least 1")
	case c.DryRun == plan.DryRunClient && len(args) > 0 && (args[len(args)-1] == "server" || args[len(args)-1] == "client"):
		c.env.Report.Warn(fmt.Sprintf("%q is taken as a name; a mode is written --dry-run=%[1]s", args[len(args)-1]))
	}
	return nil
}

// Apply shows the plan, asks, runs it and prints the results.
func (c *Change) Apply(ctx context.Context, cluster *Cluster, p *plan.Plan) error {
	return c.apply(ctx, cluster, p, false)
}

// ApplyLocked is Apply under the cluster's Lease, which is taken only for an agreed plan with work.
func (c *Change) ApplyLocked(ctx context.Context, cluster *Cluster, p *plan.Plan) error {
	return c.apply(ctx, cluster, p, true)
}

func (c *Change) apply(ctx context.Context, cluster *Cluster, p *plan.Plan, lock bool) error {
	if ctx.Err() != nil {
		return errors.New("cancelled; nothing was changed")
	}
	out := c.env.Report
	writes := c.DryRun == plan.DryRunNone && p.HasWork()
	if p.HasWork() || c.DryRun != plan.DryRunNone && p.HasSteps() {
		out.Note("Plan for " + cluster.Name + ":")
		out.Plan(p)
	} else {
		out.Note("Looking at " + cluster.Name + ".")
	}
	for _, warning := range p.Warnings {
		out.Warn(warning)
	}
	if writes && !c.Yes {
		if err := c.confirm(ctx, cluster.Name); err != nil {
			return err
		}
	}
	if writes && lock {
		locked, unlock, err := cluster.Lock(ctx, c.Timeout, out.Note)
		if err != nil {
			return err
		}
		defer unlock()
		ctx = locked
	}
	return c.Run(ctx, p)
}

func (c *Change) confirm(ctx context.Context, name string) error {
	if c.ConfirmPhrase != "" {
		return c.env.Report.ConfirmWith(ctx, fmt.Sprintf("This cannot be undone. To apply this plan to %s, type %q:", name, c.ConfirmPhrase), c.ConfirmPhrase)
	}
	return c.env.Report.Confirm(ctx, "Apply this plan to "+name+"?")
}

// Run runs a plan without asking, and prints the results.
func (c *Change) Run(ctx context.Context, p *plan.Plan) error {
	results, err := c.runner().Run(ctx, p)
	if err == nil {
		err = c.env.Report.Results(c.Output, c.DryRun, results)
	}
	if err != nil {
		return err
	}
	return ExitFor(results)
}

// RunQuietly is Run for a command whose output is something else than results. It prints only what goes wrong.
func (c *Change) RunQuietly(ctx context.Context, p *plan.Plan) error {
	for _, warning := range p.Warnings {
		c.env.Report.Warn(warning)
	}
	results, err := c.runner().Run(ctx, p)
	if err != nil {
		return err
	}
	c.env.Report.Problems(results)
	return ExitFor(results)
}

func (c *Change) runner() plan.Runner {
	return plan.Runner{DryRun: c.DryRun, Concurrency: c.Concurrency, Timeout: c.Timeout, Progress: c.env.Report}
}
