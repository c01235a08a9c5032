package bind

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// fault is a problem that a binding's conditions record.
type fault struct {
	err      error
	inExport bool
}

func exportFault(err error) error  { return &fault{err: err, inExport: true} }
func bindingFault(err error) error { return &fault{err: err} }

func (f *fault) Error() string { return f.err.Error() }
func (f *fault) Unwrap() error { return f.err }

func (f *fault) condition() kcp.Condition {
	condition := kcp.False(reason.InternalError, kcp.SeverityError, f.Error())
	if problem, _ := errors.AsType[*plan.Problem](f.err); hasReason(f.err, reason.WaitingForEstablished, reason.APIExportInvalidReference, reason.APIExportNotFound, reason.MissingIdentityHash, reason.NamingConflicts, reason.APIResourceSchemaInvalid) {
		condition.Reason = problem.Reason
	}
	switch condition.Reason {
	case reason.WaitingForEstablished:
		condition.Severity = kcp.SeverityInfo
	case reason.MissingIdentityHash:
		condition.Severity = kcp.SeverityWarning
	}
	return condition
}

func (b *binder) oldStatus() kcp.BindingStatus {
	if b.live == nil {
		return kcp.BindingStatus{}
	}
	return b.live.Status
}

// status returns the binding's status after a run that ended in the fault, or well if that is nil.
func (b *binder) status(status kcp.BindingStatus, failure *fault) kcp.BindingStatus {
	outcome, export := kcp.True(), kcp.True()
	if failure != nil {
		if outcome = failure.condition(); failure.inExport {
			export = outcome
		}
	}
	conditions := status.Conditions.With(kcp.APIExportValid, export).With(kcp.BindingUpToDate, outcome).Without(kcp.BindingResourceDeleteSuccess)
	if !conditions.Get(kcp.InitialBindingCompleted).Holds() {
		conditions = conditions.With(kcp.InitialBindingCompleted, outcome)
	}
	status.Conditions = conditions.With(kcp.Ready, conditions.Get(kcp.InitialBindingCompleted))

	if b.identity != "" {
		status.APIExportClusterName = b.provider.cluster
		status.ExportPermissionClaims = b.offer.export.object.Spec.PermissionClaims
		status.Conditions = b.withClaims(status.Conditions)
	}
	switch {
	case failure == nil:
		status.Phase, status.BoundResources = kcp.PhaseBound, b.boundResources()
	case status.Phase == "":
		status.Phase = kcp.PhaseBinding
	}
	return status
}

// boundResources has what the export offers now, in the versions that may be stored now.
func (b *binder) boundResources() []kcp.BoundResource {
	var bound []kcp.BoundResource
	for _, r := range b.resources {
		bound = append(bound, kcp.BoundResource{
			Group:           r.wanted.Spec.Group,
			Resource:        r.wanted.Spec.Names.Plural,
			Schema:          kcp.BoundSchema{Name: r.schema.object.Name, UID: r.schema.object.UID, IdentityHash: b.identity},
			StorageVersions: slices.Sorted(slices.Values(r.live.Status.StoredVersions)),
		})
	}
	return bound
}

// settled reports whether the stored binding already says what record would write.
func (b *binder) settled(failure *fault) bool {
	return b.live != nil && b.specPatch(b.live).Empty() && rules.Same(b.live.Status, b.status(b.live.Status, failure))
}

// record stores the binding and its status.
func (b *binder) record(ctx context.Context, failure *fault) error {
	live, err := b.writeSpec(ctx, b.bindings)
	if err != nil {
		return err
	}
	b.live = live
	return b.editStatus(ctx, &b.live, func(status kcp.BindingStatus) kcp.BindingStatus { return b.status(status, failure) })
}

// recordBehind returns the function that marks a binding as behind, after a run that was refused.
// It is nil if the run has not shown that, or if the status says so already. The mirror does not follow
// an export that was refused, so this is all that later readers of this cluster have.
func (b *binder) recordBehind(refusal error) func(context.Context) error {
	if b.oldStatus().Phase != kcp.PhaseBound {
		return nil
	}
	cause, _, _ := strings.Cut(refusal.Error(), plan.Quoted) // The rest names objects, which not every reader may see.
	var behind kcp.Condition
	switch {
	case hasReason(refusal, reason.IdentityChanged):
		behind = kcp.False(reason.IdentityChanged, kcp.SeverityError, cause)
	case !slices.ContainsFunc(b.resources, (*resource).changes):
		return nil
	case b.offerIsBound():
		behind = kcp.False(reason.CRDEdited, kcp.SeverityWarning, "a CRD was edited or deleted, and the last sync was refused: "+cause)
	default:
		behind = kcp.False(reason.ExportChanged, kcp.SeverityWarning, "its export has changed, and the last sync was refused: "+cause)
	}
	mark := func(status kcp.BindingStatus) kcp.BindingStatus {
		status.Conditions = status.Conditions.With(kcp.APIExportValid, kcp.True()).With(kcp.BindingUpToDate, behind)
		return status
	}
	if rules.Same(mark(b.live.Status), b.live.Status) {
		return nil
	}
	return func(ctx context.Context) error { return b.editStatus(ctx, &b.live, mark) }
}

// offerIsBound reports whether the export still offers the schemas that were bound last.
func (b *binder) offerIsBound() bool {
	offered := sets.New[string]()
	for _, r := range b.resources {
		name := r.schema.object.Name
		if b.wanted.Spec.Reference.Export.Path != "" {
			name = rules.ContentName(rules.MirroredSchema, r.schema.object)
		}
		offered.Insert(name)
	}
	return offered.Equal(boundSchemas(b.live))
}

func boundSchemas(binding *kcp.Binding) sets.Set[string] {
	names := sets.New[string]()
	for _, resource := range binding.Status.BoundResources {
		names.Insert(resource.Schema.Name)
	}
	return names
}

func (a apis) editStatus(ctx context.Context, binding **kcp.Binding, edit func(kcp.BindingStatus) kcp.BindingStatus) error {
	edited, err := a.bindings.Status().Edit(ctx, *binding, func(live *kcp.Binding) (*kube.Patch, error) {
		status := edit(live.Status)
		if rules.Same(status, live.Status) {
			return nil, nil
		}
		return kube.NewPatch(live).Pin().Set(status, "status"), nil
	})
	if err == nil {
		*binding = edited
	}
	return err
}
