package reason

// Restoring a cluster.
const (
	// OtherArchive means that the archive is another cluster's.
	OtherArchive = "OtherArchive"
)
