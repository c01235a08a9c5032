package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// How often the progress is redrawn on a terminal, and the count printed as a new line elsewhere.
const (
	redrawEvery = 200 * time.Millisecond
	printEvery  = 2 * time.Second
)

type stageProgress struct {
	name        string
	done, total int
	lastPrinted time.Time
	running     map[plan.Target]*runningTask
	// drawn counts the lines on the screen.
	drawn int
	// redraw is nil unless stderr is a terminal.
	redraw *time.Timer
}

func (s *stageProgress) String() string { return fmt.Sprintf("%s: %d/%d", s.name, s.done, s.total) }

type runningTask struct {
	step  plan.Step
	since time.Time
	doing string
}

func (t *runningTask) String() string {
	text := fmt.Sprintf("  %s  %s  %s", t.step.Target.Name, t.step.Action, time.Since(t.since).Truncate(time.Second))
	return strings.TrimRight(text+"  "+t.doing, " ")
}

// Begin starts counting the tasks of a stage.
func (r *Reporter) Begin(name string, tasks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stage := &stageProgress{name: name, total: tasks, lastPrinted: time.Now(), running: map[plan.Target]*runningTask{}}
	r.stage = stage
	if !r.animate {
		return
	}
	r.draw()
	stage.redraw = time.AfterFunc(redrawEvery, func() {
		r.aboveProgress(func() {
			if r.stage == stage {
				stage.redraw.Reset(redrawEvery)
			}
		})
	})
}

// Started gives a task its line on a terminal.
func (r *Reporter) Started(step plan.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage != nil {
		r.stage.running[step.Target] = &runningTask{step: step, since: time.Now()}
	}
}

// Doing changes a task's line on a terminal, and prints a new line elsewhere.
func (r *Reporter) Doing(target plan.Target, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == nil || r.stage.running[target] == nil || r.stage.running[target].doing == text {
		return
	}
	r.stage.running[target].doing = text
	if !r.animate && text != "" {
		line(r.streams.ErrOut, "%s: %s", target.Name, text)
	}
}

// Advance counts one finished task.
func (r *Reporter) Advance(target plan.Target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == nil {
		return
	}
	delete(r.stage.running, target)
	r.stage.done++
	if !r.animate && time.Since(r.stage.lastPrinted) >= printEvery && r.stage.done < r.stage.total {
		line(r.streams.ErrOut, "%s", r.stage)
		r.stage.lastPrinted = time.Now()
	}
}

// End leaves the stage's last count on a line of its own.
func (r *Reporter) End() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	line(r.streams.ErrOut, "%s", r.stage)
	r.stage = nil
}

// draw keeps within the window, since a line that wraps, or scrolls away, could not be erased.
func (r *Reporter) draw() {
	if !r.animate || r.stage == nil {
		return
	}
	width, height := r.window()
	lines := []string{r.stage.String()}
	for _, target := range slices.SortedFunc(maps.Keys(r.stage.running), plan.Target.Compare) {
		lines = append(lines, r.stage.running[target].String())
	}
	lines = lines[:min(len(lines), max(height-1, 5))]
	var screen strings.Builder
	for _, text := range lines {
		fmt.Fprintf(&screen, "%.*s\n", max(width, 40)-1, escape(text))
	}
	_, _ = fmt.Fprint(r.streams.ErrOut, screen.String())
	r.stage.drawn = len(lines)
}

func (r *Reporter) erase() {
	if r.stage != nil && r.stage.drawn > 0 {
		_, _ = fmt.Fprint(r.streams.ErrOut, "\r\x1b[K"+strings.Repeat("\x1b[A\x1b[K", r.stage.drawn))
		r.stage.drawn = 0
	}
}
