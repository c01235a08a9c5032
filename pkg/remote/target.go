package remote

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Target says how to reach a host. What it leaves out comes from ssh_config. Clusters store it.
type Target struct {
	// Address is [USER@]HOST[:PORT], or empty for this computer.
	Address string `json:"address,omitempty"`
	User    string `json:"user,omitempty"`
	Port    int    `json:"port,omitempty"`
	Key     string `json:"identityFile,omitempty"`
	Jump    string `json:"jump,omitempty"`
	// HostKey is optional: the key that the host must show, as a line of authorized_keys or as a
	// fingerprint such as SHA256:47DE... Several lines allow any of them. With a fingerprint, the host
	// is asked for its Ed25519 key first. It replaces known_hosts for this host, since clouds reuse addresses.
	HostKey string `json:"hostKey,omitempty"`
}

// WithoutMissingKey drops a key file that does not exist, as in a target that was recorded on another computer.
func (t Target) WithoutMissingKey() Target {
	if !exists(homedir.Expand(t.Key)) {
		t.Key = ""
	}
	return t
}

// LastJump returns the jump host next to the target.
func (t Target) LastJump() Target {
	jump := Target{Address: t.Jump, Key: t.Key}
	if comma := strings.LastIndex(t.Jump, ","); comma >= 0 {
		jump.Jump = t.Jump[:comma]
		jump.Address = t.Jump[comma+1:]
	}
	if unescaped, err := url.PathUnescape(jump.Address); err == nil {
		jump.Address = unescaped
	}
	return jump
}

// destination is what ssh takes on its command line. The login and the port are optional.
type destination struct {
	login, host string
	port        int
}

// Names end up in ssh's arguments and in a ProxyCommand. These patterns refuse what OpenSSH 9.6 refuses
// for that reason, whichever ssh is installed.
var (
	unsafeHost  = regexp.MustCompile("^$|^-|['`\"$\\\\;&<>|(){},\\s\\pC]")
	unsafeLogin = regexp.MustCompile("^-|\\s-|\\\\$|['`\";&<>|(){}\\pC]")
	dnsName     = regexp.MustCompile(`^\w[\w.-]*$`)
	digits      = regexp.MustCompile(`^-?\d*$`)
)

// destination splits the address. What it holds wins over the target's other fields.
func (t Target) destination() (destination, error) {
	address := strings.TrimSpace(t.Address)
	if rest, isURI := strings.CutPrefix(address, "ssh://"); isURI {
		address = strings.TrimSuffix(rest, "/")
	}
	to := destination{login: t.User, host: address, port: t.Port}
	if at := strings.LastIndex(address, "@"); at >= 0 {
		to.login = address[:at]
		to.host = address[at+1:]
	}
	validPort := to.port >= 0
	// An alias may hold a colon too, so only a number is a port.
	if name, port, err := net.SplitHostPort(to.host); err == nil && digits.MatchString(port) {
		to.host = name
		to.port, _ = strconv.Atoi(port)
		validPort = to.port > 0
	}
	to.host = strings.Trim(to.host, "[]")
	if !validPort || to.port > 65535 || unsafeHost.MatchString(to.host) || unsafeLogin.MatchString(to.login) {
		return destination{}, t.invalid(to.login)
	}
	return to, nil
}

func (t Target) invalid(login string) error {
	return plan.Failf(reason.InvalidHost, "%.80q, with the user %.40q, is not [USER@]HOST[:PORT]", t.Address, login).
		Thenf("check the address")
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
