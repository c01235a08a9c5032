package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// loginWithSSH logs in with the user's ssh. accepted is the host's key, if that has been checked already.
func (d *Dialer) loginWithSSH(ctx context.Context, h *hop, accepted ssh.PublicKey) (transport, error) {
	via, err := d.openJump(ctx, h)
	if err != nil {
		return nil, err
	}
	dir, err := privateDir()
	if err != nil {
		return nil, err
	}
	s := newSystemSSH(d.life(), h, dir)
	expected := h.expected
	if accepted != nil {
		expected = expectedKeys{}
		expected.add(accepted)
	}
	hostKeyOptions, err := d.hostKeyOptions(h, expected, dir)
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	s.options = slices.Concat(hostKeyOptions, d.loginOptions(h), h.sessionOptions())

	// ssh asks on the terminal by itself, and a hardware key serves one login at a time.
	d.asking.Lock()
	defer d.asking.Unlock()
	said := &narrator{terminal: d.Terminal, host: h.alias}
	defer said.stop()
	if canMultiplex && !d.noMultiplexing {
		err = s.startMaster(ctx, via, said)
	} else {
		err = s.tryLogin(ctx, said)
	}
	if err != nil {
		_ = s.Close()
		return nil, explainSSH(h, err, said.String(), expected.given())
	}
	for line := range strings.Lines(said.String()) {
		switch {
		case !strings.HasPrefix(line, "Warning: Permanently added"):
		case d.DryRun:
			d.Terminal.Note("This is a dry run, so the host key of " + h.host + " is not recorded.")
		default:
			d.Terminal.Note(strings.TrimSpace(line))
		}
	}
	return s, nil
}

// privateDir makes a directory with a short path, since that of a socket has about 100 bytes at most.
func privateDir() (string, error) {
	parent := os.TempDir()
	if canMultiplex && len(parent) > 60 {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "ssh")
}

// tryLogin logs in once, where each command will have a connection of its own.
func (s *systemSSH) tryLogin(ctx context.Context, said io.Writer) error {
	s.options = append(s.options, options("ControlPath=none")...)
	var jumps []string
	for jump := s.hop.jump; jump != nil; jump = jump.jump {
		jumps = slices.Insert(jumps, 0, jump.user+"@"+net.JoinHostPort(jump.alias, jump.port))
	}
	if len(jumps) > 0 {
		s.options = append(s.options, "-J", strings.Join(jumps, ","))
	}
	_, err := s.execute(ctx, "true", streams{stdout: io.Discard, stderr: said})
	return err
}

// options turns settings into arguments. Of two for one keyword, ssh takes the first.
func options(settings ...string) []string {
	var args []string
	for _, setting := range settings {
		args = append(args, "-o", setting)
	}
	return args
}

