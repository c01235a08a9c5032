package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// terminal gives one answer to everything. Without one there is no terminal.
type terminal struct {
	answer string
	asked  []string
}

func (t *terminal) CanAsk() bool { return t.answer != "" }
func (t *terminal) Note(string)  {}

func (t *terminal) AskSecret(_ context.Context, question string) (string, error) {
	t.asked = append(t.asked, question)
	return t.answer, nil
}

func (t *terminal) Confirm(ctx context.Context, question string) error {
	if answer, _ := t.AskSecret(ctx, question); answer != "yes" {
		return errors.New("no")
	}
	return nil
}

// user has an empty home, no agent, and a key that the server takes.
type user struct {
	*testing.T
	key, knownHosts, config string
	acceptNew               bool
	terminal                terminal
	server                  *sshd.OpenSSH
}

func newUser(t *testing.T, passphrase string, settings ...string) *user {
	sshd.Need(t)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	u := &user{T: t, key: sshd.NewKey(t, "ed25519", passphrase), config: "IdentityFile none"}
	u.server = sshd.Start(t, u.key, settings...)
	u.knownHosts = testenv.WriteFile(t, "known_hosts", u.server.Known(t, "ed25519"))
	return u
}

func (u *user) dialer() *remote.Dialer {
	d := &remote.Dialer{Key: u.key, KnownHosts: u.knownHosts, Config: testenv.WriteFile(u, "config", u.config), AcceptNew: u.acceptNew, Terminal: &u.terminal}
	u.Cleanup(d.Close)
	return d
}

func (u *user) reaches(d *remote.Dialer, target remote.Target) remote.Conn {
	u.Helper()
	host, err := d.Dial(u.Context(), target)
	testenv.Must(u, err)
	output, err := host.Run(u.Context(), remote.Script{Text: "echo hello"})
	testenv.Must(u, err)
	testenv.Equal(u, "the output", output, "hello\n")
	return host
}

func (u *user) connects() remote.Conn {
	u.Helper()
	return u.reaches(u.dialer(), remote.Target{Address: u.server.Address})
}

func (u *user) fails(address, reason string, parts ...string) {
	u.Helper()
	_, err := u.dialer().Dial(u.Context(), remote.Target{Address: address})
	if err == nil {
		u.Fatalf("%s was reached", address)
	}
	result := plan.Step{}.Stopped(err)
	testenv.Equal(u, "the reason of "+result.Message, result.Reason, reason)
	testenv.Contains(u, result.Message+result.Next, parts...)
}

func TestAnyOneKnownHostKeyIsEnough(t *testing.T) {
	u := newUser(t, "")
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		text := "# a comment\r\nbroken line\r\n" + strings.TrimSpace(u.server.Known(t, kind)) + "\r\n"
		u.knownHosts = testenv.WriteFile(t, "known_hosts", text)
		u.connects()
		u.connects()
		testenv.Equal(t, "known_hosts", testenv.ReadFile(t, u.knownHosts), text)
	}
}

func TestAnUnknownHostKeyNeedsConsent(t *testing.T) {
	u := newUser(t, "")
	u.knownHosts = filepath.Join(t.TempDir(), "new", "known_hosts")
	u.fails(u.server.Address, "HostKeyUnknown", "SHA256:", "--ssh-accept-new")
	u.terminal.answer = "no"
	u.fails(u.server.Address, "HostKeyUnknown")
	testenv.Equal(t, "logins", u.server.Logins(), 0)

	u.terminal.answer, u.config = "yes", "HashKnownHosts yes"
	u.connects()
	u.terminal.answer = ""
	u.connects()
	testenv.Lacks(t, testenv.ReadFile(t, u.knownHosts), "127.0.0.1")
}

func TestAChangedOrRevokedHostKeyIsNeverAccepted(t *testing.T) {
	u := newUser(t, "")
	u.acceptNew, u.terminal.answer = true, "yes"
	own := u.server.Known(t, "ed25519")
	u.knownHosts = testenv.WriteFile(t, "known_hosts", strings.Fields(own)[0]+" "+testenv.ReadFile(t, u.key+".pub"))
	u.fails(u.server.Address, "HostKeyChanged", "ssh-keygen -R")
	u.knownHosts = testenv.WriteFile(t, "known_hosts", own+"@revoked "+own)
	u.fails(u.server.Address, "HostKey", "revoked")
	testenv.Equal(t, "logins", u.server.Logins(), 0)
}

func TestAnEncryptedKeyIsAskedForOnce(t *testing.T) {
	u := newUser(t, "open sesame")
	u.fails(u.server.Address, "BadKey", "no terminal", "ssh-add")
	u.terminal.answer = "wrong"
	u.fails(u.server.Address, "BadKey", "incorrect")

	u.terminal, u.acceptNew = terminal{answer: "open sesame"}, true
	d := u.dialer()
	u.reaches(d, remote.Target{Address: u.server.Address})
	u.reaches(d, remote.Target{Address: sshd.Start(t, u.key).Address})
	testenv.Equal(t, "questions", u.terminal.asked, []string{"Passphrase of " + u.key})
}

