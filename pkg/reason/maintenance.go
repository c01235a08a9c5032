package reason

// Defragmenting etcd, and rotating the encryption key.
const (
	// EtcdFull means that etcd's database has reached its quota, so that etcd has raised the alarm NOSPACE and takes no writes.
	EtcdFull = "EtcdFull"
	// EtcdCorrupt means that etcd has raised the alarm CORRUPT, since a member's data differs from the others'.
	EtcdCorrupt = "EtcdCorrupt"
	// DiskFull means that a host has too little free disk space.
	DiskFull = "DiskFull"
	// NotEncrypted means that the API servers have no encryption key.
	NotEncrypted = "NotEncrypted"
	// UnsupportedEncryption means that the encryption config is of a kind whose key has to be rotated in another way.
	UnsupportedEncryption = "UnsupportedEncryption"
	// KeysDiffer means that the control planes' encryption configs differ, or that an API server has not loaded its own.
	KeysDiffer = "KeysDiffer"
	// RotationUnfinished means that a rotation of the encryption key has stopped halfway.
	RotationUnfinished = "RotationUnfinished"
	// OldKeyInUse means that a value in etcd is still encrypted with the old key.
	OldKeyInUse = "OldKeyInUse"
)