// quotePaths writes paths as the value of a setting that takes tokens.
func quotePaths(paths ...string) string {
	escape := strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`)
	var quoted []string
	for _, path := range paths {
		quoted = append(quoted, `"`+escape.Replace(filepath.ToSlash(path))+`"`)
	}
	return cmp.Or(strings.Join(quoted, " "), "none")
}

// hostKeyOptions makes ssh trust what the built-in client would, and record no more than that would.
func (d *Dialer) hostKeyOptions(h *hop, expected expectedKeys, dir string) ([]string, error) {
	scratch := filepath.Join(dir, "known_hosts")
	if expected.given() {
		var lines []byte
		for _, key := range expected.keys {
			lines = append(append(lines, "* "...), ssh.MarshalAuthorizedKey(key)...)
		}
		return h.onlyTrust(expected, scratch), os.WriteFile(scratch, lines, 0o600)
	}
	files := d.userKnownHosts(h)
	settings := []string{"StrictHostKeyChecking=" + d.hostKeyPolicy(h)}
	if d.DryRun {
		files = append([]string{scratch}, files...)
		settings = append(settings, "UpdateHostKeys=no")
	} else if len(files) > 0 {
		_ = os.MkdirAll(filepath.Dir(files[0]), 0o700) // ssh warns if it cannot record a key.
	}
	if d.KnownHosts != "" {
		settings = append(settings, "GlobalKnownHostsFile="+os.DevNull)
	}
	return options(append(settings, "UserKnownHostsFile="+quotePaths(files...))...), nil
}

// onlyTrust turns off every source of trust but the expected keys, of which the file has those that are known in full.
func (h *hop) onlyTrust(expected expectedKeys, file string) []string {
	settings := []string{
		"StrictHostKeyChecking=yes", "UserKnownHostsFile=" + quotePaths(file), "GlobalKnownHostsFile=" + os.DevNull,
		"UpdateHostKeys=no", "VerifyHostKeyDNS=no", "NoHostAuthenticationForLocalhost=no", "CheckHostIP=no",
	}
	if expected.hasFingerprintsOnly() {
		// ssh gives the command the fingerprint, the type and the key that the host has shown.
		const lookUp = `KnownHostsCommand=/bin/sh -c 'case %%f in %s) echo "*" %%t %%K; esac'`
		settings = append(settings, "FingerprintHash=sha256", fmt.Sprintf(lookUp, strings.Join(expected.fingerprints, "|")))
	}
	return append(options(settings...), h.overrides("KnownHostsCommand=none", "GSSAPIKeyExchange=no")...)
}

// overrides returns the options for those of the keywords that are on. An older ssh would refuse the others.
func (h *hop) overrides(settings ...string) []string {
	return options(slices.DeleteFunc(settings, func(setting string) bool {
		keyword, _, _ := strings.Cut(setting, "=")
		return !h.on(strings.ToLower(keyword))
	})...)
}

// loginOptions gives ssh our keys and time limits.
func (d *Dialer) loginOptions(h *hop) []string {
	settings := []string{"ServerAliveInterval=" + strconv.Itoa(int(h.aliveInterval().Seconds()))}
	if timeout := h.connectTimeout(); timeout > 0 {
		settings = append(settings, "ConnectTimeout="+strconv.Itoa(int(timeout.Seconds())))
	}
	if !d.canAsk(h) && !d.asksWithProgram(h) {
		settings = append(settings, "BatchMode=yes")
	}
	keys := h.explicitKeys
	// One IdentityFile replaces ssh's defaults, and ssh does not look in a changed HOME.
	if len(keys) > 0 || homeIsMoved() {
		for _, configured := range h.settings["identityfile"] {
			if path := h.expandPath(configured); path != configured && exists(path) {
				keys = append(slices.Clip(keys), path)
			}
		}
	}
	for _, key := range keys {
		settings = append(settings, "IdentityFile="+quotePaths(key))
	}
	if h.jump == nil && h.value("proxyjump") != "" {
		settings = append(settings, "ProxyJump=none")
	}
	return options(settings...)
}

// sessionOptions turns off what is meant for a person's session, and would get in the way of ours.
func (h *hop) sessionOptions() []string {
	always := options("RequestTTY=no", "EscapeChar=none", "ForwardAgent=no", "ForwardX11=no", "Tunnel=no",
		"ClearAllForwardings=yes", "PermitLocalCommand=no", "ControlPersist=no", "LogLevel=INFO")
	if h.settings["sessiontype"] != nil {
		always = append(always, options("SessionType=default")...)
	}
	return append(always, h.overrides("RemoteCommand=none", "StdinNull=no", "ForkAfterAuthentication=no")...)
}

// explainSSH gives a failed login of ssh the reason that the built-in client would have given it.
func explainSSH(h *hop, err error, said string, hasExpectedKey bool) error {
	if _, explained := errors.AsType[*plan.Problem](err); explained {
		return fmt.Errorf("jump host: %w", err)
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	quoted := plan.LastLines(said)
	keyRefused := says("Host key verification failed")
	switch {
	case says("REVOKED HOST KEY", "revoked by file", "Bad server host key"):
		return plan.Failf(reason.HostKey, "ssh refuses the host key of %s%s", h.address(), quoted).Thenf("give the host a new key")
	case keyRefused && hasExpectedKey:
		return unexpectedHostKey(h, "")
	case keyRefused && says("HAS CHANGED", "differs from the key for the IP address"):
		return plan.Failf(reason.HostKeyChanged, "the host key of %s has changed%s", h.address(), quoted).
			Thenf("if you reinstalled the host, remove the old key with ssh-keygen -R; if not, someone may be intercepting")
	case keyRefused:
		return unknownHostKey("the host key of " + h.address() + " is unknown" + quoted)
	case notYet.MatchString(said):
		return unreachable(h, err, said)
	case says("Permission denied (", "Too many authentication failures", "account has expired"):
		return loginRefused(h, " with ssh"+quoted)
	case says("Unable to negotiate"):
		return unreachable(h, errIncompatible, said)
	default:
		return unreachable(h, err, said)
	}
}
