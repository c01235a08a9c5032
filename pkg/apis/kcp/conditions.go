package kcp

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of conditions.
const (
	Ready                        = "Ready"
	InitialBindingCompleted      = "InitialBindingCompleted"
	BindingUpToDate              = "BindingUpToDate"
	APIExportValid               = "APIExportValid"
	PermissionClaimsValid        = "PermissionClaimsValid"
	PermissionClaimsApplied      = "PermissionClaimsApplied"
	BindingResourceDeleteSuccess = "BindingResourceDeleteSuccess"
	IdentityValid                = "IdentityValid"
)

// The severities of a false condition.
const (
	SeverityError   = "Error"
	SeverityWarning = "Warning"
	SeverityInfo    = "Info"
)

// Condition is kcp's kind of condition, which has a severity.
type Condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Severity           string                 `json:"severity,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
}

// True returns a condition that holds.
func True() Condition { return Condition{Status: metav1.ConditionTrue} }

// False returns a condition that does not hold.
func False(reason, severity, message string) Condition {
	return Condition{Status: metav1.ConditionFalse, Reason: reason, Severity: severity, Message: message}
}

// Holds reports whether the condition is true.
func (c Condition) Holds() bool { return c.Status == metav1.ConditionTrue }

// Conditions has at most one condition of each type.
type Conditions []Condition

// Get returns the condition of a type, or an empty one.
func (c Conditions) Get(kind string) Condition {
	for _, condition := range c {
		if condition.Type == kind {
			return condition
		}
	}
	return Condition{}
}

// Without returns the conditions of all other types.
func (c Conditions) Without(kind string) Conditions {
	return slices.DeleteFunc(slices.Clone(c), func(other Condition) bool { return other.Type == kind })
}

// With returns the conditions with one type set. Its time moves only when its status does.
func (c Conditions) With(kind string, condition Condition) Conditions {
	condition.Type, condition.LastTransitionTime = kind, metav1.Now().Rfc3339Copy()
	if old := c.Get(kind); old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	return slices.SortedFunc(slices.Values(append(c.Without(kind), condition)), func(a, b Condition) int { return strings.Compare(a.Type, b.Type) })
}

// Failing returns the condition that best says why a binding is not ready and up to date.
func (c Conditions) Failing() (Condition, bool) {
	for _, kind := range []string{BindingResourceDeleteSuccess, APIExportValid, BindingUpToDate, InitialBindingCompleted, Ready} {
		if condition := c.Get(kind); condition.Status == metav1.ConditionFalse {
			return condition, true
		}
	}
	return Condition{}, false
}
