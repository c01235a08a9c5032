package report

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// How often the count is redrawn on a terminal, and printed as a new line elsewhere.
const (
	redrawEvery = 100 * time.Millisecond
	printEvery  = 2 * time.Second
)

type stageProgress struct {
	name        string
	done, total int
	lastShown   time.Time
	// doing has a line for each task that says what it does, and drawn counts those on the screen.
	doing map[plan.Target]string
	drawn int
}

func (s *stageProgress) String() string { return fmt.Sprintf("%s: %d/%d", s.name, s.done, s.total) }

// Begin starts counting the tasks of a stage.
func (r *Reporter) Begin(stage string, tasks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = &stageProgress{name: stage, total: tasks, lastShown: time.Now(), doing: map[plan.Target]string{}}
	r.drawCounter()
}

// Doing keeps one line for each task on a terminal, and prints a new line elsewhere.
func (r *Reporter) Doing(target plan.Target, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == nil || r.stage.doing[target] == text {
		return
	}
	r.clearCounter()
	if r.stage.doing[target] = text; text == "" {
		delete(r.stage.doing, target)
	} else if !r.animate {
		line(r.streams.ErrOut, "%s: %s", target.Name, text)
	}
	r.drawCounter()
}

// Advance counts one finished task.
func (r *Reporter) Advance() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stage == nil {
		return
	}
	r.stage.done++
	switch since := time.Since(r.stage.lastShown); {
	case r.animate && since >= redrawEvery:
		r.clearCounter()
		r.drawCounter()
	case since >= printEvery && r.stage.done < r.stage.total:
		line(r.streams.ErrOut, "%s", r.stage)
	default:
		return
	}
	r.stage.lastShown = time.Now()
}

// End leaves the stage's last count on a line of its own.
func (r *Reporter) End() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clearCounter()
	line(r.streams.ErrOut, "%s", r.stage)
	r.stage = nil
}

func (r *Reporter) drawCounter() {
	if !r.animate || r.stage == nil {
		return
	}
	// A line that wraps, or scrolls away, could not be erased.
	width, height, _ := term.GetSize(int(r.streams.ErrOut.(*os.File).Fd()))
	targets := slices.SortedFunc(maps.Keys(r.stage.doing), plan.Target.Compare)
	r.stage.drawn = min(len(targets), max(height-2, 4))
	for _, target := range targets[:r.stage.drawn] {
		_, _ = fmt.Fprintf(r.streams.ErrOut, "%.*s\n", max(width, 40)-1, escape("  "+target.Name+": "+r.stage.doing[target]))
	}
	_, _ = fmt.Fprint(r.streams.ErrOut, escape(r.stage.String()))
}

func (r *Reporter) clearCounter() {
	if r.animate && r.stage != nil {
		_, _ = fmt.Fprint(r.streams.ErrOut, "\r\x1b[K"+strings.Repeat("\x1b[A\x1b[K", r.stage.drawn))
	}
}
