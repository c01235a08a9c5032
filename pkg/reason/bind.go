package reason

// Bound APIs.
const (
	// NoProvider means that the provider's cluster is not named, or not in the kubeconfig.
	NoProvider = "NoProvider"
	// ProviderChanged means that the context is not the cluster that the export was bound from.
	ProviderChanged = "ProviderChanged"
	// IdentityChanged means that the export has another identity than the bound one.
	IdentityChanged = "IdentityChanged"
	// ReferenceImmutable means that the binding exists, and binds another export.
	ReferenceImmutable = "ReferenceImmutable"
	// SchemaImmutable means that a schema of that name exists with other content.
	SchemaImmutable = "SchemaImmutable"
	// BreakingChange means that the new schema would harm stored objects.
	BreakingChange = "BreakingChange"
	// ImpossibleChange means that Kubernetes does not allow the change of the CRD.
	ImpossibleChange = "ImpossibleChange"
	// ConversionURL means that a CRD has its objects converted at a URL.
	ConversionURL = "ConversionURL"
	// NotServed means that a CRD serves no version.
	NotServed = "NotServed"
	// OldAPI means that kcp serves only an old version of its API.
	OldAPI = "OldAPI"
	// RealKCP means that the command is not for a real kcp.
	RealKCP = "RealKCP"
	// UnsureOfKCP means that the plugin cannot tell whether the cluster is a real kcp.
	UnsureOfKCP = "UnsureOfKCP"
	// UnknownKind means that a file holds something other than a schema, an export or a binding.
	UnknownKind = "UnknownKind"
	// ConversionServiceMissing means that the Service that converts a CRD's objects is not in this cluster.
	ConversionServiceMissing = "ConversionServiceMissing"
	// ExportIsMirror means that the export is a binding's copy of one in another cluster.
	ExportIsMirror = "ExportIsMirror"
	// SchemaNotFound means that the export lists a schema that does not exist.
	SchemaNotFound = "SchemaNotFound"
	// APIExportInvalid means that the export cannot be bound as it is written.
	APIExportInvalid = "APIExportInvalid"
	// NeverSynced means that no run has bound the binding yet.
	NeverSynced = "NeverSynced"
	// ExportChanged means that the export has changed since the last sync.
	ExportChanged = "ExportChanged"
	// CRDMissing means that a bound CRD is gone, or is being deleted.
	CRDMissing = "CRDMissing"
	// CRDEdited means that a bound CRD differs from its schema.
	CRDEdited = "CRDEdited"
)

// kcp's own reasons, which results share with the conditions of exports and bindings.
const (
	// WaitingForEstablished means that a CRD is not served yet.
	WaitingForEstablished = "WaitingForEstablished"
	// APIExportInvalidReference means that the binding names no export.
	APIExportInvalidReference = "APIExportInvalidReference"
	// APIExportNotFound means that the binding's export does not exist.
	APIExportNotFound = "APIExportNotFound"
	// MissingIdentityHash means that the export has no identity yet.
	MissingIdentityHash = "MissingIdentityHash"
	// NamingConflicts means that two APIs want the same name.
	NamingConflicts = "NamingConflicts"
	// APIResourceSchemaInvalid means that no valid CRD can be made from a schema.
	APIResourceSchemaInvalid = "APIResourceSchemaInvalid"
	// IdentityVerificationFailed means that the export's identity Secret is gone, or does not match.
	IdentityVerificationFailed = "IdentityVerificationFailed"
	// InvalidPermissionClaims means that the binding answers a claim that the export does not make.
	InvalidPermissionClaims = "InvalidPermissionClaims"
	// InternalError means that kcp has no reason of its own for the failure.
	InternalError = "InternalError"
)
