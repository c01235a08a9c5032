//go:build linux

package remote_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

func TestEachHostGetsOneConnection(t *testing.T) {
	t.Parallel()
	eachClient(t, func(s *setup) {
		jump, other := s.newHost(), s.newHost()
		d := s.dialer()
		var all sync.WaitGroup
		for _, address := range []string{"box", s.server.Address, other.Address, other.Address} {
			all.Go(func() { s.reaches(d, remote.Target{Address: address, Jump: jump.Address}) })
		}
		all.Wait()
		connections := []int{jump.Connections(), s.server.Connections(), other.Connections()}
		testenv.Equal(s, "connections", connections, []int{1, 1, 1})
	})
}

func TestFlagsReplaceTheUsersFiles(t *testing.T) {
	t.Parallel()
	eachClient(t, func(s *setup) {
		s.identity = "none"
		s.changeHostKey()
		file := s.path("new folder/100% known")
		dialer := func(acceptNew, dryRun bool) *remote.Dialer {
			d := s.dialer()
			d.Key, d.KnownHosts, d.AcceptNew, d.DryRun = s.key, file, acceptNew, dryRun
			return d
		}
		s.fails(dialer(false, false), s.target(), unknownKey, "--ssh-accept-new")
		s.reaches(dialer(true, true), s.target())
		s.fails(dialer(false, false), s.target(), unknownKey)
		s.reaches(dialer(true, false), s.target())
		testenv.Equal(s, "the new file", testenv.ReadFile(s, file), s.server.Known())
		testenv.Equal(s, "the user's file", s.knownNow(), s.known)
		s.reaches(dialer(false, false), s.target())
	})
}

func TestAnExpectedHostKeyReplacesKnownHosts(t *testing.T) {
	t.Parallel()
	eachClient(t, func(s *setup) {
		s.changeHostKey()
		own, other := sshd.PublicKey(s, s.server.HostKey), sshd.PublicKey(s, s.key)
		for _, expected := range []string{own + " a comment\r\n", s.fingerprint(s.server.HostKey), other + "\n\n" + own} {
			s.reaches(s.dialer(), remote.Target{Address: s.host, HostKey: expected})
			testenv.Equal(s, "known_hosts", s.knownNow(), s.known)
		}

		s.known = s.server.Known()
		s.set("StrictHostKeyChecking no")
		d := s.dialer()
		d.AcceptNew = true
		for _, expected := range []string{other, s.fingerprint(s.key)} {
			s.fails(d, remote.Target{Address: s.host, HostKey: expected}, changedKey, "not the expected one")
		}
		s.fails(d, remote.Target{Address: s.host, HostKey: "junk"}, badHostKey, "junk")
		testenv.Equal(s, "logins", s.server.Logins(), 3)
	})
}

func (s *setup) fingerprint(key string) string {
	output, err := exec.CommandContext(s.Context(), "ssh-keygen", "-l", "-f", key).Output()
	testenv.Must(s, err)
	return strings.Fields(string(output))[1]
}

// The host shows its own key to the built-in client, and then another to ssh.
func TestSSHTrustsOnlyTheKeyThatWasChecked(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	s.useKey(s.hardwareKey())
	impostor := sshd.Start(t, s.key, quickExchange)
	s.known += s.server.Name() + " " + sshd.PublicKey(t, impostor.HostKey)
	proxy := "mkdir " + s.path("seen") + " && exec " + s.sshd.Command() + "; exec " + impostor.Command()
	s.set("ProxyCommand %s", s.script("proxy", proxy))
	s.fails(s.dialer(), s.target(), changedKey, "not the expected one")
}

