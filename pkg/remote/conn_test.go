//go:build linux

package remote_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// eachTransport runs a test with a connection of every kind to a host with the given lines of sshd_config.
func eachTransport(t *testing.T, settings string, test func(*setup, remote.Conn)) {
	t.Parallel()
	for _, kind := range []string{"built-in", "our master", "the master of the user", "no master"} {
		t.Run(kind, func(t *testing.T) {
			if testing.Short() && kind != "built-in" {
				t.Skip("starts ssh for each command")
			}
			s := newSetup(t)
			s.sshd.Set(settings)
			if kind != "built-in" {
				s.onlySSH()
			}
			if kind == "the master of the user" {
				s.leaveOnlyAMaster()
			}
			d := s.dialer()
			if kind == "no master" {
				d.WithoutMultiplexing()
			}
			test(s, s.reaches(d, s.target()))
		})
	}
}

const noisyLogin = `ForceCommand echo welcome; echo noise >&2; umask 077; ` +
	`eval "$SSH_ORIGINAL_COMMAND"; status=$?; echo goodbye; exit $status`

func TestScriptsAreShieldedFromTheLogin(t *testing.T) {
	eachTransport(t, noisyLogin, func(s *setup, conn remote.Conn) {
		output, err := conn.Run(s.Context(), remote.Script{Text: "cat\numask\necho \"$LC_ALL\""})
		testenv.Must(s, err)
		testenv.Equal(s, "the output", output, "0022\nC\n")

		_, err = conn.Run(s.Context(), remote.Script{
			Name:    "try",
			Text:    "seq 100 >&2; echo token hunter2 >&2; false; echo on >&2",
			Secrets: []string{"hunter2"},
		})
		s.isProblem(err, "CommandFailed", "try: exit status 1", "| 100\n  | token ***")
		testenv.Lacks(s, err.Error(), "hunter2", "noise", "| 50", "| on")

		// ssh has this status for its own failures.
		_, err = conn.Run(s.Context(), remote.Script{Text: "exit 255"})
		s.isProblem(err, "CommandFailed", "exit status 255")
	})
}

func TestLargeDataStreamsBothWays(t *testing.T) {
	data := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	eachTransport(t, noisyLogin+"\nRekeyLimit 2M", func(s *setup, conn remote.Conn) {
		var copied bytes.Buffer
		testenv.Must(s, conn.Stream(s.Context(), remote.Script{Text: "cat", Input: bytes.NewReader(data)}, &copied))
		testenv.Equal(s, "the copy is the same", bytes.Equal(copied.Bytes(), data), true)

		_, err := conn.Run(s.Context(), remote.Script{Text: "cat /dev/zero"})
		s.isProblem(err, "OutputTooLarge", "4 MiB")
		s.works(conn)
	})
}

func TestAStreamEndsWithItsReaderWriterOrContext(t *testing.T) {
	eachTransport(t, "", func(s *setup, conn remote.Conn) {
		broken := errors.New("the disk has failed")
		err := conn.Stream(s.Context(), remote.Script{Text: "cat", Input: iotest.ErrReader(broken)}, io.Discard)
		testenv.Contains(s, fmt.Sprint(err), broken.Error())

		reader, full := io.Pipe()
		reader.CloseWithError(broken)
		err = conn.Stream(s.Context(), remote.Script{Text: "yes"}, full)
		testenv.Contains(s, fmt.Sprint(err), broken.Error())

		ctx, cancel := context.WithCancel(s.Context())
		_, err = conn.Run(ctx, remote.Script{Text: "echo ready; while sleep 0.1; do echo; done", OnReady: cancel})
		testenv.Equal(s, "cancelled", errors.Is(err, context.Canceled), true)
		s.works(conn)
	})
}

func TestTunnels(t *testing.T) {
	eachTransport(t, "", func(s *setup, conn remote.Conn) {
		tunnel, err := conn.Tunnel(s.Context(), s.server.Address)
		testenv.Must(s, err)
		greeting, err := bufio.NewReader(tunnel).ReadString('\n')
		testenv.Must(s, errors.Join(err, tunnel.Close()))
		testenv.Contains(s, greeting, "SSH-2.0-OpenSSH")

		_, err = conn.Tunnel(s.Context(), "127.0.0.1:1")
		testenv.Contains(s, fmt.Sprint(err), "refused")
		testenv.Equal(s, "sshd is blamed", errors.Is(err, remote.ErrNoForwarding), false)
		s.works(conn)
	})
}

func TestARefusedTunnelNamesTheSetting(t *testing.T) {
	eachTransport(t, "DisableForwarding yes", func(s *setup, conn remote.Conn) {
		_, err := conn.Tunnel(s.Context(), s.server.Address)
		s.isProblem(err, "NoForwarding", "DisableForwarding")
		testenv.Equal(s, "the cause", errors.Is(err, remote.ErrNoForwarding), true)

		direct, err := conn.DialPort(s.Context(), s.server.Port())
		testenv.Must(s, err)
		testenv.Must(s, direct.Close())
		s.works(conn)
	})
}

// withLockDir keeps the lock's files in a directory of the test.
type withLockDir struct {
	remote.Conn
	dir string
}

func (c withLockDir) Run(ctx context.Context, script remote.Script) (string, error) {
	script.Text = strings.ReplaceAll(script.Text, "/run/kubectl-machines", c.dir)
	return c.Conn.Run(ctx, script)
}

func TestALockKeepsOutStalePlansAndEndsWithAReboot(t *testing.T) {
	t.Parallel()
	eachClient(t, func(s *setup) {
		s.sshd.Set("MaxSessions 1") // The lock takes the only session.
		conn := withLockDir{s.reaches(s.dialer(), s.target()), s.path("run")}
		acquire := func() *remote.Lock {
			output, lastRun, err := remote.Look(s.Context(), conn, remote.Script{Text: "echo facts"}, nil)
			testenv.Must(s, err)
			testenv.Equal(s, "the output", output, "facts\n")
			lock, err := remote.Acquire(s.Context(), conn, lastRun)
			testenv.Must(s, err)
			return lock
		}
		change := remote.Script{Name: "change", Text: "echo changed >>" + s.path("changes")}

		lock := acquire()
		testenv.Must(s, lock.Change(s.Context(), change))
		lock.Release()
		s.isProblem(lock.Change(s.Context(), change), "Locked", "released")
		_, err := remote.Acquire(s.Context(), conn, "")
		s.isProblem(err, "Locked", "since the plan was made")

		lock = acquire()
		testenv.Must(s, lock.Change(s.Context(), remote.Script{Text: "rm -r " + s.path("run")}))
		s.isProblem(lock.Change(s.Context(), change), "CommandFailed", "restarted")
		lock.Release()
		testenv.Must(s, acquire().Change(s.Context(), change))
		testenv.Equal(s, "changes", testenv.ReadFile(s, s.path("changes")), "changed\nchanged\n")
	})
}
