package cluster

import (
	"fmt"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Findings collects what the checks of one plan find. A problem keeps its host from being changed.
type Findings struct {
	Warnings []string
	problems map[*Host]plan.Problems
}

// NewFindings starts with what observing has found.
func NewFindings(state State) *Findings {
	f := &Findings{Warnings: slices.Clone(state.Warnings), problems: map[*Host]plan.Problems{}}
	for _, h := range state.Hosts {
		f.AddProblem(h, h.Problem())
	}
	if state.Balancer != nil && !slices.Contains(state.Hosts, state.Balancer) {
		f.AddProblem(state.Balancer, state.Balancer.Problem())
	}
	return f
}

// AddProblem notes a host's problem, unless it is nil.
func (f *Findings) AddProblem(h *Host, err error) {
	problems := f.problems[h]
	problems.Add(err)
	f.problems[h] = problems
}

// ProblemsOf returns a host's problems.
func (f *Findings) ProblemsOf(h *Host) plan.Problems { return f.problems[h] }

// Clear reports whether a host has no problem.
func (f *Findings) Clear(h *Host) bool { return len(f.problems[h]) == 0 }

// Warnf adds a warning about the cluster.
func (f *Findings) Warnf(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// WarnOf adds a warning about a host.
func (f *Findings) WarnOf(h *Host, format string, args ...any) {
	f.Warnf("%s: %s", h, fmt.Sprintf(format, args...))
}
