package clusterfile

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	secretVariable = regexp.MustCompile(`(?i)token$|password|cloud_init$|cluster_config$`)
	secretName     = regexp.MustCompile(`(?i)(secret|passwd|passphrase|login|psk|(api|access|secret|private)[_-]?key)$`)
	// login matches USER:PASSWORD@HOST with or without a scheme, and SCHEME://TOKEN@HOST.
	login = regexp.MustCompile(`://[^/\s]+@|[^\s/:@]:\S+@`)
)

// IsSecretVariable matches the variables in which other installers have put secrets as plain values.
func IsSecretVariable(name string) bool { return secretVariable.MatchString(name) }

// HoldsSecret reports whether a variable or a flag looks like a secret, by its name or its value.
func HoldsSecret(name, value string) bool {
	if _, err := strconv.ParseBool(value); err == nil || value == "" {
		return false
	}
	withoutDigest := strings.ReplaceAll(value, "@sha256:", " ")
	return IsSecretVariable(name) || secretName.MatchString(name) || login.MatchString(withoutDigest)
}
