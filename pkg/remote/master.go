package remote

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// supervise runs ssh, and ends it when descriptor 3 is closed without a word, as happens even if we are
// killed. $0 is its directory. Ctrl-C does not reach ssh, since we still need it to clean up.
const supervise = `trap '' INT
(read -r _ <&3 || kill $$; rm -rf "$0") >/dev/null 2>&1 &
exec "$@" 3<&-`

// startMaster logs in with an ssh that stays, so that all commands and tunnels share its connection.
// via is the transport to the jump host, if there is one.
func (s *systemSSH) startMaster(ctx context.Context, via transport, said *narrator) error {
	socket := filepath.Join(s.dir, "s")
	args := slices.Concat([]string{"-N"}, options("ControlMaster=yes", "ControlPath="+quotePaths(socket)))
	if s.hop.jump != nil {
		// This makes ssh speak on its input and output, so the jump host's one connection serves it too.
		args = append(args, options("ProxyCommand=-", "ProxyUseFdpass=no")...)
	}
	ssh := s.hop.ssh(ctx, append(args, s.options...))
	master := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", append([]string{"-c", supervise, s.dir}, ssh.Args...)...)
	watched, leash, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = watched.Close() }()
	context.AfterFunc(s.life, func() { _ = leash.Close() })
	master.ExtraFiles = []*os.File{watched}
	stdin, stdout, err := startWithPipes(master, said)
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = master.Wait()
		_, _ = io.WriteString(leash, "ended\n")
		close(exited)
		s.end()
	}()
	if s.hop.jump != nil {
		if err := s.relay(ctx, via, stdin, stdout); err != nil {
			return err
		}
	}

	// ssh makes the socket once it has logged in.
	for !exists(socket) {
		select {
		case <-exited:
			return errSSHFailed
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	s.masterLog = &said.tail
	s.useMaster(socket)
	return nil
}

// relay joins the master's input and output to the host's SSH port, by way of the jump host.
func (s *systemSSH) relay(ctx context.Context, via transport, stdin io.WriteCloser, stdout io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, s.hop.connectTimeout())
	defer cancel()
	stream, err := via.dial(ctx, s.hop.address())
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stream, stdout)
		_ = stream.Close()
	}()
	go func() {
		_, _ = io.Copy(stdin, stream)
		_ = stdin.Close()
	}()
	return nil
}

// useMaster sends all further commands through a master's socket. If the master does not take one, ssh
// would log in anew. It is given a ProxyCommand that only prints notSent instead.
//
// x/crypto can speak to a master directly, but OpenSSH 9.2's master exits when such a client leaves
// after a refused tunnel, which would end the user's own sessions.
func (s *systemSSH) useMaster(socket string) {
	s.options = slices.Concat(
		options("ControlMaster=no", "ControlPath="+quotePaths(socket)),
		options("ProxyCommand=/bin/sh -c 'echo "+s.notSent+" >&2'", "ProxyUseFdpass=no"),
		s.hop.sessionOptions())
	s.shared = true
}

// joinUsersMaster returns a transport through the ControlMaster that the user has running for a host, or nil.
// A host with an expected key gets none, since that master may lead to the address's previous owner.
func (d *Dialer) joinUsersMaster(ctx context.Context, h *hop) transport {
	socket := h.value("controlpath")
	if !canMultiplex || h.expected.given() || !exists(socket) {
		return nil
	}
	s := newSystemSSH(d.life(), h, "")
	s.useMaster(socket)
	if h.ssh(ctx, append([]string{"-O", "check"}, s.options...)).Run() != nil {
		_ = s.Close()
		return nil
	}
	return s
}
