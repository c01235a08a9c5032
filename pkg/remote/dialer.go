package remote

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Terminal asks the user.
type Terminal interface {
	CanAsk() bool
	Confirm(ctx context.Context, question string) error
	AskSecret(ctx context.Context, question string) (string, error)
	Note(text string)
}

// Dialer opens connections, one for each host, and is safe for concurrent use.
type Dialer struct {
	// Key is offered to every host, and Config and KnownHosts replace ssh's own files.
	Key, Config, KnownHosts string
	AcceptNew               bool
	// DryRun accepts new host keys without recording them.
	DryRun   bool
	Terminal Terminal

	pool     pool
	hostKeys memo[*hostKeys]
	agents   memo[[]ssh.Signer]
	unlocked memo[ssh.Signer]

	// asking lets one question through at a time.
	asking sync.Mutex
	// sudo guards sudoPassword, which is the last one that worked.
	sudo         sync.Mutex
	sudoPassword string
}

// memo makes each value once.
type memo[T any] struct{ values sync.Map }

func (m *memo[T]) get(key string, produce func() (T, error)) (T, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(produce))
	return once.(func() (T, error))()
}

// Close ends all connections, and with them all locks.
func (d *Dialer) Close() { d.pool.close() }

// life ends when the Dialer is closed.
func (d *Dialer) life() context.Context { return d.pool.context() }

// Dial returns a connection to a host that has let us in.
func (d *Dialer) Dial(ctx context.Context, target Target) (Conn, error) {
	c, err := d.newConn(ctx, target)
	if err != nil {
		return nil, err
	}
	if _, err := d.open(ctx, c.route); err != nil {
		return nil, err
	}
	return c, nil
}

// Await is Dial for a host that may not be up yet, such as a new server or one that reboots.
// It tries until the context ends, but never repeats a refused login or host key.
// A host that has yet to go down answers too, so after a reboot compare its boot ID.
func (d *Dialer) Await(ctx context.Context, target Target) (Conn, error) {
	c, err := d.newConn(ctx, target)
	if err != nil {
		return nil, err
	}
	cause := plan.Failf(Unreachable, "%s does not answer", target.Address).Thenf(plan.RunAgain)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		way, err := d.open(ctx, c.route)
		switch {
		case err == nil && way.answers(ctx):
			return c, nil
		case err == nil || ctx.Err() != nil:
		case plan.ReasonOf(err) == Unreachable:
			cause = err
		default:
			return nil, err
		}
		if !sleep(ctx, pause) {
			return nil, fmt.Errorf("%w (stopped waiting: %w)", cause, ctx.Err())
		}
	}
}

func (d *Dialer) newConn(ctx context.Context, target Target) (*conn, error) {
	if target.Address == "" {
		return &conn{dialer: d, user: account().Username}, nil
	}
	route, err := d.route(ctx, target, 0)
	if err != nil {
		return nil, err
	}
	host := route[len(route)-1]
	return &conn{dialer: d, route: route, user: host.user, address: host.host}, nil
}

// open returns a live transport to the last host of a route, and connects to each host that has none.
func (d *Dialer) open(ctx context.Context, route []*hop) (transport, error) {
	if d.life().Err() != nil {
		return nil, errClosed
	}
	var way transport = local{d.life()}
	var name string
	for i, h := range route {
		isJump := i < len(route)-1
		name += fmt.Sprintln(h, h.value("proxycommand"), h.hostKey)
		via := way
		var err error
		way, err = d.pool.get(ctx, name, isJump, func() (transport, error) { return d.connect(ctx, h, via) })
		if err != nil && isJump {
			return nil, fmt.Errorf("jump host: %w", err)
		}
		if err != nil {
			return nil, err
		}
	}
	return way, nil
}

func (d *Dialer) askSecret(ctx context.Context, question string) (string, error) {
	d.asking.Lock()
	defer d.asking.Unlock()
	return d.Terminal.AskSecret(ctx, question)
}

// sleep waits, and reports whether the context is still alive.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
