package plan_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

type silent struct{}

func (silent) Planned(*plan.Plan)        {}
func (silent) Begin(string, int)         {}
func (silent) Doing(plan.Target, string) {}
func (silent) Started(plan.Step)         {}
func (silent) Advance(plan.Target)       {}
func (silent) End()                      {}

func runner(dryRun plan.DryRun, concurrency int) plan.Runner {
	return plan.Runner{DryRun: dryRun, Concurrency: concurrency, Timeout: time.Minute, Progress: silent{}}
}

func task(name string, do func(context.Context) error) *plan.Task {
	return &plan.Task{Step: plan.Step{Target: plan.Target{Name: name}}, Do: do}
}

func outcomes(ctx context.Context, t *testing.T, r plan.Runner, stage plan.Stage) []string {
	t.Helper()
	results, err := r.Run(ctx, &plan.Plan{Stages: []plan.Stage{stage}})
	testenv.Must(t, err)
	var texts []string
	for _, result := range results {
		text := string(result.Outcome) + result.Reason
		if result.Verified != nil {
			text += fmt.Sprint(" ", *result.Verified)
		}
		texts = append(texts, text)
	}
	return texts
}

func TestATaskRunsJustWhenItsNeedsSucceeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p plan.Plan
		var tasks []*plan.Task
		want := map[*plan.Task]plan.Outcome{}
		var ran, shouldRun atomic.Int64
		for range rapid.IntRange(1, 4).Draw(t, "stages") {
			first := len(tasks)
			for range rapid.IntRange(0, 8).Draw(t, "tasks") {
				outcome := rapid.SampledFrom([]plan.Outcome{plan.Done, plan.Done, plan.Unchanged, plan.Failed}).Draw(t, "outcome")
				next := task(fmt.Sprintf("%02d", len(tasks)), func(context.Context) error {
					ran.Add(1)
					return map[plan.Outcome]error{plan.Unchanged: plan.ErrUnchanged, plan.Failed: errors.New("no")}[outcome]
				})
				if len(tasks) > 0 {
					next.Needs = rapid.SliceOfN(rapid.SampledFrom(tasks), 0, 2).Draw(t, "needs")
				}
				want[next] = plan.Skipped
				if !slices.ContainsFunc(next.Needs, func(need *plan.Task) bool { return !want[need].OK() }) {
					want[next] = outcome
					shouldRun.Add(1)
				}
				tasks = append(tasks, next)
			}
			p.Add("stage", tasks[first:]...)
		}
		results, _ := runner(plan.DryRunNone, rapid.IntRange(1, 4).Draw(t, "concurrency")).Run(t.Context(), &p)
		for i, task := range tasks {
			if results[i].Outcome != want[task] || ran.Load() != shouldRun.Load() {
				t.Fatalf("task %d is %s, want %s; %d ran, want %d", i, results[i].Outcome, want[task], ran.Load(), shouldRun.Load())
			}
		}
	})
}

func TestConcurrencyIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for serial, want := range map[bool]time.Duration{false: 2 * time.Second, true: 6 * time.Second} {
			stage := plan.Stage{Serial: serial}
			for range 6 {
				stage.Tasks = append(stage.Tasks, task("a", func(context.Context) error { time.Sleep(time.Second); return nil }))
			}
			start := time.Now()
			outcomes(t.Context(), t, runner(plan.DryRunNone, 3), stage)
			testenv.Equal(t, "time on the fake clock", time.Since(start), want)
		}
	})
}

func TestTimeoutAndInterruption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		got := outcomes(ctx, t, runner(plan.DryRunNone, 1), plan.Stage{Tasks: []*plan.Task{task("a", hang), task("b", hang), task("c", hang)}})
		testenv.Equal(t, "outcomes", got, []string{"failedTimeout", "failedInterrupted", "skippedInterrupted"})
	})
}

