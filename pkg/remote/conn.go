// Package remote runs scripts as root on hosts: over SSH, or on this computer.
package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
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
	stdin          io.Reader
	stdout, stderr io.Writer
}

// errNotSent marks a failure that came before the host was given anything to run.
var errNotSent = errors.New("open a session")

// conn is the Conn of a Dialer.
type conn struct {
	dialer *Dialer
	// route has the jump hosts and then the host itself. It is empty for this computer.
	route         []*hop
	user, address string
	// shell is the way to root, once the first script has found it.
	shell atomic.Pointer[shell]
}

func (c *conn) Address() string { return c.address }

func (c *conn) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	return c.dialer.dialFrom(ctx, c.route, address)
}

func (c *conn) DialPort(ctx context.Context, port string) (net.Conn, error) {
	jumps := c.route[:max(0, len(c.route)-1)]
	return c.dialer.dialFrom(ctx, jumps, net.JoinHostPort(cmp.Or(c.address, "localhost"), port))
}

// dialFrom connects to an address from the last host of a route.
func (d *Dialer) dialFrom(ctx context.Context, route []*hop, address string) (net.Conn, error) {
	way, err := d.open(ctx, route)
	if err != nil {
		return nil, err
	}
	tunnel, err := way.dial(ctx, address)
	if !errors.Is(err, errNotSent) {
		return tunnel, err
	}
	way, err = d.open(ctx, route)
	if err != nil {
		return nil, err
	}
	return way.dial(ctx, address)
}

// execute runs a command, and returns the transport that carried it. A connection often turns out
// to be dead only when it is used, so it is opened again if the host has not been sent the command.
func (c *conn) execute(ctx context.Context, command string, streams streams) (transport, int, error) {
	for reopened := false; ; reopened = true {
		way, err := c.dialer.open(ctx, c.route)
		if err != nil {
			return nil, 0, err
		}
		status, err := way.execute(ctx, command, streams)
		if err == nil {
			return way, status, nil
		}
		if reopened || !errors.Is(err, errNotSent) {
			return nil, 0, connectionLost(err)
		}
	}
}

func connectionLost(cause error) error {
	return plan.Failf(reasonConnectionLost, "the connection was lost: %w", cause).Thenf(plan.RunAgain)
}

// feed copies a command's input, until that or the context ends. It has no error to report:
// a command that stops reading tells by its status.
func feed(ctx context.Context, pipe io.WriteCloser, input io.Reader) {
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	_, _ = io.Copy(pipe, input)
	_ = pipe.Close()
}
