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
)
