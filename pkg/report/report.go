// Package report is the program's voice: plans, prompts, progress and results.
//
// Results go to stdout and everything else to stderr. All text is escaped on its way out,
// because names and messages come from clusters, files and hosts.
package report

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Reporter writes to the user's streams. It is safe for concurrent use.
type Reporter struct {
	streams genericiooptions.IOStreams
	// animate is set when stderr is a terminal that takes colours, and on which a line may be redrawn. NO_COLOR turns that off.
	animate bool
	// Command is what the user has typed, for the advice to run it again. It may be empty.
	Command string
	// Amend completes the commands in a warning or a next action, so that they can be pasted.
	Amend func(advice string) string

	mu     sync.Mutex
	stage  *stageProgress
	warned map[string]bool
}

// New returns a Reporter for the streams.
func New(streams genericiooptions.IOStreams) *Reporter {
	return &Reporter{
		streams: streams,
		animate: printers.AllowsColorOutput(streams.ErrOut),
		Amend:   func(advice string) string { return advice },
		warned:  map[string]bool{},
	}
}

// Note tells the user what is going on.
func (r *Reporter) Note(text string) { r.aboveProgress(func() { line(r.streams.ErrOut, "%s", text) }) }

func (r *Reporter) aboveProgress(write func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	write()
	r.draw()
}

// Warn prints a warning, unless it was printed before.
func (r *Reporter) Warn(text string) {
	r.mu.Lock()
	seen := r.warned[text]
	r.warned[text] = true
	r.mu.Unlock()
	if !seen {
		r.aboveProgress(func() { r.fitted(yellow, "Warning: %s", r.Amend(text)) })
	}
}

// Error prints an error that ends the command, with its next action.
func (r *Reporter) Error(err error) {
	var all plan.Problems
	all.Add(err)
	for i, err := range all {
		r.Note("error: " + err.Error())
		if next := nextAction(err); next != "" && (i == len(all)-1 || next != nextAction(all[i+1])) {
			r.Note("  next: " + r.Amend(next))
		}
	}
}

func nextAction(err error) string {
	if problem, ok := errors.AsType[*plan.Problem](err); ok {
		return problem.Next
	}
	return ""
}

// line writes one escaped line, and any output that it quotes. A stream that fails has no better place to say so.
func line(w io.Writer, format string, args ...any) {
	parts := strings.Split(fmt.Sprintf(format, args...), plan.Quoted)
	for i, part := range parts {
		parts[i] = escape(part)
	}
	_, _ = fmt.Fprintln(w, strings.Join(parts, plan.Quoted))
}
