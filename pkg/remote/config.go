package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Target says how to reach a host. What it leaves out comes from ssh_config. Clusters store it.
type Target struct {
	// Address is [USER@]HOST[:PORT], or empty for this computer.
	Address string `json:"address,omitempty"`
	User    string `json:"user,omitempty"`
	Port    int    `json:"port,omitempty"`
	Key     string `json:"identityFile,omitempty"`
	Jump    string `json:"jump,omitempty"`
	// HostKey is optional: the key that the host must show, as a line of authorized_keys.
	// It replaces known_hosts for this host, since clouds reuse addresses.
	HostKey string `json:"hostKey,omitempty"`
}

// WithoutMissingKey is for a target that was recorded on another computer.
func (t Target) WithoutMissingKey() Target {
	if _, err := os.Stat(inHome(t.Key)); err != nil {
		t.Key = ""
	}
	return t
}

// LastJump returns the jump host next to the target.
func (t Target) LastJump() Target {
	jump := Target{Address: t.Jump, Key: t.Key}
	if comma := strings.LastIndex(t.Jump, ","); comma >= 0 {
		jump.Jump, jump.Address = t.Jump[:comma], t.Jump[comma+1:]
	}
	if unescaped, err := url.PathUnescape(jump.Address); err == nil {
		jump.Address = unescaped
	}
	return jump
}

// Names end up in ssh's arguments and in a ProxyCommand, so they hold nothing that means more there.
var (
	hostPattern = regexp.MustCompile(`^\w[\w.-]*$`)
	userPattern = regexp.MustCompile(`^(\w[\w.@-]*)?$`)
)

func (t Target) split() (login, host string, port int, err error) {
	address := strings.TrimPrefix(strings.TrimSpace(t.Address), "ssh://")
	login, host, port = t.User, address, t.Port
	if at := strings.LastIndex(address, "@"); at >= 0 {
		login, host = address[:at], address[at+1:]
	}
	if name, number, err := net.SplitHostPort(host); err == nil {
		host = name
		if port, _ = strconv.Atoi(number); port == 0 {
			port = -1
		}
	}
	host = strings.Trim(host, "[]")
	if ip, err := netip.ParseAddr(host); (err != nil || ip.Zone() != "") && !hostPattern.MatchString(host) || !userPattern.MatchString(login) || port < 0 || port > 65535 {
		return "", "", 0, plan.Failf("InvalidHost", "%.80q, with the user %.40q, is not [USER@]HOST[:PORT]", t.Address, login).Thenf("check the address")
	}
	return login, host, port, nil
}

// hop is the resolved settings for one SSH connection.
type hop struct {
	alias, user, host, port string
	// explicitKeys have to exist.
	explicitKeys []string
	values       map[string][]string
	hostKey      string
	first        bool
}

func (h *hop) address() string { return net.JoinHostPort(h.host, h.port) }
func (h *hop) String() string  { return h.user + "@" + h.address() }

func (h *hop) value(key string) string {
	if values := h.values[key]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

func (h *hop) seconds(key string, otherwise time.Duration) time.Duration {
	seconds, _ := strconv.Atoi(h.value(key))
	return cmp.Or(time.Duration(seconds)*time.Second, otherwise)
}

// expand replaces ssh_config's tokens.
func (h *hop) expand(text string) string {
	return strings.NewReplacer("%%", "%", "%h", h.host, "%p", h.port, "%r", h.user, "%n", h.alias, "%d", home(), "%u", account().Username).Replace(text)
}

func (h *hop) paths(texts ...string) []string {
	var paths []string
	for _, text := range texts {
		if text != "none" && text != "" {
			paths = append(paths, inHome(os.ExpandEnv(h.expand(text))))
		}
	}
	return paths
}

func inHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(home(), rest)
	}
	return path
}

func home() string {
	dir, _ := os.UserHomeDir() // Without one, there are no files in it.
	return dir
}

func account() *user.User {
	current, _ := user.Current()
	return cmp.Or(current, &user.User{})
}

// route returns the hops to a target, the target last.
func (d *Dialer) route(ctx context.Context, target Target, depth int) ([]*hop, error) {
	const longest = 8
	if depth > longest {
		return nil, plan.Failf("InvalidHost", "the jump hosts of %s form a loop", target.Address).Thenf("check ProxyJump in ssh_config")
	}
	last, err := d.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	if target.Jump = cmp.Or(target.Jump, last.value("proxyjump")); target.Jump == "" || target.Jump == "none" {
		last.first = true
		return []*hop{last}, nil
	}
	hops, err := d.route(ctx, target.LastJump(), depth+1)
	return append(hops, last), err
}

// resolve asks the user's ssh, since no library reads all of ssh_config.
func (d *Dialer) resolve(ctx context.Context, target Target) (*hop, error) {
	login, host, port, err := target.split()
	if err != nil {
		return nil, err
	}
	h := &hop{alias: host, hostKey: target.HostKey, values: map[string][]string{}}
	for _, key := range []string{target.Key, d.Key} {
		if key != "" {
			h.explicitKeys = append(h.explicitKeys, inHome(key))
		}
	}
	args := []string{"-G"}
	own := filepath.Join(home(), ".ssh", "config")
	_, noConfig := os.Stat(own)
	if d.Config != "" {
		args = append(args, "-F", inHome(d.Config))
	} else if noConfig == nil && home() != account().HomeDir { // ssh ignores HOME.
		args = append(args, "-F", own)
	}
	if login != "" {
		args = append(args, "-l", login)
	}
	if port != 0 {
		args = append(args, "-p", strconv.Itoa(port))
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "ssh", append(args, "--", host)...)
	command.Stderr = &stderr
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) && d.Config == "" && noConfig != nil {
		h.values["identityfile"] = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}
	} else if err != nil {
		return nil, plan.Failf("InvalidHost", "read ssh_config with `ssh -G %s`: %w%s", host, err, plan.LastLines(stderr.String())).Thenf("mend ssh_config, or install OpenSSH's client")
	}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		h.values[key] = append(h.values[key], value)
	}
	h.user, h.host = cmp.Or(h.value("user"), login, account().Username), cmp.Or(h.value("hostname"), host)
	h.port = cmp.Or(h.value("port"), strconv.Itoa(cmp.Or(port, 22)))
	return h, nil
}

// knownHostsFiles returns the files to read. New keys go into the first.
func (d *Dialer) knownHostsFiles(h *hop) []string {
	if d.KnownHosts != "" {
		return []string{inHome(d.KnownHosts)}
	}
	// ssh prints the names with nothing but spaces between them.
	names := func(key string) []string {
		var names []string
		for word := range strings.FieldsSeq(h.value(key)) {
			if len(names) > 0 && !filepath.IsAbs(word) && !strings.HasPrefix(word, "~") && !strings.HasPrefix(word, "_") {
				names[len(names)-1] += " " + word
			} else {
				names = append(names, word)
			}
		}
		return h.paths(names...)
	}
	own := names("userknownhostsfile")
	if len(own) == 0 || slices.Contains(own, filepath.Join(account().HomeDir, ".ssh", "known_hosts2")) {
		own = h.paths("~/.ssh/known_hosts", "~/.ssh/known_hosts2")
	}
	return append(own, names("globalknownhostsfile")...)
}