// It runs alone, since another test could take the port while the host is down.
func TestWaitingAndReconnecting(t *testing.T) {
	eachClient(t, func(s *setup) {
		d := s.dialer()
		conn := s.reaches(d, s.target())
		_, err := conn.Run(s.Context(), remote.Script{
			Name:    "reboot",
			Text:    "echo ran >>" + s.path("runs") + "; echo ready; while sleep 0.1; do echo; done",
			OnReady: s.server.Down,
		})
		s.isProblem(err, "ConnectionLost", "reboot")
		s.fails(d, s.target(), unreachable)
		briefly, cancel := context.WithTimeout(s.Context(), 150*time.Millisecond)
		defer cancel()
		_, err = d.Await(briefly, s.target())
		s.isProblem(err, unreachable, "stopped waiting")

		var boot sync.WaitGroup
		boot.Go(func() {
			time.Sleep(50 * time.Millisecond)
			s.server.Up()
		})
		_, err = d.Await(s.Context(), s.target())
		boot.Wait()
		testenv.Must(s, err)
		s.works(conn)
		testenv.Equal(s, "logins", s.server.Logins(), 2)
		testenv.Equal(s, "runs of the script", testenv.ReadFile(s, s.path("runs")), "ran\n")
	})
}

func TestAwaitDoesNotRepeatARefusal(t *testing.T) {
	t.Parallel()
	eachClient(t, func(s *setup) {
		s.identity = "none"
		_, err := s.dialer().Await(s.Context(), s.target())
		s.isProblem(err, refused)
		s.changeHostKey()
		_, err = s.dialer().Await(s.Context(), s.target())
		s.isProblem(err, changedKey)
		testenv.Equal(s, "connections", s.server.Connections(), 2)
	})
}

func TestAJumpHostRefusesOnlyOnce(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	jump := s.newHost()
	jump.Authorize("")
	d := s.dialer()
	for _, address := range []string{"box", "127.0.0.1:1"} {
		s.fails(d, remote.Target{Address: address, Jump: jump.Address}, refused, "jump host")
	}
	testenv.Equal(t, "connections", jump.Connections(), 1)
}

func TestAPassphraseIsAskedForOnce(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	s.useKey(sshd.NewKey(t, "ed25519", secret))
	d := s.dialer()
	d.Key = s.key
	s.fails(d, s.target(), "BadKey", "no terminal", "ssh-add")
	s.answer = "wrong"
	s.fails(s.dialer(), s.target(), "BadKey", "incorrect")

	s.answer = secret
	other := s.newHost()
	d = s.dialer()
	s.reaches(d, s.target())
	s.reaches(d, remote.Target{Address: other.Address})
	testenv.Equal(t, "questions", s.terminal.asked, []string{"Passphrase of " + s.key})
}

func TestARefusedKeyIsNamedBeforeOnePasswordQuestion(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	s.gateway(passwordGateway())
	other := sshd.StartGateway(t, passwordGateway())
	s.known += other.Known()
	s.answer = "\n"
	d := s.dialer()
	s.fails(d, s.target(), refused, s.key)
	s.fails(d, remote.Target{Address: other.Address}, refused, s.key)
	testenv.Contains(t, s.terminal.noted(), "refused the key (offered "+s.key)
	testenv.Equal(t, "questions", len(s.terminal.asked), 1)
}

func TestAKeyFromAFlagComesFirst(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	s.crowdedAgent().Add(s.key)
	s.identity = "none"
	for _, key := range []string{s.key, s.key + ".pub"} {
		s.reaches(s.dialer(), remote.Target{Address: s.host, Key: key})
	}
	s.fails(s.dialer(), remote.Target{Address: s.host, Key: s.path("missing")}, "BadKey", s.path("missing"))
}

func TestBadTargetsAreNamed(t *testing.T) {
	t.Parallel()
	s := newSetup(t)
	s.set("Host loop\nHostName 127.0.0.1\nProxyJump loop")
	d := s.dialer()
	for _, address := range []string{"-oProxyCommand=x", "a;b", "$(id)", "a b", "-l@127.0.0.1", "127.0.0.1:99999", "a/b"} {
		s.fails(d, remote.Target{Address: address}, invalid, "[USER@]HOST[:PORT]")
	}
	s.fails(d, remote.Target{Address: "loop"}, invalid, "loop")
}

