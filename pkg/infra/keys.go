package infra

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Keys say who may log in to the servers. Each is a type and its key, as in authorized_keys.
type Keys struct {
	// Cluster is the key that Hetzner gives to new servers. It is the user's own at the first apply, and stays.
	Cluster string
	// Further are those of hetzner.sshKeys.
	Further []string
	// Own are those that the user's ssh offers.
	Own []string
}

// ReadKeys reads the files of hetzner.sshKeys, and finds the cluster's key.
func (s *State) ReadKeys(file *clusterfile.Cluster, own []ssh.PublicKey) (keys Keys, err error) {
	for _, key := range own {
		keys.Own = append(keys.Own, keyText(key))
	}
	if recorded := s.SSHKey(); recorded != nil {
		keys.Cluster = keyIn(recorded.PublicKey)
	} else if len(keys.Own) > 0 {
		keys.Cluster = keys.Own[0]
	} else {
		return Keys{}, plan.Failf(reason.NoSSHKey, "found no SSH key to log in to the servers with").
			Thenf("make one with `ssh-keygen -t ed25519`, or name yours with ssh.identityFile")
	}
	var problems plan.Problems
	for _, path := range file.Paths(file.Hetzner.SSHKeys) {
		inFile, err := readPublicKeys(path)
		problems.Add(err)
		keys.Further = append(keys.Further, inFile...)
	}
	return keys, problems.Err()
}

// All returns each key that is authorized on the servers once, sorted.
func (k Keys) All() []string {
	return slices.Compact(slices.Sorted(slices.Values(append([]string{k.Cluster}, k.Further...))))
}

// CheckAdmitsUser returns an error unless the user could log in with one of the keys.
func (k Keys) CheckAdmitsUser() error {
	if slices.ContainsFunc(k.All(), func(key string) bool { return slices.Contains(k.Own, key) }) {
		return nil
	}
	return plan.Failf(reason.NoSSHKey, "none of your SSH keys is the cluster's or in hetzner.sshKeys, so you could not log in to the server afterwards").
		Thenf("add your public key to hetzner.sshKeys")
}

// readPublicKeys never quotes the file, which may be a private key by mistake.
func readPublicKeys(path string) (keys []string, err error) {
	const next = "name a file such as id_ed25519.pub in hetzner.sshKeys, with one plain public key on each line"
	text, err := manifest.ReadText(path)
	if err != nil {
		return nil, err
	}
	for i, line := range manifest.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || len(options) > 0 {
			return nil, plan.Failf(reason.BadKey, "%s:%d is not a public key without options", path, i+1).Thenf(next)
		}
		keys = append(keys, keyText(key))
	}
	if len(keys) == 0 {
		return nil, plan.Failf(reason.BadKey, "%s holds no public key", path).Thenf(next)
	}
	return keys, nil
}

func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// keyIn returns the key of a line without its comment, or "".
func keyIn(line string) string {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return ""
	}
	return keyText(key)
}

// uploaded returns the project's entry for a key, under whatever name, or nil. Hetzner takes each key only once.
func (s *State) uploaded(key string) *hetzner.SSHKey {
	for _, entry := range s.All.SSHKeys {
		if keyIn(entry.PublicKey) == key {
			return entry
		}
	}
	return nil
}

// Fingerprint names a key as ssh-keygen -l does.
func Fingerprint(key string) string {
	parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key))
	if err != nil {
		return "a broken key"
	}
	return ssh.FingerprintSHA256(parsed)
}
