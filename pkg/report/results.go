package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Format is a value of -o. The zero value is text for people.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

// APIVersion is that of the documents that commands print.
const APIVersion = "kubectl-machines.dev/v1alpha1"

// Document is what -o json and -o yaml print. Released fields keep their names and meaning.
type Document struct {
	metav1.TypeMeta `json:",inline"`
	DryRun          bool          `json:"dryRun"`
	Results         []plan.Result `json:"results"`
}

// NewDocument returns the document for a run's results.
func NewDocument(dryRun plan.DryRun, results []plan.Result) *Document {
	return &Document{
		TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: "Result"},
		DryRun:   dryRun != plan.DryRunNone,
		Results:  results,
	}
}

// DeepCopyObject makes a Document printable by cli-runtime, which only reads it.
func (d *Document) DeepCopyObject() runtime.Object { return new(*d) }

// List is what a listing prints for programs.
type List[T any] struct {
	metav1.TypeMeta `json:",inline"`
	Items           []T `json:"items"`
}

// NewList returns a document of our own kind, or kubectl's for the kind List.
func NewList[T any](kind string, items []T) *List[T] {
	list := &List[T]{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: kind}, Items: append([]T{}, items...)}
	if kind == "List" {
		list.APIVersion = "v1"
	}
	return list
}

// DeepCopyObject makes a List printable.
func (l *List[T]) DeepCopyObject() runtime.Object { return new(*l) }

// Status is what a status prints for programs.
type Status[T any] struct {
	metav1.TypeMeta `json:",inline"`
	Status          T `json:"status"`
}

// NewStatus returns a document of our own kind.
func NewStatus[T any](kind string, status T) *Status[T] {
	return &Status[T]{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: kind}, Status: status}
}

// DeepCopyObject makes a Status printable.
func (s *Status[T]) DeepCopyObject() runtime.Object { return new(*s) }

// Object prints an object on stdout as JSON or YAML.
func (r *Reporter) Object(format Format, object runtime.Object) error {
	if format == JSON {
		return (&printers.JSONPrinter{}).PrintObj(object, r.streams.Out)
	}
	text, err := manifest.YAML(object)
	if err != nil {
		return err
	}
	_, err = r.streams.Out.Write(text)
	return err
}

// Results prints how a run ended.
func (r *Reporter) Results(format Format, dryRun plan.DryRun, results []plan.Result) error {
	var err error
	switch {
	case format != "":
		err = r.Object(format, NewDocument(dryRun, results))
	case dryRun != plan.DryRunNone && r.showsBothStreams():
		r.unverified(results) // The plan has just shown the rest.
	default:
		r.successes(dryRun, results)
	}
	r.Problems(results)
	r.Note(summary(results))
	if dryRun == plan.DryRunNone {
		r.advise(results)
	} else if slices.ContainsFunc(results, func(result plan.Result) bool { return result.Outcome == plan.Planned }) {
		r.Note("This was a dry run, and has changed nothing.")
	}
	return err
}

func (r *Reporter) unverified(results []plan.Result) {
	names := targetsOf(results, func(result plan.Result) bool { return result.Verified != nil && !*result.Verified })
	if len(names) > 0 {
		r.fitted(plain, "Not verified by the server: %s.", plan.Listed(names, ", "))
	}
}

func targetsOf(results []plan.Result, matches func(plan.Result) bool) (names []string) {
	for _, result := range results {
		if matches(result) {
			names = append(names, result.Target.String())
		}
	}
	return slices.Compact(names)
}

// isConsequence reports whether a step did not run, or did not end, only because of another one or of Ctrl-C.
func isConsequence(result plan.Result) bool {
	return result.Reason == reason.DependencyFailed || wasInterrupted(result)
}

func wasInterrupted(result plan.Result) bool { return result.Reason == reason.Interrupted }

// advise sums up the steps that Problems leaves out, and names the command that finishes them.
func (r *Reporter) advise(results []plan.Result) {
	again := cmp.Or(r.Command, "the same command")
	halfway := targetsOf(results, func(result plan.Result) bool { return wasInterrupted(result) && result.Outcome == plan.Failed })
	if len(halfway) > 0 {
		r.fitted(plain, "Stopped halfway: %s.", plan.Listed(halfway, ", "))
	}
	switch {
	case slices.ContainsFunc(results, wasInterrupted):
		r.Note("Interrupted, and nothing is lost. To finish, run: " + again)
	case slices.ContainsFunc(results, isConsequence):
		r.Note("The skipped steps need one that did not succeed. After fixing that, run: " + again)
	}
}