func TestWithoutOpenSSHsClient(t *testing.T) {
	s := newSetup(t)
	t.Setenv("HOME", s.dir)
	t.Setenv("PATH", "")
	testenv.Must(t, os.Mkdir(s.path(".ssh"), 0o700))
	s.write(".ssh/id_ed25519", testenv.ReadFile(t, s.key))
	s.write(".ssh/known_hosts", s.known)
	dialer := func() *remote.Dialer {
		d := s.dialer()
		d.Config = ""
		return d
	}
	target := remote.Target{Address: s.server.Address}
	s.reaches(dialer(), target)
	s.sshd.Set("Ciphers aes128-ctr", "MACs umac-128@openssh.com")
	_, err := dialer().Await(t.Context(), target)
	s.isProblem(err, unreachable, "OpenSSH's client is needed")
	s.write(".ssh/config", "")
	s.fails(dialer(), target, invalid, "install OpenSSH's client")
}

// OpenSSH 9.2 would append to the unfinished line, and so break both entries.
func TestANewHostKeyGetsALineOfItsOwn(t *testing.T) {
	s := newSetup(t)
	knownAs("other OTHER", "StrictHostKeyChecking accept-new")(s)
	s.reaches(s.dialer(), s.target())
	testenv.Contains(t, s.knownNow(), s.known+"\n"+s.server.Name()+" ")
}

func TestClosingEndsOurSSHButNotTheUsers(t *testing.T) {
	s := newSetup(t)
	t.Setenv("TMPDIR", t.TempDir())
	s.onlySSH()
	other := s.newHost("LogLevel VERBOSE")
	s.leaveOnlyAMaster()
	d := s.dialer()
	s.reaches(d, s.target())
	conn := s.reaches(d, remote.Target{Address: other.Address})
	d.Close()
	testenv.Must(t, apiserver.Poll(t.Context(), func() (bool, error) { return strings.Contains(other.Log(), "Disconnected from"), nil }))
	left, err := filepath.Glob(filepath.Join(os.TempDir(), "*"))
	testenv.Must(t, err)
	testenv.Equal(t, "temporary files", left, nil)
	_, err = conn.Run(t.Context(), remote.Script{Text: "true"})
	testenv.Equal(t, "a script fails", err != nil, true)
	testenv.Must(t, s.openSSH().Run())
}

func TestAStalledProxyCommandIsHeard(t *testing.T) {
	slow(t)
	eachClient(t, func(s *setup) {
		wait := "echo open the link >&2; until [ -e " + s.path("signed-in") + " ]; do sleep 0.1; done; exec "
		s.set("ProxyCommand %s", s.script("proxy", wait+s.sshd.Command()))
		d := s.dialer()
		var person sync.WaitGroup
		person.Go(func() {
			err := apiserver.Poll(s.Context(), func() (bool, error) {
				return strings.Contains(s.terminal.noted(), "box: open the link"), nil
			})
			s.write("signed-in", "")
			testenv.Must(s, err)
		})
		s.reaches(d, s.target())
		person.Wait()
	})
}

// relay passes one connection on until it is muted. It hangs up on the one before, as a busy sshd may.
func relay(t *testing.T, address string, muted *atomic.Bool) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		first, _ := listener.Accept()
		_ = first.Close()
		client, _ := listener.Accept()
		server, _ := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		go func() { _, _ = io.Copy(server, client) }()
		buffer := make([]byte, 1<<15)
		for n, err := server.Read(buffer); err == nil && !muted.Load(); n, err = server.Read(buffer) {
			_, _ = client.Write(buffer[:n])
		}
	}()
	return listener.Addr().String()
}

func TestADroppedHandshakeIsRetriedAndSilenceIsNoticed(t *testing.T) {
	slow(t)
	s := newSetup(t)
	s.set("ServerAliveInterval 1\nStrictHostKeyChecking accept-new")
	var muted atomic.Bool
	conn := s.reaches(s.dialer(), remote.Target{Address: relay(t, s.server.Address, &muted)})
	_, err := conn.Run(t.Context(), remote.Script{
		Text:    "echo ready; while sleep 0.1; do echo; done",
		OnReady: func() { muted.Store(true) },
	})
	s.isProblem(err, "ConnectionLost")
}
