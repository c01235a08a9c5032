package plan

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// runLater plans the task that stands for a later plan, and runs that plan. Its tasks keep their own timeouts.
// What they change, skip or fail at is reported beside the task's own result, which has the first failure's reason.
func (r Runner) runLater(ctx context.Context, task *Task, own *attempt) error {
	var later *Plan
	err := r.call(ctx, func(ctx context.Context) (err error) {
		later, err = task.Later(ctx)
		return err
	})
	if err != nil {
		return err
	}
	refuseUnannouncedDeletions(later, task)
	if len(task.Along) == 0 {
		r.Progress.Planned(later)
	} else if len(later.Warnings) > 0 {
		r.Progress.Planned(&Plan{Warnings: later.Warnings}) // Its steps have been shown.
	}
	results, err := r.Run(ctx, later)
	if err != nil {
		return err
	}
	own.later = slices.DeleteFunc(results, func(result Result) bool { return result.Outcome == Unchanged })
	return firstFailure(own.later)
}

// refuseUnannouncedDeletions keeps a later plan from destroying what the user has not agreed to.
func refuseUnannouncedDeletions(later *Plan, outer *Task) {
	for task := range later.Tasks() {
		destroys := slices.Contains([]Action{Delete, Remove, Reset, Replace}, task.Action)
		announced := slices.ContainsFunc(outer.Along, func(step Step) bool {
			return step.Target == task.Target && step.Action == task.Action
		})
		if destroys && task.Runnable() && !announced {
			task.Problem = Skipf(reason.NotInPlan, "the plan that you agreed to did not %s it", task.Action).
				Thenf("%s, and its plan will show this step", RunAgain)
		}
	}
}

func firstFailure(results []Result) error {
	var failures []Result
	var names []string
	for _, result := range results {
		if !result.Outcome.OK() && result.Reason != reason.DependencyFailed {
			failures = append(failures, result)
			names = append(names, result.Target.String())
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return Failf(failures[0].Reason, "%s did not succeed", Listed(names, ", ")).Thenf("%s", failures[0].Next)
}

// validate returns an error for a plan that the runner would hang on, which is a fault of its planner.
func (p *Plan) validate() error {
	earlier := map[*Task]bool{}
	for task := range p.Tasks() {
		if slices.ContainsFunc(task.Needs, func(need *Task) bool { return !earlier[need] }) {
			return errors.New("the step for " + task.Target.String() + " needs one that does not come before it; please report this bug")
		}
		earlier[task] = true
	}
	return nil
}
