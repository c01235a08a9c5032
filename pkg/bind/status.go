package bind

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// kcp's reasons, which results share with conditions.
const (
	waiting          = "WaitingForEstablished"
	invalidReference = "APIExportInvalidReference"
	exportNotFound   = "APIExportNotFound"
	missingIdentity  = "MissingIdentityHash"
	namingConflicts  = "NamingConflicts"
	invalidSchema    = "APIResourceSchemaInvalid"
	identityMismatch = "IdentityVerificationFailed"
	internalError    = "InternalError"
)

// Reasons that only results have. A condition calls them internalError, as kcp does.
const (
	schemaNotFound = "SchemaNotFound"
	invalidExport  = "APIExportInvalid"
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
	condition := kcp.False(internalError, kcp.SeverityError, f.Error())
	if problem, _ := errors.AsType[*plan.Problem](f.err); hasReason(f.err, waiting, invalidReference, exportNotFound, missingIdentity, namingConflicts, invalidSchema) {
		condition.Reason = problem.Reason
	}
	switch condition.Reason {
	case waiting:
		condition.Severity = kcp.SeverityInfo
	case missingIdentity:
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
