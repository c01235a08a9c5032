package reason

// Making and reading backups.
const (
	// WrongIdentity means that the identity is none of those that the archive is encrypted to.
	WrongIdentity = "WrongIdentity"
	// BadIdentity means that the identity file holds no private key that can be used.
	BadIdentity = "BadIdentity"
	// DamagedArchive means that the file is no archive, is truncated, or has been altered.
	DamagedArchive = "DamagedArchive"
	// NoS3Keys means that the variables with a bucket's keys are not set.
	NoS3Keys = "NoS3Keys"
	// StoreFailed means that the bucket or directory of the archives refused a request, or did not answer.
	StoreFailed = "StoreFailed"
	// NoRoomForBackup means that a disk has too little free space for a backup.
	NoRoomForBackup = "NoRoomForBackup"
	// EtcdNotStacked means that etcd runs outside the control planes, where the plugin cannot back it up or defragment it.
	EtcdNotStacked = "EtcdNotStacked"
	// NotScheduled means that a control plane's backup timer is missing, stopped, or not as in the file.
	NotScheduled = "NotScheduled"
	// ScheduleFailing means that the last scheduled backup on a control plane failed.
	ScheduleFailing = "ScheduleFailing"
	// BackupOverdue means that a scheduled backup was due over an hour ago, and has not been made.
	BackupOverdue = "BackupOverdue"
)
