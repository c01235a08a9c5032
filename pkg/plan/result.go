package plan

import (
	"errors"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Outcome is how a step ended.
type Outcome string

// The outcomes. Scripts read these words in the JSON result.
const (
	Planned   Outcome = "planned"
	Done      Outcome = "done"
	Unchanged Outcome = "unchanged"
	Failed    Outcome = "failed"
	Skipped   Outcome = "skipped"
)

// OK reports whether work that depends on the step may go on.
func (o Outcome) OK() bool { return o != Failed && o != Skipped }

// Result is what became of one step.
type Result struct {
	Target  Target  `json:"target"`
	Action  Action  `json:"action"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
	Next    string  `json:"next,omitempty"`
	// Verified says, in a server dry run, whether the server could be asked about the step.
	Verified *bool `json:"verified,omitempty"`
}

// Succeeded reports whether nothing failed or was skipped.
func Succeeded(results []Result) bool {
	return !slices.ContainsFunc(results, func(r Result) bool { return !r.Outcome.OK() })
}

// Ended returns the result of a step that had the given outcome.
func (s Step) Ended(outcome Outcome) Result {
	return Result{Target: s.Target, Action: s.Action, Outcome: outcome, Message: s.Detail}
}

// Stopped returns the result of a step that met an error.
func (s Step) Stopped(err error) Result {
	result := s.Ended(Failed)
	result.Reason, result.Message, result.Next = reason.Error, err.Error(), "fix the cause, then "+RunAgain
	if problem, ok := errors.AsType[*Problem](err); ok {
		result.Reason, result.Next = problem.Reason, problem.Next
		if problem.Skip {
			result.Outcome = Skipped
		}
	}
	return result
}

// along returns the result of a step that shares the fate of this one.
func (r Result) along(step Step) Result {
	if !r.Outcome.OK() {
		return step.Stopped(unmet(step.Target, r.Target))
	}
	result := step.Ended(r.Outcome)
	result.Verified = r.Verified
	return result
}

func unmet(self, need Target) error {
	if need == self {
		return Skipf(reason.DependencyFailed, "an earlier step on it did not succeed").Thenf("fix that first, then %s", RunAgain)
	}
	return Unmet(need)
}

// Unmet is the error of a task that is skipped because something that it needs does not work.
func Unmet(need Target) error {
	return Skipf(reason.DependencyFailed, "it depends on %s", need).Thenf("fix that first, then %s", RunAgain)
}
