package reason

// Machines and migrations.
const (
	// Malformed means that a field has the wrong type.
	Malformed = "Malformed"
	// BothKeys means that a provider spec has both the old and the new key of a setting.
	BothKeys = "BothKeys"
	// DatacenterUnknown means that a datacenter's value does not tell its location.
	DatacenterUnknown = "DatacenterUnknown"
	// DatacenterReference means that a datacenter comes from a Secret or a ConfigMap.
	DatacenterReference = "DatacenterReference"
	// LocationConflict means that a provider spec has a datacenter and a different location.
	LocationConflict = "LocationConflict"
	// ReferenceMissing means that a Secret or ConfigMap that a Machine names is missing.
	ReferenceMissing = "ReferenceMissing"
	// UnknownProvider means that the plugin cannot find that provider's servers.
	UnknownProvider = "UnknownProvider"
	// ControllerRunning means that machine-controller runs, and would act on a legacy Machine.
	ControllerRunning = "ControllerRunning"
	// ForeignFinalizer means that another controller has a finalizer on the Machine.
	ForeignFinalizer = "ForeignFinalizer"
	// ForeignServer means that a server has the Machine's name, but is not its own.
	ForeignServer = "ForeignServer"
	// ServerAmbiguous means that several servers are labelled as the Machine's.
	ServerAmbiguous = "ServerAmbiguous"
	// RetagNeeded means that a Machine is held until its server's label is changed.
	RetagNeeded = "RetagNeeded"
	// SelectedBySet means that a MachineSet would adopt the migrated Machine.
	SelectedBySet = "SelectedBySet"
	// NotEmpty means that a legacy Machine was created during the run.
	NotEmpty = "NotEmpty"
	// RolloutInProgress means that the deployment is rolling out.
	RolloutInProgress = "RolloutInProgress"
	// TemplateEdited means that a template was edited while a migration had it paused.
	TemplateEdited = "TemplateEdited"
	// TemplatesDiffer means that admission would make a deployment's template differ from its set's.
	TemplatesDiffer = "TemplatesDiffer"
	// Held means that a migration holds the Machine.
	Held = "Held"
	// Paused means that a migration has left the deployment half migrated.
	Paused = "Paused"
	// NotABackup means that the file is not a migration's backup.
	NotABackup = "NotABackup"
	// BackupIncomplete means that the backups lack a part of the migration.
	BackupIncomplete = "BackupIncomplete"
	// ChangedSince means that the object has changed in the migrated fields since.
	ChangedSince = "ChangedSince"
	// OldFormRefused means that the cluster no longer accepts the object's old form.
	OldFormRefused = "OldFormRefused"
	// MachineError means that machine-controller reports an error for the Machine.
	MachineError = "MachineError"
	// NoNode means that the Machine has had no Node for too long.
	NoNode = "NoNode"
	// MachinesMissing means that the deployment has fewer Machines than it should.
	MachinesMissing = "MachinesMissing"
	// RolloutFailed means that the deployment's rollout is stuck.
	RolloutFailed = "RolloutFailed"
	// CannotEdit means that convert cannot edit the document in place.
	CannotEdit = "CannotEdit"
	// Templated means that the file is a template, which a person has to convert.
	Templated = "Templated"
	// BaseNotRead means that a patch's object is in a base that convert cannot read.
	BaseNotRead = "BaseNotRead"
	// LegacyPatch means that a patch is for a legacy Machine.
	LegacyPatch = "LegacyPatch"
	// OldFieldPath means that a kustomization names a field that the conversion moves.
	OldFieldPath = "OldFieldPath"
	// BuildMismatch means that kustomize would not build the converted files right.
	BuildMismatch = "BuildMismatch"
	// HeldBack means that converting the file now would break a build.
	HeldBack = "HeldBack"
)
