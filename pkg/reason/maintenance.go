package reason

// Defragmenting etcd, and rotating the encryption key.
const (
	// EtcdFull means that etcd's database has reached its quota, so that etcd has raised the alarm NOSPACE and takes no writes.
	EtcdFull = "EtcdFull"
	// EtcdCorrupt means that etcd has raised the alarm CORRUPT, since a member's data differs from the others'.
	EtcdCorrupt = "EtcdCorrupt"
)
