package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// systemSSH is the transport that runs the user's ssh for each command and each tunnel.
type systemSSH struct {
	hop     *hop
	options []string
	// shared is set if they go through a master, and so need no login of their own.
	shared bool
	// masterLog is what the master says. It is nil unless we have started one.
	masterLog *tail
	// notSent is what ssh prints if the master has not taken a command.
	notSent string
	// forwards is set once a tunnel has opened.
	forwards atomic.Bool
	// dir is optional, and holds the transport's files.
	dir string
	// life ends when the transport does.
	life context.Context
	end  context.CancelFunc
}

// sshFailure is ssh's exit status for its own errors. A command can have it too.
const sshFailure = 255

var errSSHFailed = errors.New("ssh has failed")

func newSystemSSH(life context.Context, h *hop, dir string) *systemSSH {
	s := &systemSSH{hop: h, dir: dir, notSent: rand.Text()}
	s.life, s.end = context.WithCancel(life)
	return s
}

func (s *systemSSH) closed() bool { return s.life.Err() != nil }

func (s *systemSSH) Close() error {
	s.end()
	return os.RemoveAll(s.dir)
}

func (s *systemSSH) answers(ctx context.Context) bool {
	probe := ctx
	if s.shared {
		var cancel context.CancelFunc
		probe, cancel = context.WithTimeout(ctx, s.hop.alivePatience())
		defer cancel()
	}
	_, err := s.execute(probe, "true", streams{stdout: io.Discard, stderr: io.Discard})
	if err == nil || errors.Is(err, errSessionRefused) {
		return true
	}
	if ctx.Err() == nil {
		_ = s.Close()
	}
	return false
}

// refusedByPeer is how a master's client says that the host has refused a session or a tunnel.
const refusedByPeer = "Session open refused by peer"

func (s *systemSSH) execute(ctx context.Context, command string, streams streams) (int, error) {
	if s.closed() {
		return 0, errNotSent
	}
	ctx, cancel := within(ctx, s.life)
	defer cancel()
	var said tail
	streams.stderr = io.MultiWriter(streams.stderr, &said)
	status, err := runProcess(ctx, s.hop.ssh(ctx, s.options, command), streams)
	// The error leaves out what was said, since the script's part of that may hold secrets.
	switch notSent := strings.Contains(said.String(), s.notSent); {
	case notSent && strings.Contains(said.String(), refusedByPeer):
		return 0, errSessionRefused
	case notSent:
		_ = s.Close()
		return 0, errNotSent
	case err != nil || status == sshFailure:
		return status, errSSHFailed
	default:
		return status, nil
	}
}

func (s *systemSSH) dial(ctx context.Context, address string) (net.Conn, error) {
	failuresBefore := s.masterFailures()
	tunnel, said, err := s.openTunnel(ctx, address)
	if !errors.Is(err, errSSHFailed) {
		return tunnel, err
	}
	if s.closed() || strings.Contains(said, s.notSent) {
		_ = s.Close()
		return nil, errNotSent
	}
	var cause string
	switch {
	case !s.shared:
		cause = lastFailure(said)
	case s.masterLog != nil:
		cause = s.awaitMasterFailure(ctx, failuresBefore)
	case !s.forwardsToItself(ctx):
		cause = prohibited
	}
	switch {
	case strings.HasPrefix(cause, prohibited):
		return nil, noForwarding(address)
	case cause == "":
		return nil, fmt.Errorf("ssh cannot open a tunnel to %s: it was refused, or timed out", address)
	default:
		return nil, fmt.Errorf("ssh cannot open a tunnel to %s: %s", address, cause)
	}
}

// openTunnel runs ssh -W, and waits until its debug output says that the host has opened the tunnel.
func (s *systemSSH) openTunnel(ctx context.Context, address string) (tunnel net.Conn, said string, err error) {
	if s.closed() {
		return nil, "", errSSHFailed
	}
	log := &tunnelLog{opened: make(chan struct{})}
	stream, err := startStream(s.life, log, func(ctx context.Context) *exec.Cmd {
		return s.hop.ssh(ctx, slices.Concat(options("LogLevel=DEBUG2"), []string{"-W", address}, s.options))
	})
	if err != nil {
		return nil, "", err
	}
	select {
	case <-log.opened:
	case <-stream.exited:
	case <-ctx.Done():
		_ = stream.Close()
		return nil, "", ctx.Err()
	}
	if !tunnelOpened.MatchString(log.String()) {
		return nil, log.String(), errSSHFailed
	}
	s.forwards.Store(true)
	return stream, "", nil
}

var (
	tunnelOpened = regexp.MustCompile(`master session id|channel \d+: open confirm`)
	tunnelFailed = regexp.MustCompile(`open failed: ([^\r\n]*)[\r\n]`)
)

const prohibited = "administratively prohibited"

// tunnelLog is the stderr of ssh -W, until the tunnel has opened.
type tunnelLog struct {
	tail
	opened chan struct{}
	isOpen bool
}

func (l *tunnelLog) Write(data []byte) (int, error) {
	if l.isOpen {
		return len(data), nil
	}
	_, _ = l.tail.Write(data)
	if tunnelOpened.MatchString(l.String()) {
		l.isOpen = true
		close(l.opened)
	}
	return len(data), nil
}

// lastFailure returns why the host refused the last tunnel in a log, or "".
func lastFailure(log string) string {
	failures := tunnelFailed.FindAllStringSubmatch(log, -1)
	if len(failures) == 0 {
		return ""
	}
	return failures[len(failures)-1][1]
}

// masterFailures counts the refused tunnels that our master has reported.
func (s *systemSSH) masterFailures() int {
	if s.masterLog == nil {
		return 0
	}
	return len(tunnelFailed.FindAllStringIndex(s.masterLog.String(), -1))
}

// awaitMasterFailure returns why a tunnel was refused. Only the master says so, on a stream of its own.
func (s *systemSSH) awaitMasterFailure(ctx context.Context, before int) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for s.masterFailures() == before {
		if !sleep(ctx, 5*time.Millisecond) {
			return ""
		}
	}
	return lastFailure(s.masterLog.String())
}

// forwardsToItself finds out whether sshd forwards at all, by asking for its own port.
// The user's master tells only its own terminal why a tunnel was refused.
func (s *systemSSH) forwardsToItself(ctx context.Context) bool {
	if s.forwards.Load() {
		return true
	}
	var output tail
	_, _ = s.execute(ctx, "printenv SSH_CONNECTION", streams{stdout: &output, stderr: io.Discard})
	words := strings.Fields(output.String())
	if len(words) < 4 {
		return true // A host without a shell is a jump host, which is there to forward.
	}
	tunnel, _, err := s.openTunnel(ctx, net.JoinHostPort(words[len(words)-2], words[len(words)-1]))
	if err == nil {
		_ = tunnel.Close()
	}
	return !errors.Is(err, errSSHFailed)
}
