package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// DryRun says how far a run goes.
type DryRun string

// The values of --dry-run.
const (
	DryRunNone   DryRun = "none"
	DryRunClient DryRun = "client"
	DryRunServer DryRun = "server"
)

// Progress follows a run. Started, Doing and Advance are called from many goroutines.
type Progress interface {
	// Planned shows a plan that was made during the run.
	Planned(later *Plan)
	Begin(stage string, tasks int)
	Started(step Step)
	// Doing says what a task is busy with.
	Doing(target Target, text string)
	// Advance counts a task that has ended, whether or not it has started.
	Advance(target Target)
	End()
}

// Runner runs plans.
type Runner struct {
	DryRun DryRun
	// Concurrency is the most tasks that run at once.
	Concurrency int
	// Timeout bounds each task.
	Timeout  time.Duration
	Progress Progress
}

// attempt is a task's result, which may be read once finished is closed.
type attempt struct {
	finished chan struct{}
	result   Result
	// unmet is the need that did not succeed. A task with nothing to do passes it on.
	unmet *Target
	// later has the results of the plan that the task stands for.
	later []Result
}

func (a *attempt) awaitNeeds(task *Task, attempts map[*Task]*attempt) *Target {
	for _, need := range task.Needs {
		<-attempts[need].finished
		if a.unmet = attempts[need].unmet; !attempts[need].result.Outcome.OK() {
			a.unmet = &need.Target
		}
		if a.unmet != nil {
			break
		}
	}
	return a.unmet
}

// Run takes every task to an outcome and returns the results sorted by target. A failure stops
// only the tasks that need it. Once ctx ends, the tasks not yet started are skipped.
// The error is that of the plan's lock or preparation.
func (r Runner) Run(ctx context.Context, p *Plan) ([]Result, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	writes := r.DryRun == DryRunNone && p.HasWork()
	if writes && p.Lock != nil {
		locked, unlock, err := p.Lock(ctx)
		if err != nil {
			return nil, err
		}
		defer unlock()
		ctx = locked
	}
	if writes && p.Prepare != nil {
		if err := p.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	attempts := map[*Task]*attempt{}
	for task := range p.Tasks() {
		attempts[task] = &attempt{finished: make(chan struct{})}
	}
	for _, stage := range p.Stages {
		r.runStage(ctx, stage, attempts)
	}

	results := make([]Result, 0, len(attempts))
	for task := range p.Tasks() {
		result := attempts[task].result
		results = append(results, result)
		if later := attempts[task].later; len(later) > 0 {
			results = append(results, later...)
			continue
		}
		for _, step := range task.Along {
			results = append(results, result.along(step))
		}
	}
	slices.SortStableFunc(results, func(a, b Result) int { return a.Target.Compare(b.Target) })
	return results, nil
}

func (r Runner) runStage(ctx context.Context, stage Stage, attempts map[*Task]*attempt) {
	if r.DryRun != DryRunClient && ctx.Err() == nil && startsAny(stage, attempts) {
		r.Progress.Begin(stage.Name, len(stage.Tasks))
		defer r.Progress.End()
	}
	var group errgroup.Group
	group.SetLimit(r.Concurrency)
	if stage.Serial {
		group.SetLimit(1)
	}
	for _, task := range stage.Tasks {
		group.Go(func() error {
			inTask := context.WithValue(ctx, runningKey{}, running{r.Progress, task, attempts})
			attempts[task].result = r.runTask(inTask, task, attempts)
			if ctx.Err() == nil {
				r.Progress.Advance(task.Target)
			}
			close(attempts[task].finished)
			return nil
		})
	}
	_ = group.Wait() // Failures are results.
}

// startsAny reports whether a stage has any progress to show, after the failures of earlier ones. A later plan shows that of its own stages.
func startsAny(stage Stage, attempts map[*Task]*attempt) bool {
	stopped := map[*Task]bool{}
	stops := func(need *Task) bool {
		if isStopped, inStage := stopped[need]; inStage {
			return isStopped
		}
		return !attempts[need].result.Outcome.OK() || attempts[need].unmet != nil
	}
	for _, task := range stage.Tasks {
		stopped[task] = task.Problem != nil || slices.ContainsFunc(task.Needs, stops)
		if task.Do != nil && !stopped[task] {
			return true
		}
	}
	return false
}

func (r Runner) runTask(ctx context.Context, task *Task, attempts map[*Task]*attempt) Result {
	if task.Problem != nil {
		result := task.Stopped(task.Problem)
		if task.Record != nil && r.DryRun == DryRunNone {
			if err := r.call(ctx, task.Record); err != nil {
				result.Message += " (not recorded in the cluster: " + err.Error() + ")"
			}
		}
		return result
	}
	unmetNeed := attempts[task].awaitNeeds(task, attempts)
	if !task.HasWork() {
		return task.Ended(Unchanged)
	}
	if unmetNeed != nil && ctx.Err() == nil {
		return task.Stopped(unmet(task.Target, *unmetNeed))
	}

	var err error
	result := task.Ended(Planned)
	switch r.DryRun {
	case DryRunClient:
	case DryRunServer:
		err = ErrUnverified
		if task.Check != nil {
			err = r.call(ctx, task.Check)
		}
		result.Verified = new(!errors.Is(err, ErrUnverified))
	case DryRunNone:
		result.Outcome = Done
		if task.Later != nil {
			err = r.runLater(ctx, task, attempts[task])
		} else {
			r.Progress.Started(task.Step)
			err = r.call(ctx, task.Do)
		}
	}

	switch {
	case err == nil, errors.Is(err, ErrUnverified):
		return result
	case errors.Is(err, ErrUnchanged):
		return task.Ended(Unchanged)
	default:
		return task.Stopped(err)
	}
}

// call runs fn within the timeout, and words the two ways in which its context can end.
func (r Runner) call(ctx context.Context, fn func(context.Context) error) error {
	if ctx.Err() != nil {
		return Skipf(reason.Interrupted, "not started: %w", context.Cause(ctx)).Thenf(RunAgain)
	}
	bounded, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err := fn(bounded)
	_, explained := errors.AsType[*Problem](err)
	switch {
	case err == nil || errors.Is(err, ErrUnchanged):
		return err
	case ctx.Err() != nil:
		return Failf(reason.Interrupted, "stopped halfway: %w", context.Cause(ctx)).Thenf(RunAgain)
	case bounded.Err() != nil && !explained:
		return Failf(reason.Timeout, "not done after %s: %w", r.Timeout, err).Thenf("%s, with a longer --timeout if need be", RunAgain)
	default:
		return err
	}
}

// InParallel calls work for each number below n, and stops at the first error.
func InParallel(ctx context.Context, n, concurrency int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}
