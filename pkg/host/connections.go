package host

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Dialer opens connections to hosts. *remote.Dialer is the real one.
type Dialer interface {
	Dial(ctx context.Context, target remote.Target) (remote.Conn, error)
}

// Connections holds a run's connections to hosts, and its locks on them. It is safe for concurrent use.
type Connections struct {
	dialer Dialer

	// mu guards the maps.
	mu    sync.Mutex
	conns map[remote.Target]remote.Conn
	// locks are by machine, not by route, so that a run never waits for itself on a host with two jobs.
	locks map[string]*machineLock
}

// machineLock is taken by the first change of a machine, and held until the run ends.
type machineLock struct {
	mu   sync.Mutex
	held *remote.Lock
}

// NewConnections returns connections that are opened when they are first needed.
func NewConnections(dialer Dialer) *Connections {
	return &Connections{dialer: dialer, conns: map[remote.Target]remote.Conn{}, locks: map[string]*machineLock{}}
}

// Observe reads a host's facts. It calls waiting if a step of another run is still at work there.
func (c *Connections) Observe(ctx context.Context, route remote.Target, query Query, waiting func()) (Facts, error) {
	conn, err := c.dial(ctx, route)
	if err != nil {
		return Facts{}, err
	}
	return gatherFacts(ctx, conn, query, waiting)
}

func (c *Connections) dial(ctx context.Context, route remote.Target) (remote.Conn, error) {
	c.mu.Lock()
	conn := c.conns[route]
	c.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	conn, err := c.dialer.Dial(ctx, route)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns[route] = conn
	return conn, nil
}

func (c *Connections) lockOf(machine string) *machineLock {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.locks[machine] == nil {
		c.locks[machine] = &machineLock{}
	}
	return c.locks[machine]
}

// Handle acts on one host. Making one does nothing, so a planner may.
type Handle struct {
	connections      *Connections
	route            remote.Target
	machine, lastRun string
}

// Handle returns the means to act on the host that has given those facts.
func (c *Connections) Handle(route remote.Target, facts Facts) Handle {
	return Handle{connections: c, route: route, machine: facts.identity(), lastRun: facts.LastRun}
}

// Run runs a script that changes nothing, and returns what it printed.
func (h Handle) Run(ctx context.Context, s remote.Script) (string, error) {
	conn, err := h.connections.dial(ctx, h.route)
	if err != nil {
		return "", err
	}
	return conn.Run(ctx, s)
}

// Stream is Run for a script that prints any amount, of any bytes.
func (h Handle) Stream(ctx context.Context, s remote.Script, stdout io.Writer) error {
	conn, err := h.connections.dial(ctx, h.route)
	if err != nil {
		return err
	}
	return conn.Stream(ctx, s, stdout)
}

// Lock takes the host for this run. It fails if another run has changed the host since its facts were read.
func (h Handle) Lock(ctx context.Context) error {
	_, err := h.lock(ctx)
	return err
}

func (h Handle) lock(ctx context.Context) (*remote.Lock, error) {
	conn, err := h.connections.dial(ctx, h.route)
	if err != nil {
		return nil, err
	}
	lock := h.connections.lockOf(h.machine)
	lock.mu.Lock()
	defer lock.mu.Unlock()
	if lock.held == nil {
		lock.held, err = remote.Acquire(ctx, conn, h.lastRun)
	}
	return lock.held, err
}

// unlock lets go of a host that has restarted, and so has forgotten its lock.
func (h Handle) unlock() {
	lock := h.connections.lockOf(h.machine)
	lock.mu.Lock()
	defer lock.mu.Unlock()
	if lock.held != nil {
		lock.held.Release()
	}
}

// RunLocked runs a script that changes the host. The script finishes even if this run is killed.
func (h Handle) RunLocked(ctx context.Context, s remote.Script) error {
	lock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	plan.Doing(ctx, s.Name)
	return lock.Change(ctx, s)
}

// Tunnel connects to an address as the host would.
func (h Handle) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	conn, err := h.connections.dial(ctx, h.route)
	if err != nil {
		return nil, err
	}
	return conn.Tunnel(ctx, address)
}

// DialPort connects to a port of the host on the way that SSH took, without a tunnel through the host itself.
func (h Handle) DialPort(ctx context.Context, port string) (net.Conn, error) {
	conn, err := h.connections.dial(ctx, h.route)
	if err != nil {
		return nil, err
	}
	return conn.DialPort(ctx, port)
}
