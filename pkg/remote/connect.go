package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/crypto/ssh"
)

// needsSSH says that the built-in client cannot serve a set-up, and that the user's ssh may.
type needsSSH struct {
	why string
	// hostKey is set if the host's key has passed our check. ssh then accepts no other.
	hostKey ssh.PublicKey
	// refusal is optional, and is the error to give if there is no ssh.
	refusal error
}

func (n *needsSSH) Error() string { return n.why }

// errIncompatible marks a host that answers, but with which no connection can be agreed. Waiting does not help.
var errIncompatible = errors.New("no connection can be agreed")

// connect logs in to a host: with the library if it can serve the set-up, and else with the user's ssh.
func (d *Dialer) connect(ctx context.Context, h *hop) (transport, error) {
	need := h.settingForSSH()
	if need == nil {
		way, err := d.loginBuiltin(ctx, h)
		need, _ = errors.AsType[*needsSSH](err)
		if need == nil {
			return way, err
		}
	}
	if h.args == nil {
		missing := fmt.Errorf("%w: OpenSSH's client is needed, since %s", errIncompatible, need.why)
		return nil, cmp.Or(need.refusal, unreachable(h, missing, ""))
	}
	if _, noted := d.notedReasons.LoadOrStore(need.why, true); !noted {
		d.Terminal.Note(fmt.Sprintf("Using your ssh for %s, since %s.", h.alias, need.why))
	}
	return d.loginWithSSH(ctx, h, need.hostKey)
}

// settingForSSH returns the first setting that only ssh can follow, or nil.
func (h *hop) settingForSSH() *needsSSH {
	direct := h.jump == nil && h.proxyCommand() == ""
	usesKnownHosts := !h.expected.given()
	// Before OpenSSH 8.5, which has this keyword, CheckHostIP was on without anybody's asking.
	checksIP := h.value("pubkeyacceptedalgorithms") != "" && direct && !isIP(h.host)
	for _, setting := range []struct {
		name    string
		applies bool
	}{
		{"PKCS11Provider", true},
		{"GSSAPIKeyExchange", true},
		{"ProxyUseFdpass", h.proxyCommand() != ""},
		{"BindAddress", direct},
		{"BindInterface", direct},
		{"KnownHostsCommand", usesKnownHosts},
		{"RevokedHostKeys", true},
		{"VerifyHostKeyDNS", usesKnownHosts},
		{"NoHostAuthenticationForLocalhost", usesKnownHosts && h.mayBeLocalhost()},
		{"CheckHostIP", usesKnownHosts && checksIP},
	} {
		if setting.applies && h.on(strings.ToLower(setting.name)) {
			return &needsSSH{why: "ssh_config sets " + setting.name}
		}
	}
	return nil
}

func (h *hop) mayBeLocalhost() bool {
	address, err := netip.ParseAddr(h.host)
	return h.jump == nil && (err != nil || address.IsLoopback())
}