func TestTheAgentIsUsedAndTheConfiguredKeyComesFirst(t *testing.T) {
	u := newUser(t, "")
	socket := filepath.Join(os.Getenv("HOME"), "a")
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", socket)
	testenv.Must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	add := func(key string) {
		testenv.Must(t, apiserver.Poll(t.Context(), func() (bool, error) { return exec.CommandContext(t.Context(), "ssh-add", key).Run() == nil, nil }))
	}
	key := u.key
	u.key = ""
	u.fails(u.server.Address, "LoginRefused", "offered no key")
	add(key)
	u.connects()
	u.config += "\nIdentitiesOnly yes"
	u.fails(u.server.Address, "LoginRefused")

	testenv.Must(t, exec.CommandContext(t.Context(), "ssh-add", "-D").Run())
	for range 7 { // More than sshd lets a client try.
		add(sshd.NewKey(t, "ed25519", ""))
	}
	add(key)
	u.key, u.config = key+".pub", ""
	u.connects()
}

func TestSSHConfigAndJumpChains(t *testing.T) {
	u := newUser(t, "")
	u.acceptNew = true
	first, second, other := sshd.Start(t, u.key), sshd.Start(t, u.key), sshd.Start(t, u.key)
	_, port, _ := net.SplitHostPort(u.server.Address)
	u.config = fmt.Sprintf("Match originalhost inner exec true\n HostName 127.0.0.1\n Port %s\n ProxyJump %s,%s\nHost *\n IdentityFile %s", port, first.Address, second.Address, u.key)
	u.key = ""
	d := u.dialer()
	u.reaches(d, remote.Target{Address: "inner"})
	u.reaches(d, remote.Target{Address: "inner"})
	u.reaches(d, remote.Target{Address: other.Address, Jump: first.Address})
	testenv.Equal(t, "logins", []int{first.Logins(), second.Logins(), other.Logins(), u.server.Logins()}, []int{1, 1, 1, 1})
	testenv.Contains(t, testenv.ReadFile(t, u.knownHosts), strings.Fields(second.Known(t, "ed25519"))[0])

	u.config = "Host loop\n HostName 127.0.0.1\n ProxyJump loop"
	u.fails("loop", "InvalidHost", "loop")
}

func TestARefusedTunnelNamesTheSetting(t *testing.T) {
	u := newUser(t, "", "DisableForwarding yes")
	_, err := u.connects().Tunnel(t.Context(), u.server.Address)
	testenv.Equal(t, "the cause", errors.Is(err, remote.ErrNoForwarding), true)
	testenv.Contains(t, plan.Step{}.Stopped(err).Next, "DisableForwarding")
}

func TestBadTargetsAreNamed(t *testing.T) {
	u := newUser(t, "")
	for _, address := range []string{"-oProxyCommand=x", "a;b", "$(id)", "a b", "-l@127.0.0.1", "127.0.0.1:99999"} {
		u.fails(address, "InvalidHost", "[USER@]HOST[:PORT]")
	}
	u.fails(new(testenv.Suite).Offline(t).FreeAddress(), "Unreachable", "refused")
	u.key = sshd.NewKey(t, "ed25519", "")
	u.fails(u.server.Address, "LoginRefused", u.key)
	u.key += "-missing"
	u.fails(u.server.Address, "BadKey", u.key)
}

func TestScriptsAreShieldedFromTheLogin(t *testing.T) {
	u := newUser(t, "", `ForceCommand echo welcome; echo noise >&2; umask 077; eval "$SSH_ORIGINAL_COMMAND"; status=$?; echo goodbye; exit $status`)
	host := u.connects()
	output, err := host.Run(t.Context(), remote.Script{Text: "cat\numask\necho \"$LC_ALL\""})
	testenv.Must(t, err)
	testenv.Equal(t, "the output", output, "0022\nC\n")
	output, err = host.Run(t.Context(), remote.Script{Text: "wc -c", Input: strings.NewReader(strings.Repeat("exit\n", 1<<20))})
	testenv.Must(t, err)
	testenv.Equal(t, "the size of the input", strings.TrimSpace(output), "5242880")

	_, err = host.Run(t.Context(), remote.Script{Name: "try", Text: "seq 100 >&2; echo token hunter2 >&2; false; echo on >&2", Secrets: []string{"hunter2"}})
	testenv.Contains(t, fmt.Sprint(err), "try: exit status 1", "| 100\n  | token ***")
	testenv.Lacks(t, fmt.Sprint(err), "hunter2", "noise", "| 50", "| on")
	testenv.Lacks(t, u.server.Log.String(), "hunter2")
}

// relay passes connections on until it is muted. It hangs up on the first, as a busy sshd may.
func relay(t *testing.T, address string, muted *atomic.Bool) string {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		first, _ := listener.Accept()
		_ = first.Close()
		client, _ := listener.Accept()
		server, _ := (&net.Dialer{}).DialContext(t.Context(), "tcp", address)
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		buffer := make([]byte, 1<<15)
		for n, err := server.Read(buffer); err == nil && !muted.Load(); n, err = server.Read(buffer) {
			_, _ = client.Write(buffer[:n])
		}
	}()
	return listener.Addr().String()
}

func TestADroppedHandshakeIsRetriedAndSilenceIsNoticed(t *testing.T) {
	u := newUser(t, "")
	u.acceptNew, u.config = true, "ServerAliveInterval 1\nConnectTimeout 1"
	var muted atomic.Bool
	host := u.reaches(u.dialer(), remote.Target{Address: relay(t, u.server.Address, &muted)})
	muted.Store(true)
	_, err := host.Run(t.Context(), remote.Script{Text: "true"})
	testenv.Equal(t, "the reason", plan.ReasonOf(err), "Unreachable")
}
