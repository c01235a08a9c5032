package reason

// Servers that the plugin creates.
const (
	// NeedsDeleteServers means that the change deletes a server, which only --delete-servers permits.
	NeedsDeleteServers = "NeedsDeleteServers"
	// NeedsDeleteData means that a server has volumes that would be lost or stranded, which only --delete-data permits.
	NeedsDeleteData = "NeedsDeleteData"
	// QuotaExceeded means that the Hetzner account has reached one of its limits.
	QuotaExceeded = "QuotaExceeded"
	// Protected means that a resource has Hetzner's delete protection.
	Protected = "Protected"
	// InUse means that a resource is locked, or still used by another.
	InUse = "InUse"
	// ActionFailed means that Hetzner accepted a change, and then failed to make it.
	ActionFailed = "ActionFailed"
	// NetworkFull means that the network has no room for the servers, the load balancer and one replacement.
	NetworkFull = "NetworkFull"
	// NoSSHKey means that you have no SSH key that the servers would accept.
	NoSSHKey = "NoSSHKey"
	// ServersDiffer means that the servers are not those of the file.
	ServersDiffer = "ServersDiffer"
	// Destroying means that a destroy of the cluster has begun.
	Destroying = "Destroying"
)
