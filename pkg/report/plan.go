package report

import (
	"fmt"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Plan shows what a run would do, and what it cannot.
func (r *Reporter) Plan(p *plan.Plan) {
	type sort struct {
		kind     string
		action   plan.Action
		runnable bool
	}
	w := r.streams.ErrOut
	if len(p.Found) > 0 {
		line(w, "")
		line(w, "Found")
	}
	for _, found := range p.Found {
		line(w, "  %s", found)
	}
	for _, stage := range p.Stages {
		var tasks []*plan.Task
		for _, task := range stage.Tasks {
			if task.HasWork() || task.Problem != nil {
				tasks = append(tasks, task)
			}
		}
		if len(tasks) == 0 {
			continue
		}
		line(w, "")
		line(w, "%s (%d)", stage.Name, len(tasks))
		abridge(tasks,
			func(task *plan.Task) sort { return sort{task.Target.Kind, task.Action, task.Runnable()} },
			r.plannedTask,
			func(task *plan.Task, count int) {
				line(w, "  %s %s", more(count, task.Target.Kind), intent(task))
			})
	}
	line(w, "")
}

// Planned shows a plan that was made during a run, with its warnings.
func (r *Reporter) Planned(later *plan.Plan) {
	if later.HasWork() {
		r.Plan(later)
	}
	for _, warning := range later.Warnings {
		r.Warn(warning)
	}
}

func (r *Reporter) plannedTask(task *plan.Task) {
	w := r.streams.ErrOut
	switch {
	case task.Problem != nil:
		line(w, "  cannot %s %s: %v", task.Action, task.Target, task.Problem)
		if task.Record != nil {
			line(w, "    record the problem in %s", task.Target)
		}
	case !task.Runnable():
		line(w, "  cannot %s %s: it depends on a step that cannot run", task.Action, task.Target)
	default:
		line(w, "  %s %s", strings.Replace(string(task.Action), string(plan.Wait), "wait for", 1), withDetail(task.Target.String(), task.Detail))
		abridge(task.Along,
			func(step plan.Step) [2]string { return [2]string{step.Target.Kind, string(step.Action)} },
			func(step plan.Step) { line(w, "    %s %s", step.Action, withDetail(step.Target.String(), step.Detail)) },
			func(step plan.Step, count int) { line(w, "    %s to %s", more(count, step.Target.Kind), step.Action) })
	}
}

func intent(task *plan.Task) string {
	if task.Runnable() {
		return fmt.Sprintf("to %s (--dry-run -o yaml lists them all)", task.Action)
	}
	return "that cannot run"
}
