package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	hashing "golang.org/x/crypto/ssh/knownhosts"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

type hostKeys = knownhosts.HostKeyDB

// readHostKeys passes over missing files and broken lines, as ssh does and the library does not.
func readHostKeys(files []string) (*hostKeys, error) {
	var sound strings.Builder
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			fields := strings.Fields(line)
			if len(fields) > 3 && strings.HasPrefix(line, "@") {
				fields = fields[:4]
			} else if len(fields) > 3 {
				fields = fields[:3] // The rest is a comment.
			}
			line = strings.Join(fields, " ") + "\n"
			if marker, _, _, _, _, err := ssh.ParseKnownHosts([]byte(line)); err == nil && slices.Contains([]string{"", "revoked", "cert-authority"}, marker) {
				sound.WriteString(line)
			}
		}
	}
	copied, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(copied.Name()) }()
	if _, err := copied.WriteString(sound.String()); errors.Join(err, copied.Close()) != nil {
		return nil, fmt.Errorf("write %s: %w", copied.Name(), err)
	}
	return knownhosts.NewDB(copied.Name())
}

// checkHostKey sets up the check, and returns the name under which the host is known.
func (l *login) checkHostKey(ctx context.Context, config *ssh.ClientConfig) (string, error) {
	if l.hop.hostKey != "" {
		return l.hop.address(), l.expectHostKey(config)
	}
	files, name := l.knownHostsFiles(l.hop), l.hop.address()
	if alias := l.hop.value("hostkeyalias"); alias != "" {
		name = net.JoinHostPort(alias, "22")
	}
	known, err := l.hostKeys.get(strings.Join(files, "\n"), func() (*hostKeys, error) { return readHostKeys(files) })
	if err != nil {
		return "", plan.Failf("HostKey", "read the known hosts in %s: %w", files[0], err).Thenf("mend that file, or give --ssh-known-hosts")
	}
	// Asking first for a kind of key that we know avoids a false mismatch.
	config.HostKeyAlgorithms = append(known.HostKeyAlgorithms(name),
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
	var accepted string
	config.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error {
		fingerprint, entry := key.Type()+" "+ssh.FingerprintSHA256(key), knownhosts.Normalize(name)
		if l.greeted = true; fingerprint == accepted { // A long transfer exchanges keys again.
			return nil
		}
		switch err := known.HostKeyCallback()(name, &net.TCPAddr{}, key); {
		case knownhosts.IsHostUnknown(err):
			if err := l.ask(func() error { return l.acceptNew(ctx, files[0], entry, fingerprint, key) }); err != nil {
				return err
			}
		case knownhosts.IsHostKeyChanged(err):
			return plan.Failf("HostKeyChanged", "the host key of %s has changed: it is now %s", entry, fingerprint).
				Thenf("if you reinstalled the host, run `ssh-keygen -R '%s' -f '%s'`; if not, someone may be intercepting", entry, files[0])
		case err != nil:
			return plan.Failf("HostKey", "the host key of %s, %s: %w", entry, fingerprint, err).Thenf("check %s", files[0])
		}
		accepted = fingerprint
		return nil
	}
	return name, nil
}

// expectHostKey accepts only the key that the target names.
func (l *login) expectHostKey(config *ssh.ClientConfig) error {
	expected, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.hop.hostKey))
	if err != nil {
		return plan.Failf(reasonHostKey, "the expected host key of %s: %w", l.hop.alias, err).Thenf("give it as a line of authorized_keys")
	}
	config.HostKeyAlgorithms = []string{expected.Type()}
	if expected.Type() == ssh.KeyAlgoRSA {
		config.HostKeyAlgorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	config.HostKeyCallback = func(name string, remote net.Addr, key ssh.PublicKey) error {
		l.greeted = true
		if ssh.FixedHostKey(expected)(name, remote, key) != nil {
			return plan.Failf(reasonHostKeyChanged, "the host key of %s is %s, not the expected one", name, ssh.FingerprintSHA256(key)).
				Thenf("check that the address is still this host's; if it is, someone may be intercepting")
		}
		return nil
	}
	return nil
}

func (l *login) acceptNew(ctx context.Context, file, entry, fingerprint string, key ssh.PublicKey) error {
	unknown := fmt.Sprintf("the host key of %s is unknown: %s", entry, fingerprint)
	policy := l.hop.value("stricthostkeychecking")
	if !l.AcceptNew && policy != "accept-new" && policy != "false" {
		if policy == "true" || !l.canAsk() || l.Terminal.Confirm(ctx, strings.Replace(unknown, "the", "The", 1)+". Trust it?") != nil {
			return plan.Failf("HostKeyUnknown", "%s", unknown).Thenf("compare it with the host's, then add --ssh-accept-new")
		}
	}
	if l.DryRun {
		return nil
	}
	l.Terminal.Note(fmt.Sprintf("Recording the host key of %s, %s, in %s.", entry, fingerprint, file))
	if l.hop.value("hashknownhosts") == "yes" {
		entry = hashing.HashHostname(entry)
	}
	if err := appendLine(file, entry+" "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
		return plan.Failf("HostKey", "record the host key: %w", err).Thenf("give a file that you may write with --ssh-known-hosts")
	}
	return nil
}

func appendLine(path, line string) error {
	if old, _ := os.ReadFile(path); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return cmp.Or(err, file.Close())
}
