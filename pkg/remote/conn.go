// Package remote runs scripts as root on hosts: over SSH, or on this computer.
package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Conn is a connection to one host, and is safe for concurrent use. If it has died, the next call
// opens it again. A script is never repeated: after a lost connection it may still be running.
type Conn interface {
	// Run runs a script as root, and returns what it printed. More than 4 MiB of output is an error.
	Run(ctx context.Context, script Script) (string, error)
	// Stream runs a script as root, and copies what it prints to stdout, byte for byte and at any size.
	Stream(ctx context.Context, script Script, stdout io.Writer) error
	// Tunnel connects to an address as the host would.
	Tunnel(ctx context.Context, address string) (net.Conn, error)
	// DialPort connects to a port of the host on the way that SSH took, without a tunnel through the host itself.
	DialPort(ctx context.Context, port string) (net.Conn, error)
	// Address is the name or address that ssh_config led to. It is empty for this computer.
	Address() string
}

// transport is one open way to a host. Once it has died, it stays dead.
type transport interface {
	// execute runs a command in the login shell, and returns its exit status.
	execute(ctx context.Context, command string, streams streams) (status int, err error)
	// dial connects to an address from the host.
	dial(ctx context.Context, address string) (net.Conn, error)
	// answers makes a round trip to the host, and closes the transport if that fails.
	answers(ctx context.Context) bool
	// closed reports whether the transport is known to have died.
	closed() bool
	io.Closer
}

// streams are a command's input and output.
type streams struct {
	// text is the start of the input.
	text string
	// more is optional. It follows once began is closed, since the shell would read ahead into it.
	more           io.Reader
	began          <-chan struct{}
	stdout, stderr io.Writer
}

// feed writes a command's input, until that or the context ends. It has no error to report:
// a command that stops reading tells by its status.
func (s streams) feed(ctx context.Context, stdin io.WriteCloser) {
	closeInput := sync.OnceFunc(func() { _ = stdin.Close() })
	defer closeInput()
	defer context.AfterFunc(ctx, closeInput)()
	_, _ = io.WriteString(stdin, s.text)
	if s.more == nil {
		return
	}
	select {
	case <-s.began:
		if ctx.Err() == nil {
			_, _ = io.Copy(stdin, s.more)
		}
	case <-ctx.Done():
	}
}

// With these errors the host has been given nothing, so it is safe to try again.
var (
	errNotSent        = errors.New("the connection has died")
	errSessionRefused = errors.New("sshd refuses a session")
)

// conn is the Conn of a Dialer.
type conn struct {
	dialer *Dialer
	// hop is nil for this computer.
	hop           *hop
	user, address string
	// shell is the way to root, once the first script has found it.
	shell atomic.Pointer[shell]
}

func (c *conn) Address() string { return c.address }

func (c *conn) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	return c.dialer.dialFrom(ctx, c.hop, address)
}

func (c *conn) DialPort(ctx context.Context, port string) (net.Conn, error) {
	if c.hop == nil {
		return c.Tunnel(ctx, net.JoinHostPort("localhost", port))
	}
	return c.dialer.dialFrom(ctx, c.hop.jump, net.JoinHostPort(c.address, port))
}

// dialFrom connects to an address from a host, or from this computer if that is nil.
func (d *Dialer) dialFrom(ctx context.Context, from *hop, address string) (net.Conn, error) {
	for reopened := false; ; reopened = true {
		way, err := d.open(ctx, from, 0)
		if err != nil {
			return nil, err
		}
		tunnel, err := way.dial(ctx, address)
		if reopened || !errors.Is(err, errNotSent) {
			return tunnel, err
		}
	}
}

// spareConnections is how many more a host gets if its MaxSessions leaves no room for a script beside the lock.
const spareConnections = 2

// execute runs a command, and returns the transport that carried it. A connection often turns out
// to be dead only when it is used, so it is opened again if the host has not been sent the command.
func (c *conn) execute(ctx context.Context, command string, streams streams) (transport, int, error) {
	spare, reopened := 0, false
	for {
		way, err := c.dialer.open(ctx, c.hop, spare)
		if err != nil {
			return nil, 0, err
		}
		status, err := way.execute(ctx, command, streams)
		switch {
		case err == nil:
			return way, status, nil
		case errors.Is(err, errSessionRefused) && spare < spareConnections:
			spare++
		case errors.Is(err, errSessionRefused):
			return nil, 0, plan.Failf(reason.NoShell, "%w", err).Thenf("check MaxSessions in its sshd_config")
		case errors.Is(err, errNotSent) && !reopened:
			reopened = true
		default:
			return nil, status, connectionLost(err)
		}
	}
}

func connectionLost(cause error) error {
	return plan.Failf(reason.ConnectionLost, "the connection was lost: %w", cause).Thenf(plan.RunAgain)
}
