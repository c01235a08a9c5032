// Package reason has the reason codes of all errors and results. Scripts read them in JSON, so none is ever renamed.
package reason

// Any command.
const (
	// Error means that something failed for which there is no code of its own.
	Error = "Error"
	// Usage means that the arguments or flags do not make sense together.
	Usage = "Usage"
	// NotConfirmed means that nobody agreed to the plan.
	NotConfirmed = "NotConfirmed"
	// Interrupted means that the run was stopped, as by Ctrl-C.
	Interrupted = "Interrupted"
	// Timeout means that a step took longer than --timeout.
	Timeout = "Timeout"
	// DependencyFailed means that a step was skipped because one that it needs did not succeed.
	DependencyFailed = "DependencyFailed"
	// NotInPlan means that a step would destroy something that the agreed plan did not show.
	NotInPlan = "NotInPlan"
	// InvalidFile means that a file cannot be parsed, or holds something that is not allowed.
	InvalidFile = "InvalidFile"
	// InvalidSetting means that a flag or a key has a value that cannot be used.
	InvalidSetting = "InvalidSetting"
	// Unreadable means that a file or directory cannot be read.
	Unreadable = "Unreadable"
	// Unwritable means that a file cannot be written.
	Unwritable = "Unwritable"
	// WriteFailed means that the command's own output could not be written whole.
	WriteFailed = "WriteFailed"
	// TooLarge means that the input is past a limit of size or nesting.
	TooLarge = "TooLarge"
	// UnknownFormat means that a stored record is broken, or from a later release.
	UnknownFormat = "UnknownFormat"
	// NoKubeconfig means that there is no usable kubeconfig or context.
	NoKubeconfig = "NoKubeconfig"
	// Unreachable means that a host or an API server does not answer.
	Unreachable = "Unreachable"
	// Unauthorized means that the API server does not accept the credentials.
	Unauthorized = "Unauthorized"
	// Forbidden means that the user lacks a permission.
	Forbidden = "Forbidden"
	// Denied means that an admission check refused the change.
	Denied = "Denied"
	// ServerError means that the API server failed.
	ServerError = "ServerError"
	// Invalid means that an object, or a file on a host, is not valid.
	Invalid = "Invalid"
	// NotFound means that the named thing does not exist.
	NotFound = "NotFound"
	// Ambiguous means that a name or address fits more than one thing.
	Ambiguous = "Ambiguous"
	// NameTaken means that something else has the name.
	NameTaken = "NameTaken"
	// Conflict means that something changed after the plan was made.
	Conflict = "Conflict"
	// Replaced means that an object was deleted and created again.
	Replaced = "Replaced"
	// Terminating means that an object is being deleted.
	Terminating = "Terminating"
	// Managed means that a GitOps tool would change the object back.
	Managed = "Managed"
	// Locked means that another run holds the lock.
	Locked = "Locked"
	// LeaseLost means that another run took over the cluster's Lease.
	LeaseLost = "LeaseLost"
	// NotReady means that a Node or a workload is not ready.
	NotReady = "NotReady"
	// UnsupportedVersion means that the plugin cannot install that version.
	UnsupportedVersion = "UnsupportedVersion"
	// Downgrade means that the wanted version is older than the one that runs.
	Downgrade = "Downgrade"
	// BackupFailed means that the backup that comes before a change could not be saved.
	BackupFailed = "BackupFailed"
	// Missing means that an object that an add-on or the webhook needs is gone.
	Missing = "Missing"
	// BadCertificate means that the webhook's certificate is invalid, or not trusted.
	BadCertificate = "BadCertificate"
)