func (r *Reporter) successes(dryRun plan.DryRun, results []plan.Result) {
	suffix := map[plan.DryRun]string{plan.DryRunClient: " (dry run)", plan.DryRunServer: " (server dry run)"}[dryRun]
	verb := func(result plan.Result) string {
		if result.Outcome == plan.Unchanged {
			return string(plan.Unchanged)
		}
		return pastTense(result.Action)
	}
	abridge(filter(results, true),
		func(result plan.Result) [2]string { return [2]string{result.Target.Kind, verb(result)} },
		func(result plan.Result) {
			text := result.Target.String() + " " + verb(result)
			// A real run has just shown the details in its plan.
			if result.Outcome == plan.Planned {
				text = withDetail(text, result.Message)
			}
			if result.Verified != nil && !*result.Verified {
				text += "; not verified"
			}
			line(r.streams.Out, "%s%s", text, suffix)
		},
		func(result plan.Result, count int) {
			line(r.streams.Out, "%s %s; -o yaml lists them all%s", more(count, result.Target.Kind), verb(result), suffix)
		})
}

// Problems prints the results that failed or were skipped for a cause of their own. Only those that share their next
// action are abridged, so that no instruction is cut.
func (r *Reporter) Problems(results []plan.Result) {
	w := r.streams.ErrOut
	problems := filter(results, false)
	if causes := slices.DeleteFunc(slices.Clone(problems), isConsequence); len(causes) > 0 || slices.ContainsFunc(problems, wasInterrupted) {
		problems = causes
	}
	slices.SortStableFunc(problems, func(a, b plan.Result) int { return cmp.Compare(a.Outcome, b.Outcome) })
	abridge(problems,
		func(result plan.Result) [3]string { return [3]string{result.Target.Kind, result.Reason, result.Next} },
		func(result plan.Result) {
			cause := strings.TrimPrefix(result.Message, result.Target.String()+": ")
			r.styled(red, fmt.Sprintf("%s %s: %s", result.Target, result.Outcome, cause))
			line(w, "  next: %s [%s]", r.Amend(result.Next), result.Reason)
		},
		func(result plan.Result, count int) {
			line(w, "%s %s as %s; -o yaml lists them all", more(count, result.Target.Kind), result.Outcome, result.Reason)
		})
}

// Faults prints what a status has found wrong.
func (r *Reporter) Faults(faults plan.Faults) { r.faults("", faults) }

// Cautions prints what a status expects to go wrong later.
func (r *Reporter) Cautions(faults plan.Faults) { r.faults("Warning: ", faults) }

func (r *Reporter) faults(prefix string, faults plan.Faults) {
	if len(faults) > 0 {
		line(r.streams.Out, "")
	}
	abridge(faults,
		func(fault plan.Fault) [2]string { return [2]string{fault.Target.Kind, fault.Reason} },
		func(fault plan.Fault) {
			line(r.streams.Out, "%s%s: %s", prefix, fault.Target, fault.Message)
			line(r.streams.Out, "  next: %s [%s]", r.Amend(fault.Next), fault.Reason)
		},
		func(fault plan.Fault, count int) {
			line(r.streams.Out, "%s as %s; -o yaml lists them all", more(count, fault.Target.Kind), fault.Reason)
		})
}

func filter(results []plan.Result, ok bool) []plan.Result {
	var kept []plan.Result
	for _, result := range results {
		if result.Outcome.OK() == ok {
			kept = append(kept, result)
		}
	}
	return kept
}

func summary(results []plan.Result) string {
	counts := map[plan.Outcome]int{}
	for _, result := range results {
		counts[result.Outcome]++
	}
	if counts[plan.Unchanged] == len(results) {
		return "Nothing to do."
	}
	var parts []string
	for _, outcome := range []plan.Outcome{plan.Planned, plan.Done, plan.Unchanged, plan.Skipped, plan.Failed} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	return strings.Join(parts, ", ") + "."
}
