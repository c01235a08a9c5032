package bind

// kcp's reasons, which results share with conditions.
const (
	waiting          = "WaitingForEstablished"
	invalidReference = "APIExportInvalidReference"
	exportNotFound   = "APIExportNotFound"
	missingIdentity  = "MissingIdentityHash"
	namingConflicts  = "NamingConflicts"
	invalidSchema    = "APIResourceSchemaInvalid"
	identityMismatch = "IdentityVerificationFailed"
	invalidClaims    = "InvalidPermissionClaims"
	internalError    = "InternalError"
)

// Reasons that only results have. A condition calls them internalError, as kcp does.
const (
	schemaNotFound = "SchemaNotFound"
	invalidExport  = "APIExportInvalid"
)

// Reasons for which a run is refused, or stops.
const (
	breakingChange           = "BreakingChange"
	impossibleChange         = "ImpossibleChange"
	conversionURL            = "ConversionURL"
	conversionServiceMissing = "ConversionServiceMissing"
	referenceImmutable       = "ReferenceImmutable"
	identityChanged          = "IdentityChanged"
	backupFailed             = "BackupFailed"
	notServed                = "NotServed"
	notFound                 = "NotFound"
	exportIsMirror           = "ExportIsMirror"
	conflict                 = "Conflict"
)

// Reasons for which a binding needs a sync.
const (
	neverSynced   = "NeverSynced"
	exportChanged = "ExportChanged"
	crdMissing    = "CRDMissing"
	crdEdited     = "CRDEdited"
)
