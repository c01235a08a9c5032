package plan

import (
	"errors"
	"fmt"
	"strings"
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
func Failf(code, format string, args ...any) *Problem {
	return &Problem{Reason: code, Cause: fmt.Errorf(format, args...)}
}

// Skipf returns a problem whose task counts as skipped.
func Skipf(code, format string, args ...any) *Problem {
	return &Problem{Reason: code, Cause: fmt.Errorf(format, args...), Skip: true}
}

// Thenf sets the next action.
func (p *Problem) Thenf(format string, args ...any) error {
	p.Next = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string { return p.Cause.Error() }
func (p *Problem) Unwrap() error { return p.Cause }

// Problems are errors that were found together, so that the user can fix them in one go.
type Problems []error

// Add appends an error, unless it is nil.
func (p *Problems) Add(err error) {
	if several, ok := err.(Problems); ok { //nolint:errorlint // A wrapped list would lose its wrapping.
		*p = append(*p, several...)
	} else if err != nil {
		*p = append(*p, err)
	}
}

// Err returns nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

func (p Problems) Error() string {
	messages := make([]string, len(p))
	for i, err := range p {
		messages[i] = err.Error()
	}
	return strings.Join(messages, "; ")
}

func (p Problems) Unwrap() []error { return p }

// ReasonOf returns an error's reason.
func ReasonOf(err error) string { return Step{}.Stopped(err).Reason }

// NextOf returns an error's next action.
func NextOf(err error) string { return Step{}.Stopped(err).Next }
