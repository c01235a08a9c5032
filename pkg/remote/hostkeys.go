package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// hostKeyCheck decides on a host's key as ssh does, from known_hosts and StrictHostKeyChecking.
type hostKeyCheck struct {
	dialer *Dialer
	hop    *hop
	// name is the host's in a certificate, and entry its name in known_hosts, which may have a port.
	name, entry string
	// known is about the entry, and onAnyPort about the bare name.
	known, onAnyPort knownKeys
}

func (d *Dialer) newHostKeyCheck(h *hop) (*hostKeyCheck, error) {
	c := &hostKeyCheck{dialer: d, hop: h, name: strings.ToLower(cmp.Or(h.value("hostkeyalias"), h.host))}
	c.entry = c.name
	if h.value("hostkeyalias") == "" && h.port != "22" {
		c.entry = "[" + c.name + "]:" + h.port
	}
	if h.expected.given() {
		return c, nil
	}
	for _, file := range append(d.userKnownHosts(h), d.globalKnownHosts(h)...) {
		content, err := os.ReadFile(file)
		// ssh passes over any file that it cannot read. One from a flag was surely meant to be read.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && d.KnownHosts != "" {
			return nil, plan.Failf(reason.HostKey, "read the known hosts: %w", err).Thenf("check --ssh-known-hosts")
		}
		c.known.add(file, string(content), c.entry)
		if c.entry != c.name {
			c.onAnyPort.add(file, string(content), c.name)
		}
	}
	return c, nil
}

// canCheck reports whether there is anything to compare with, if the host uses the algorithm.
func (c *hostKeyCheck) canCheck(algorithm string) bool {
	if c.hop.expected.given() {
		return c.hop.expected.canCheck(algorithm)
	}
	if isCertificate(algorithm) && len(c.known.authorities) > 0 {
		return true
	}
	return slices.ContainsFunc(c.known.own, func(key knownKey) bool { return key.Type() == keyTypeOf(algorithm) })
}

// check returns nil if the key is trusted. It may ask the user, and record the key.
func (c *hostKeyCheck) check(ctx context.Context, shown ssh.PublicKey) error {
	if c.hop.expected.given() {
		return c.hop.expected.check(c.hop, shown)
	}
	key := plainKey(shown)
	if c.hop.tooShort(key) {
		return plan.Failf(reason.HostKey, "the host key of %s is shorter than RequiredRSASize: %s", c.entry, describe(key)).
			Thenf("give the host a longer key")
	}
	if file := revokedIn(c.known, shown); file != "" {
		return plan.Failf(reason.HostKey, "the host key of %s is revoked: %s", c.entry, describe(key)).Thenf("check %s", file)
	}
	trusted, flaw := c.trusts(c.known, shown)
	if trusted {
		return nil
	}
	// A certificate for the bare name counts even if the entry has another key. A plain key does not.
	authorities := knownKeys{authorities: c.onAnyPort.authorities}
	certified, _ := c.trusts(authorities, shown)
	listed := len(c.known.own) == 0 && find(c.onAnyPort.own, key) != ""
	if (certified || listed) && revokedIn(c.onAnyPort, shown) == "" {
		return nil
	}
	if c.certifiedByPattern(shown) {
		return &needsSSH{why: "the host's certificate names it by a wildcard"}
	}
	// With StrictHostKeyChecking no, ssh would go on, but send no password. Our scripts carry secrets.
	if len(c.known.own) > 0 {
		return plan.Failf(reason.HostKeyChanged, "the host key of %s has changed: it is now %s", c.entry, describe(key)).
			Thenf("if you reinstalled the host, run `ssh-keygen -R '%s' -f '%s'`; if not, someone may be intercepting",
				c.entry, c.known.own[0].file)
	}
	return c.acceptNew(ctx, key, flaw)
}

// revokedIn returns the file that revokes a key or its certificate's authority, or "".
func revokedIn(known knownKeys, shown ssh.PublicKey) string {
	file := find(known.revoked, plainKey(shown))
	if certificate, ok := shown.(*ssh.Certificate); ok && file == "" {
		return find(known.revoked, certificate.SignatureKey)
	}
	return file
}

// trusts reports whether a key is listed or certified. If a known authority's certificate does not
// hold, flaw says why.
func (c *hostKeyCheck) trusts(known knownKeys, shown ssh.PublicKey) (trusted bool, flaw error) {
	if find(known.own, plainKey(shown)) != "" {
		return true, nil
	}
	certificate, ok := shown.(*ssh.Certificate)
	if !ok || find(known.authorities, certificate.SignatureKey) == "" {
		return false, nil
	}
	flaw = c.checkCertificate(certificate)
	return flaw == nil, flaw
}

