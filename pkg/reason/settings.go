package reason

// Changing a running cluster's settings, and rebooting its hosts.
const (
	// RolledBack means that a component did not come back with its new settings, and has its old ones again.
	RolledBack = "RolledBack"
	// SettingsDrift means that a host's settings differ from the file's.
	SettingsDrift = "SettingsDrift"
	// NoLogin means that neither the environment nor a host has the login that the file names.
	NoLogin = "NoLogin"
	// NotRebooted means that a host has the same boot ID as before its reboot, or has not come back.
	NotRebooted = "NotRebooted"
	// RebootUnfinished means that a rolling reboot has stopped halfway.
	RebootUnfinished = "RebootUnfinished"
)
