package plan

import (
	"errors"
	"fmt"
)

var (
	// ErrUnchanged is returned by a task that finds its work already done.
	ErrUnchanged = errors.New("nothing to change")
	// ErrUnverified is returned by a check that cannot be made until earlier tasks have run.
	ErrUnverified = errors.New("cannot be checked yet")
)

// RunAgain is the next action for whatever only stopped halfway.
const RunAgain = "run the same command again"

// Problem is an error that tells the user what to do next.
type Problem struct {
	// Reason is a stable CamelCase word for scripts.
	Reason string
	Cause  error
	Next   string
	// Skip is set when nothing went wrong, but it is not safe to go on yet.
	Skip bool
}

// Failf returns a problem whose task counts as failed.
func Failf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Cause: fmt.Errorf(format, args...)}
}

// Skipf returns a problem whose task counts as skipped.
func Skipf(reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Cause: fmt.Errorf(format, args...), Skip: true}
}

// Thenf sets the next action.
func (p *Problem) Thenf(format string, args ...any) error {
	p.Next = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string { return p.Cause.Error() }
func (p *Problem) Unwrap() error { return p.Cause }
