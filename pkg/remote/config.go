package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/homedir"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// settings is what `ssh -G` prints: each keyword of ssh_config, in lower case, with its values.
type settings map[string][]string

func parseSettings(output string) settings {
	s := settings{}
	for line := range strings.Lines(output) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		s[keyword] = append(s[keyword], value)
	}
	return s
}

// value returns a setting, or "" if it is unset or "none".
func (s settings) value(keyword string) string {
	if values := s[keyword]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

// on reports whether a setting has any value that does not turn it off.
func (s settings) on(keyword string) bool { return s.value(keyword) != "" && !s.off(keyword) }

// off reports whether a setting is turned off in so many words.
func (s settings) off(keyword string) bool {
	return s.value(keyword) == "no" || s.value(keyword) == "false"
}

func (s settings) number(keyword string, otherwise int) int {
	number, err := strconv.Atoi(s.value(keyword))
	if err != nil {
		return otherwise
	}
	return number
}

// seconds returns a duration, where zero counts as unset.
func (s settings) seconds(keyword string, otherwise time.Duration) time.Duration {
	return cmp.Or(time.Duration(s.number(keyword, 0))*time.Second, otherwise)
}

// permits reports whether a list of algorithms has the given one. Without ssh there are no lists, and all are permitted.
func (s settings) permits(keyword, algorithm string) bool {
	return s.value(keyword) == "" || slices.Contains(strings.Split(s.value(keyword), ","), algorithm)
}

// permitted returns the algorithms that a list has, in the order in which they are given here.
func (s settings) permitted(keyword string, algorithms ...[]string) []string {
	return slices.DeleteFunc(slices.Concat(algorithms...), func(name string) bool { return !s.permits(keyword, name) })
}

// hop is one host of a route, with the settings for logging in to it.
type hop struct {
	settings
	// alias is the name that was asked for, and host the one that ssh_config led to.
	alias, user, host, port string
	// args are the arguments that give ssh these settings. They are nil if there is no ssh.
	args []string
	// explicitKeys are from a flag or the cluster file, and have to exist.
	explicitKeys []string
	// expected is empty if known_hosts decides.
	expected expectedKeys
	// jump is the previous host of the route, if there is one.
	jump *hop
	// isJump is set if the route goes on from here.
	isJump bool
}

func (h *hop) address() string { return net.JoinHostPort(h.host, h.port) }
func (h *hop) String() string  { return h.user + "@" + h.address() }

// proxyCommand returns the command that leads to the host, or "".
func (h *hop) proxyCommand() string {
	if h.jump != nil {
		return ""
	}
	return h.expandTokens(h.value("proxycommand"))
}

// id is the same for two hops that can share a connection.
func (h *hop) id() string {
	if h == nil {
		return ""
	}
	return h.jump.id() + fmt.Sprintln(h, h.proxyCommand(), h.value("hostkeyalias"), h.expected.fingerprints)
}

// route resolves a target and its jump hosts.
func (d *Dialer) route(ctx context.Context, target Target, depth int) (*hop, error) {
	const longest = 8
	if depth > longest {
		return nil, plan.Failf(reason.InvalidHost, "the jump hosts of %s form a loop", target.Address).
			Thenf("check ProxyJump in ssh_config")
	}
	h, err := d.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	h.isJump = depth > 0
	target.Jump = cmp.Or(target.Jump, h.expandTokens(h.value("proxyjump")))
	if target.Jump != "" && target.Jump != "none" {
		h.jump, err = d.route(ctx, target.LastJump(), depth+1)
		return h, err
	}
	if h.proxyCommand() == "" && !isIP(h.host) && !dnsName.MatchString(h.host) {
		return nil, target.invalid(h.user)
	}
	return h, nil
}

// resolve returns the settings for one host. It asks the user's ssh, since no library reads all of ssh_config.
func (d *Dialer) resolve(ctx context.Context, target Target) (*hop, error) {
	to, err := target.destination()
	if err != nil {
		return nil, err
	}
	h := &hop{alias: to.host, args: d.sshArgs(to)}
	h.expected, err = parseExpectedKeys(target.HostKey)
	if err != nil {
		return nil, plan.Failf(reason.HostKey, "the expected host key of %s: %w", to.host, err).
			Thenf("give it as a line of authorized_keys, or as a SHA256 fingerprint")
	}
	for _, key := range []string{target.Key, d.Key} {
		if key != "" {
			h.explicitKeys = append(h.explicitKeys, homedir.Expand(key))
		}
	}

	var stderr tail
	command := h.ssh(ctx, []string{"-G"})
	command.Stderr = &stderr
	output, err := command.Output()
	switch {
	case err == nil:
		h.settings = parseSettings(string(output))
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound) && d.Config == "" && !exists(homedir.Expand(userConfig)):
		h.args = nil
		h.settings = settings{"identityfile": {"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"}}
	default:
		said := plan.LastLines(stderr.String())
		return nil, plan.Failf(reason.InvalidHost, "read ssh_config with `ssh -G %s`: %w%s", to.host, err, said).
			Thenf("fix ssh_config, or install OpenSSH's client")
	}
	h.user = cmp.Or(h.value("user"), to.login, account().Username)
	h.host = cmp.Or(h.value("hostname"), to.host)
	h.port = cmp.Or(h.value("port"), strconv.Itoa(cmp.Or(to.port, 22)))
	return h, nil
}

const userConfig = "~/.ssh/config"

// sshArgs returns the arguments that make ssh read the right file for a destination.
func (d *Dialer) sshArgs(to destination) []string {
	args := []string{}
	if d.Config != "" {
		args = append(args, "-F", homedir.Expand(d.Config))
	} else if own := homedir.Expand(userConfig); homeIsMoved() && exists(own) {
		args = append(args, "-F", own)
	}
	if to.login != "" {
		args = append(args, "-l", to.login)
	}
	if to.port != 0 {
		args = append(args, "-p", strconv.Itoa(to.port))
	}
	return args
}

// ssh returns a process of the user's ssh for this host.
func (h *hop) ssh(ctx context.Context, options []string, command ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", slices.Concat(options, h.args, []string{"--", h.alias}, command)...)
}
