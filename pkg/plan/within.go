package plan

import "context"

// running is what a task's context knows of its run.
type running struct {
	runner  Runner
	task    *Task
	attempt *attempt
}

type runningKey struct{}

// Doing tells the user what the task that ctx belongs to is busy with.
func Doing(ctx context.Context, text string) {
	if outer, inTask := ctx.Value(runningKey{}).(running); inTask {
		outer.runner.Progress.Doing(outer.task.Target, text)
	}
}

// RunWithin runs a plan as part of the nested task that ctx belongs to. What that plan changes, skips
// or fails at is reported with the outer results. The error has the reason of the first failure.
func RunWithin(ctx context.Context, p *Plan) error {
	outer := ctx.Value(runningKey{}).(running)
	inner := outer.runner
	inner.Progress = within{outer}
	results, err := inner.Run(ctx, p)
	if err != nil {
		return err
	}
	var failures []Result
	var names []string
	for _, result := range results {
		if result.Outcome != Unchanged {
			outer.attempt.inner = append(outer.attempt.inner, result)
		}
		if !result.Outcome.OK() && result.Reason != dependencyFailed {
			failures, names = append(failures, result), append(names, result.Target.String())
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return Failf(failures[0].Reason, "%s did not succeed", Listed(names, ", ")).Thenf("%s", failures[0].Next)
}

// within shows an inner plan's stage as what the outer task is busy with.
type within struct{ outer running }

func (w within) Begin(stage string, _ int)        { w.Doing(w.outer.task.Target, stage) }
func (w within) Doing(target Target, text string) { w.outer.runner.Progress.Doing(target, text) }
func (within) Advance()                           {}
func (within) End()                               {}
