package bind

import (
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Summary is a binding, and why it needs a sync.
type Summary struct {
	*kcp.Binding
	// Reason and Message are empty for a binding that is up to date.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Target names the binding.
func (s Summary) Target() plan.Target {
	return plan.Target{Group: kcp.Group, Kind: kcp.BindingKind, Name: s.Name}
}

// BindingNames is for completion.
func BindingNames(ctx context.Context, client *kube.Client) ([]string, error) {
	return apisOf(client).bindings.Names(ctx)
}

// ExportNames is for completion.
func ExportNames(ctx context.Context, client *kube.Client) ([]string, error) {
	return apisOf(client).exports.Names(ctx)
}

// List returns the bindings. It reads this cluster only, so it knows of a remote export what the last sync has seen.
func List(ctx context.Context, client *kube.Client, selector string) ([]Summary, error) {
	a := apisOf(client)
	bindings, err := a.allBindings(ctx, selector)
	if len(bindings) == 0 || err != nil {
		return nil, err
	}
	exports, err := a.exports.List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	byName := map[string]*kcp.Export{}
	for _, export := range exports {
		byName[export.Name] = export
	}
	summaries := make([]Summary, len(bindings))
	var settled []*Summary
	for i, binding := range bindings {
		s := &summaries[i]
		s.Binding = binding
		s.Reason, s.Message = staleness(binding, byName[rules.LocalExport(binding.Spec.Reference.Export)])
		if s.Reason == "" && !ofKCP(binding) {
			settled = append(settled, s)
		}
	}
	if err := a.findDrift(ctx, settled); err != nil {
		return nil, err
	}
	return summaries, nil
}

// ofKCP reports whether a real kcp reconciles the binding.
func ofKCP(binding *kcp.Binding) bool { return slices.Contains(binding.Finalizers, kcp.Finalizer) }

// staleness looks past the status, which is only as fresh as the last run.
func staleness(binding *kcp.Binding, export *kcp.Export) (code, message string) {
	claims := binding.Status.Conditions.Get(kcp.PermissionClaimsValid)
	switch condition, failing := binding.Status.Conditions.Failing(); {
	case failing:
		return condition.Reason, condition.Message
	case ofKCP(binding) && claims.Severity == kcp.SeverityError:
		return claims.Reason, claims.Message
	case ofKCP(binding):
		return "", ""
	case binding.Status.Phase != kcp.PhaseBound:
		return reason.NeverSynced, "no run has bound it yet"
	case export == nil:
		return reason.APIExportNotFound, "its export is gone"
	case !schemasIn([]*kcp.Export{export}).Equal(boundSchemas(binding)):
		return reason.ExportChanged, "its export has changed"
	default:
		return "", ""
	}
}
