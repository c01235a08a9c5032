package remote

import "errors"

// Unreachable is the reason of a host that does not answer.
const Unreachable = "Unreachable"

// The other reason codes of this package's errors.
const (
	reasonBadKey         = "BadKey"
	reasonCommandFailed  = "CommandFailed"
	reasonConnectionLost = "ConnectionLost"
	reasonHostKey        = "HostKey"
	reasonHostKeyChanged = "HostKeyChanged"
	reasonHostKeyUnknown = "HostKeyUnknown"
	reasonInvalidHost    = "InvalidHost"
	reasonLocked         = "Locked"
	reasonLoginRefused   = "LoginRefused"
	reasonNoForwarding   = "NoForwarding"
	reasonNoShell        = "NoShell"
	reasonNoSudo         = "NoSudo"
	reasonOutputTooLarge = "OutputTooLarge"
)

// ErrNoForwarding is the cause when sshd refuses a tunnel.
var ErrNoForwarding = errors.New("sshd refuses to forward")