func TestADryRunOnlyChecks(t *testing.T) {
	never := func(context.Context) error { panic("a dry run made a change") }
	tasks := []*plan.Task{task("a", never), task("b", never), task("c", never), task("d", nil)}
	tasks[1].Check = func(context.Context) error { return nil }
	tasks[2].Check = func(context.Context) error { return errors.New("no") }
	stage := plan.Stage{Tasks: tasks}
	testenv.Equal(t, "client", outcomes(t.Context(), t, runner(plan.DryRunClient, 1), stage), []string{"planned", "planned", "planned", "unchanged"})
	testenv.Equal(t, "server", outcomes(t.Context(), t, runner(plan.DryRunServer, 1), stage), []string{"planned false", "planned true", "failedError", "unchanged"})
}

func TestALaterPlanKeepsItsResultsAndItsTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context) error {
			time.Sleep(50 * time.Second)
			return ctx.Err()
		}
		broken := task("c", func(context.Context) error { return plan.Failf("Broken", "no") })
		inner := &plan.Plan{}
		inner.AddSerial("", task("b1", slow), task("b2", slow), broken, task("d", slow), task("unchanged", nil))
		outer := task("a", nil)
		outer.Later = func(context.Context) (*plan.Plan, error) { return inner, nil }
		outer.Along = []plan.Step{broken.Step}
		got := outcomes(t.Context(), t, runner(plan.DryRunNone, 1), plan.Stage{Tasks: []*plan.Task{outer}})
		testenv.Equal(t, "the outcomes", got, []string{"failedBroken", "done", "done", "failedBroken", "skippedDependencyFailed"})
	})
}

func TestALaterPlanIsMadeOnlyAfterWhatItNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		dryRun plan.DryRun
		first  error
		want   string
	}{
		"a run":     {plan.DryRunNone, nil, "[first planned locked second unlocked]"},
		"a failure": {plan.DryRunNone, errors.New("no"), "[first]"},
		"a dry run": {plan.DryRunServer, nil, "[]"},
	} {
		var events []string
		note := func(event string) { events = append(events, event) }
		first := task("first", func(context.Context) error { note("first"); return c.first })
		p, outer := &plan.Plan{}, task("later", nil)
		outer.Needs = []*plan.Task{first}
		p.Add("", first)
		p.AddLater("", outer, func(context.Context) (*plan.Plan, error) {
			note("planned")
			later := &plan.Plan{Lock: func(ctx context.Context) (context.Context, func(), error) {
				note("locked")
				return ctx, func() { note("unlocked") }, nil
			}}
			later.Add("", task("second", func(context.Context) error { note("second"); return nil }))
			return later, nil
		})
		_, err := runner(c.dryRun, 1).Run(t.Context(), p)
		testenv.Must(t, err)
		testenv.Equal(t, name, fmt.Sprint(events), c.want)
	}
}

func TestALaterPlanDeletesOnlyWhatWasAnnounced(t *testing.T) {
	nothing := func(context.Context) error { return nil }
	announced, surprise := task("b", nothing), task("c", nothing)
	announced.Action, surprise.Action = plan.Delete, plan.Delete
	later, outer := &plan.Plan{}, task("a", nil)
	later.Add("", announced, surprise)
	outer.Later = func(context.Context) (*plan.Plan, error) { return later, nil }
	outer.Along = []plan.Step{announced.Step}
	got := outcomes(t.Context(), t, runner(plan.DryRunNone, 1), plan.Stage{Tasks: []*plan.Task{outer}})
	testenv.Equal(t, "the outcomes", got, []string{"failedNotInPlan", "done", "skippedNotInPlan"})
}

func TestANeedThatComesLaterIsRefused(t *testing.T) {
	first, second := task("first", nil), task("second", nil)
	first.Needs = []*plan.Task{second}
	p := &plan.Plan{}
	p.Add("", first)
	p.Add("", second)
	_, err := runner(plan.DryRunNone, 1).Run(t.Context(), p)
	testenv.Contains(t, fmt.Sprint(err), "first needs one that does not come before it")
}
