package plan

import (
	"context"
	"time"
)

// running is what a task's context knows of its run.
type running struct {
	progress Progress
	task     *Task
	attempts map[*Task]*attempt
}

type runningKey struct{}

// Doing tells the user what the task that ctx belongs to is busy with.
func Doing(ctx context.Context, text string) {
	if run, inTask := ctx.Value(runningKey{}).(running); inTask {
		run.progress.Doing(run.task.Target, text)
	}
}

// OutcomeOf tells the task that ctx belongs to how a task of an earlier stage has ended.
// It is for a task that can sometimes do without the other, and so cannot list it in Needs.
func OutcomeOf(ctx context.Context, earlier *Task) Outcome {
	return ctx.Value(runningKey{}).(running).attempts[earlier].result.Outcome
}

// CleanupContext returns a short-lived context that outlives ctx, for tidying up after a timeout or Ctrl-C.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
}
