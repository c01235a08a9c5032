package infra

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Hetzner tells nobody a server's host key. So each server boots with a key from its user data, whose hash is in a label.
// Every pod can read user data, so the server then makes a key of its own, and that one's hash replaces the first.

// bootData returns user data with a new host key and the administrators' keys, and the hash of that host key.
func bootData(authorizedKeys []string) (userData, hash string, err error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", "", err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return "", "", err
	}
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return "", "", err
	}
	// JSON is YAML too.
	config, err := json.MarshalIndent(cloudConfig{
		HostKeys:       map[string]string{"ed25519_private": string(pem.EncodeToMemory(block)), "ed25519_public": keyText(public)},
		AuthorizedKeys: authorizedKeys,
	}, "", "  ")
	return "#cloud-config\n" + string(config) + "\n", hashOf(public), err
}

// cloudConfig is the part of cloud-init's format that we use.
type cloudConfig struct {
	HostKeys       map[string]string `json:"ssh_keys"`
	AuthorizedKeys []string          `json:"ssh_authorized_keys"`
	PasswordLogins bool              `json:"ssh_pwauth"`
}

// labelEncoding fits a SHA-256 into a label, for which hex is one character too long.
func labelEncoding() *base32.Encoding { return base32.StdEncoding.WithPadding(base32.NoPadding) }

func hashOf(key ssh.PublicKey) string {
	sum := sha256.Sum256(key.Marshal())
	return labelEncoding().EncodeToString(sum[:])
}

// HostKeys returns the fingerprints of the host keys that the server's labels allow, one on each line.
func (s Server) HostKeys() string {
	var fingerprints []string
	for _, label := range []string{hostKeyLabel, bootKeyLabel} {
		sum, err := labelEncoding().DecodeString(s.Labels[label])
		if err == nil && len(sum) == sha256.Size {
			fingerprints = append(fingerprints, "SHA256:"+base64.RawStdEncoding.EncodeToString(sum))
		}
	}
	return strings.Join(fingerprints, "\n")
}
