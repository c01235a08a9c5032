package bind

import (
	"context"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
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

// List returns the bindings. It reads this cluster only, so it compares a remote export's mirror.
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
	crds, err := client.CRDs().Names(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(crds)
	byName := map[string]*kcp.Export{}
	for _, export := range exports {
		byName[export.Name] = export
	}
	summaries := make([]Summary, len(bindings))
	for i, binding := range bindings {
		summaries[i].Binding = binding
		summaries[i].Reason, summaries[i].Message = staleness(binding, byName[rules.LocalExport(binding.Spec.Reference.Export)], crds)
	}
	return summaries, nil
}

// staleness looks past the status, which is only as fresh as the last run.
func staleness(binding *kcp.Binding, export *kcp.Export, sortedCRDs []string) (reason, message string) {
	switch condition, failing := binding.Status.Conditions.Failing(); {
	case failing:
		return condition.Reason, condition.Message
	case slices.Contains(binding.Finalizers, kcp.Finalizer):
		return "", ""
	case binding.Status.Phase != kcp.PhaseBound:
		return "NeverSynced", "no run has bound it yet"
	case export == nil:
		return exportNotFound, "its export is gone"
	}
	var offered, bound []string
	for _, resource := range export.Spec.Resources {
		offered = append(offered, resource.Schema)
	}
	for _, resource := range binding.Status.BoundResources {
		if _, exists := slices.BinarySearch(sortedCRDs, resource.CRD()); !exists {
			return "CRDMissing", "CRD " + resource.CRD() + " is gone"
		}
		bound = append(bound, resource.Schema.Name)
	}
	if !slices.Equal(slices.Sorted(slices.Values(offered)), slices.Sorted(slices.Values(bound))) {
		return "ExportChanged", "its export has changed"
	}
	return "", ""
}
