package remote

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// expectedKeys are host keys that replace known_hosts.
type expectedKeys struct {
	// fingerprints has them all, and keys those that are known in full.
	fingerprints []string
	keys         []ssh.PublicKey
}

var fingerprintPattern = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)

// parseExpectedKeys reads a Target's HostKey.
func parseExpectedKeys(text string) (expectedKeys, error) {
	var expected expectedKeys
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if fingerprintPattern.MatchString(line) {
			expected.fingerprints = append(expected.fingerprints, line)
			continue
		}
		if line == "" && strings.TrimSpace(text) != "" {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return expectedKeys{}, fmt.Errorf("%.30q: %w", line, err)
		}
		expected.add(key)
	}
	return expected, nil
}

func (e *expectedKeys) add(key ssh.PublicKey) {
	e.keys = append(e.keys, plainKey(key))
	e.fingerprints = append(e.fingerprints, ssh.FingerprintSHA256(plainKey(key)))
}

func (e *expectedKeys) given() bool { return len(e.fingerprints) > 0 }

// hasFingerprintsOnly reports whether some key is known by nothing but its fingerprint.
func (e *expectedKeys) hasFingerprintsOnly() bool { return len(e.fingerprints) > len(e.keys) }

func (e *expectedKeys) canCheck(algorithm string) bool {
	if algorithm == ssh.KeyAlgoED25519 && e.hasFingerprintsOnly() {
		return true
	}
	return slices.ContainsFunc(e.keys, func(key ssh.PublicKey) bool { return key.Type() == keyTypeOf(algorithm) })
}

func (e *expectedKeys) check(h *hop, key ssh.PublicKey) error {
	fingerprint := ssh.FingerprintSHA256(plainKey(key))
	if slices.Contains(e.fingerprints, fingerprint) {
		return nil
	}
	return unexpectedHostKey(h, ": it is "+fingerprint)
}

func unexpectedHostKey(h *hop, detail string) error {
	return plan.Failf(reason.HostKeyChanged, "the host key of %s is not the expected one%s", h.address(), detail).
		Thenf("check that the address is still this host's; if it is, someone may be intercepting")
}
