package plan

import "strings"

// Fault is something that a status has found wrong. Scripts read it as JSON.
type Fault struct {
	Target  Target `json:"target"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Next    string `json:"next"`
}

// Faults is a status's list.
type Faults []Fault

// Add appends an error, or each of several, unless it is nil.
func (f *Faults) Add(target Target, err error) {
	var each Problems
	each.Add(err)
	for _, err := range each {
		result := Step{}.Stopped(err)
		*f = append(*f, Fault{Target: target, Reason: result.Reason, Message: result.Message, Next: strings.TrimSuffix(result.Next, ", then "+RunAgain)})
	}
}
