package report

import (
	"fmt"
	"time"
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
}

func (s *stageProgress) String() string { return fmt.Sprintf("%s: %d/%d", s.name, s.done, s.total) }

// Begin starts counting the tasks of a stage.
func (r *Reporter) Begin(stage string, tasks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stage = &stageProgress{name: stage, total: tasks, lastShown: time.Now()}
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
	if r.animate && r.stage != nil {
		_, _ = fmt.Fprint(r.streams.ErrOut, escape(r.stage.String()))
	}
}

func (r *Reporter) clearCounter() {
	if r.animate && r.stage != nil {
		_, _ = fmt.Fprint(r.streams.ErrOut, "\r\x1b[K")
	}
}
