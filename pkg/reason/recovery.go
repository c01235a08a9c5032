package reason

// Restoring a cluster.
const (
	// OtherArchive means that the archive is another cluster's.
	OtherArchive = "OtherArchive"
	// NoSnapshot means that the directory on the host holds no snapshot of etcd, or lacks its keys.
	NoSnapshot = "NoSnapshot"
	// ClusterStillAnswers means that a control plane of the archive's cluster runs outside the file, so that a restore would make a second cluster.
	ClusterStillAnswers = "ClusterStillAnswers"
	// NotIsolated means that a drill would touch a host or the endpoint of the archive's cluster.
	NotIsolated = "NotIsolated"
	// NoRoomForRestore means that a control plane's disk cannot hold the restored data beside the old.
	NoRoomForRestore = "NoRoomForRestore"
	// RestoreUnfinished means that a restore or a recovery has stopped halfway, and has to be run again.
	RestoreUnfinished = "RestoreUnfinished"
	// HasQuorum means that etcd has its quorum, so that there is nothing to recover.
	HasQuorum = "HasQuorum"
	// NeedsLost means that a member of etcd does not answer, and that --lost does not name it.
	NeedsLost = "NeedsLost"
	// NoSurvivor means that no voting member of etcd is left to recover from.
	NoSurvivor = "NoSurvivor"
)
