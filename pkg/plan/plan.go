// Package plan describes changes as data and runs them.
//
// A job reads the live state and returns a Plan. The Runner alone decides what runs, in which
// order and how many at once, so no job knows whether it is part of a dry run.
package plan

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"
)

// Target is the object, file or host that a step is about.
type Target struct {
	Group     string `json:"group"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (t Target) String() string {
	name := t.Name
	if t.Namespace != "" {
		name = path.Join(t.Namespace, t.Name)
	}
	return strings.TrimSpace(t.Kind + " " + name)
}

// Compare orders targets by group, kind, namespace and name.
func (t Target) Compare(other Target) int {
	return cmp.Or(
		cmp.Compare(t.Group, other.Group),
		cmp.Compare(t.Kind, other.Kind),
		cmp.Compare(t.Namespace, other.Namespace),
		cmp.Compare(t.Name, other.Name),
	)
}

// Action is what a step does to its target. Scripts read these words in the JSON result.
type Action string

// The actions of all commands.
const (
	Read    Action = "read"
	Convert Action = "convert"
	Migrate Action = "migrate"
	Delete  Action = "delete"
	Create  Action = "create"
	Update  Action = "update"
	Install Action = "install"
	Bind    Action = "bind"
	Release Action = "release"
	Replace Action = "replace"
	Prepare Action = "prepare"
	Init    Action = "initialize"
	Join    Action = "join"
	Remove  Action = "remove"
	Reset   Action = "reset"
	Upgrade Action = "upgrade"
	Renew   Action = "renew"
	Stop    Action = "stop"
	Restart Action = "restart"
	Restore Action = "restore"
	Reboot  Action = "reboot"
	// Defragment is for a member of etcd.
	Defragment Action = "defragment"
	// Wait and Verify change nothing, so they need no consent and no lock.
	Wait   Action = "wait"
	Verify Action = "verify"
)

// Step is one line of a plan.
type Step struct {
	Target Target
	Action Action
	Detail string
}

// Task is a step and the means to take it. With neither Do nor Problem, its target is already
// as it should be.
type Task struct {
	Step
	// Along lists what Do changes besides the target. These steps share the task's outcome.
	Along []Step
	// Needs are tasks that come earlier in the plan. If one does not succeed, this one is skipped.
	Needs []*Task
	// Problem is a cause, found while planning, for which the task cannot run.
	Problem error
	// Record stores the Problem where others will see it, such as in a status. It is optional.
	Record func(context.Context) error
	// Check asks the server whether Do would work, and changes nothing. It is optional.
	Check func(context.Context) error
	// Do makes the change. It must be safe to stop at any point and to plan again from there.
	Do func(context.Context) error
	// Later takes the place of Do in a task that stands for a whole plan, which can only be made once
	// the earlier stages have run. That plan may destroy only what Along lists. See AddLater.
	Later func(context.Context) (*Plan, error)
}

// HasWork reports whether the task has something to do, even if a problem keeps it from running.
func (t *Task) HasWork() bool { return t.Do != nil || t.Later != nil }

// NonNil returns the tasks that are not nil. A planner returns nil for a step that is not needed.
func NonNil(tasks ...*Task) []*Task {
	return slices.DeleteFunc(slices.Clone(tasks), func(task *Task) bool { return task == nil })
}

// Runnable reports whether the task will be tried, as far as planning can tell.
func (t *Task) Runnable() bool {
	return t.HasWork() && !t.blocked(map[*Task]bool{})
}

func (t *Task) blocked(seen map[*Task]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	return t.Problem != nil || slices.ContainsFunc(t.Needs, func(need *Task) bool { return need.blocked(seen) })
}

// Stage is a group of tasks that run side by side, or one by one if it is serial.
type Stage struct {
	Name   string
	Serial bool
	Tasks  []*Task
}

// Plan is a list of stages, run in order.
type Plan struct {
	// Found says what was there when the plan was made, a line for each thing.
	Found  []string
	Stages []Stage
	// Warnings are what the user should know before agreeing.
	Warnings []string
	// Lock is optional, and is held while a plan that has work runs. If it fails, no task runs.
	Lock func(context.Context) (locked context.Context, unlock func(), err error)
	// Prepare runs once the user has agreed, before the first task. If it fails, no task runs.
	Prepare func(context.Context) error
}

// Add appends a parallel stage of the tasks that are not nil, unless there are none.
func (p *Plan) Add(name string, tasks ...*Task) {
	p.addStage(Stage{Name: name, Tasks: NonNil(tasks...)})
}

// AddSerial appends a stage whose tasks run one by one, each only if the one before it has succeeded.
func (p *Plan) AddSerial(name string, tasks ...*Task) {
	tasks = NonNil(tasks...)
	for i := 1; i < len(tasks); i++ {
		tasks[i].Needs = append(slices.Clone(tasks[i].Needs), tasks[i-1])
	}
	p.addStage(Stage{Name: name, Serial: true, Tasks: tasks})
}

// AddOneByOne appends a stage whose tasks run one by one, whatever has become of those before them.
func (p *Plan) AddOneByOne(name string, tasks ...*Task) {
	p.addStage(Stage{Name: name, Serial: true, Tasks: NonNil(tasks...)})
}

// AddLater appends a stage that is planned once the earlier ones have run. The task stands for it until then.
func (p *Plan) AddLater(name string, task *Task, later func(context.Context) (*Plan, error)) {
	task.Later = later
	p.Add(name, task)
}

func (p *Plan) addStage(stage Stage) {
	if len(stage.Tasks) > 0 {
		p.Stages = append(p.Stages, stage)
	}
}

// Warn adds a warning, once.
func (p *Plan) Warn(warning string) {
	if !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// Tasks yields every task in order.
func (p *Plan) Tasks() iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		for _, stage := range p.Stages {
			for _, task := range stage.Tasks {
				if !yield(task) {
					return
				}
			}
		}
	}
}

// HasSteps reports whether running the plan would do anything, if only wait.
func (p *Plan) HasSteps() bool {
	return slices.ContainsFunc(slices.Collect(p.Tasks()), (*Task).Runnable)
}

// HasWork reports whether running the plan would change anything.
func (p *Plan) HasWork() bool {
	for task := range p.Tasks() {
		if (task.Runnable() && task.Action != Wait && task.Action != Verify) || task.Record != nil {
			return true
		}
	}
	return false
}
