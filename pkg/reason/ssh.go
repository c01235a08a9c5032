package reason

// SSH.
const (
	// InvalidHost means that a host's name, or its entry in ssh_config, cannot be used.
	InvalidHost = "InvalidHost"
	// HostKey means that a host key could not be checked or recorded.
	HostKey = "HostKey"
	// HostKeyUnknown means that the host's key is not known yet.
	HostKeyUnknown = "HostKeyUnknown"
	// HostKeyChanged means that the host's key is not the known one.
	HostKeyChanged = "HostKeyChanged"
	// BadKey means that a private key cannot be read or unlocked.
	BadKey = "BadKey"
	// LoginRefused means that the host accepted none of the keys or passwords.
	LoginRefused = "LoginRefused"
	// NoShell means that the user gets no shell on the host.
	NoShell = "NoShell"
	// NoSudo means that the user cannot become root.
	NoSudo = "NoSudo"
	// NoForwarding means that sshd refuses tunnels, and the API cannot be reached without one.
	NoForwarding = "NoForwarding"
	// ConnectionLost means that the connection ended in the middle of a step.
	ConnectionLost = "ConnectionLost"
	// CommandFailed means that a script failed on the host.
	CommandFailed = "CommandFailed"
	// OutputTooLarge means that a script printed more than the limit.
	OutputTooLarge = "OutputTooLarge"
)