func (c *hostKeyCheck) checkCertificate(certificate *ssh.Certificate) error {
	if certificate.CertType != ssh.HostCert {
		return errors.New("it is a user's certificate")
	}
	if algorithm := certificate.Signature.Format; !c.hop.permits("casignaturealgorithms", algorithm) {
		return fmt.Errorf("CASignatureAlgorithms does not have %s", algorithm)
	}
	return new(ssh.CertChecker).CheckCert(c.name, certificate)
}

// certifiedByPattern reports whether a known authority has named the host only by a wildcard.
// Some releases of OpenSSH accept that, and others do not.
func (c *hostKeyCheck) certifiedByPattern(shown ssh.PublicKey) bool {
	certificate, ok := shown.(*ssh.Certificate)
	if !ok || slices.Contains(certificate.ValidPrincipals, c.name) {
		return false
	}
	known := find(slices.Concat(c.known.authorities, c.onAnyPort.authorities), certificate.SignatureKey) != ""
	return known && slices.ContainsFunc(certificate.ValidPrincipals, func(pattern string) bool { return matches(pattern, c.name) })
}

// acceptNew decides on the key of a host that is not known.
func (c *hostKeyCheck) acceptNew(ctx context.Context, key ssh.PublicKey, flaw error) error {
	d := c.dialer
	d.asking.Lock()
	defer d.asking.Unlock()
	id := c.entry + " " + describe(key)
	if d.acceptedKeys[id] {
		return nil
	}
	unknown := fmt.Sprintf("host key of %s is unknown: %s", c.entry, describe(key))
	if flaw != nil {
		unknown += fmt.Sprintf(", and its certificate is not valid (%v)", flaw)
	}
	refusal := unknownHostKey("the " + unknown)
	switch policy := d.hostKeyPolicy(c.hop); {
	case policy == policyAcceptNew:
	case policy == policyStrict:
		return refusal
	case d.asksWithProgram(c.hop):
		return &needsSSH{why: whyAskpass}
	case !d.canAsk(c.hop) || d.Terminal.Confirm(ctx, "The "+unknown+". Trust it?") != nil:
		return refusal
	}
	if d.acceptedKeys == nil {
		d.acceptedKeys = map[string]bool{}
	}
	d.acceptedKeys[id] = true
	c.record(key)
	return nil
}

func unknownHostKey(message string) error {
	return plan.Failf(reason.HostKeyUnknown, "%s", message).Thenf("compare it with the host's, then add --ssh-accept-new")
}

// The values of StrictHostKeyChecking that we follow.
const (
	policyStrict    = "yes"
	policyAsk       = "ask"
	policyAcceptNew = "accept-new"
)

func (d *Dialer) hostKeyPolicy(h *hop) string {
	const keyword = "stricthostkeychecking"
	switch {
	case d.AcceptNew || h.off(keyword) || h.value(keyword) == policyAcceptNew:
		return policyAcceptNew
	case h.value(keyword) == "true":
		return policyStrict
	default:
		return policyAsk
	}
}

// record adds a key to the user's known_hosts. As with ssh, the login goes on if that fails.
func (c *hostKeyCheck) record(key ssh.PublicKey) {
	files := c.dialer.userKnownHosts(c.hop)
	if len(files) == 0 || files[0] == os.DevNull {
		return
	}
	if c.dialer.DryRun {
		c.dialer.Terminal.Note(fmt.Sprintf("This is a dry run, so the host key of %s, %s, is not recorded.", c.entry, describe(key)))
		return
	}
	entry := c.entry
	if c.hop.on("hashknownhosts") {
		entry = knownhosts.HashHostname(entry)
	}
	note := fmt.Sprintf("Recording the host key of %s, %s, in %s.", c.entry, describe(key), files[0])
	if err := appendLine(files[0], entry+" "+string(ssh.MarshalAuthorizedKey(key))); err != nil {
		note = fmt.Sprintf("Warning: the host key of %s, %s, is not recorded: %v", c.entry, describe(key), err)
	}
	c.dialer.Terminal.Note(note)
}

func describe(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

func appendLine(path, line string) error {
	old, _ := os.ReadFile(path)
	if len(old) > 0 && old[len(old)-1] != '\n' {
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
