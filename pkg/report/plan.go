package report

import (
	"fmt"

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
		r.fitted(bold, "Found")
	}
	for _, found := range p.Found {
		r.fitted(plain, "  %s", found)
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
		r.fitted(bold, "%s (%d)", stage.Name, len(tasks))
		abridge(tasks,
			func(task *plan.Task) sort { return sort{task.Target.Kind, task.Action, task.Runnable()} },
			r.plannedTask,
			func(task *plan.Task, count int) {
				r.fitted(plain, "  %s %s", more(count, task.Target.Kind), intent(task))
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
	switch {
	case task.Problem != nil:
		r.fitted(red, "  cannot %s %s: %v", task.Action, task.Target, task.Problem)
		if task.Record != nil {
			r.fitted(plain, "    record the problem in %s", task.Target)
		}
	case !task.Runnable():
		r.fitted(red, "  cannot %s %s: it depends on a step that cannot run", task.Action, task.Target)
	default:
		r.fitted(colourOf(task.Action), "  %s %s", verbOf(task.Action), withDetail(task.Target.String(), task.Detail))
		abridge(task.Along,
			func(step plan.Step) [2]string { return [2]string{step.Target.Kind, string(step.Action)} },
			func(step plan.Step) {
				r.fitted(colourOf(step.Action), "    %s %s", verbOf(step.Action), withDetail(step.Target.String(), step.Detail))
			},
			func(step plan.Step, count int) {
				r.fitted(plain, "    %s to %s", more(count, step.Target.Kind), step.Action)
			})
	}
}

func intent(task *plan.Task) string {
	if task.Runnable() {
		return fmt.Sprintf("to %s (--dry-run -o yaml lists them all)", task.Action)
	}
	return "that cannot run"
}

func verbOf(action plan.Action) string {
	if action == plan.Wait {
		return "wait for"
	}
	return string(action)
}

// colourOf has red for what destroys, yellow for what changes or restarts, and green for what adds.
func colourOf(action plan.Action) style {
	switch action {
	case plan.Delete, plan.Remove, plan.Reset, plan.Replace, plan.Stop, plan.Restore:
		return red
	case plan.Create, plan.Install, plan.Init, plan.Join, plan.Prepare, plan.Bind:
		return green
	case plan.Wait, plan.Verify, plan.Read:
		return plain
	default:
		return yellow
	}
}
