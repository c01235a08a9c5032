package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/once"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Dialer opens connections, one for each host, and is safe for concurrent use.
type Dialer struct {
	// Key is offered to every host, and Config and KnownHosts replace ssh's own files.
	Key, Config, KnownHosts string
	AcceptNew               bool
	// DryRun accepts new host keys without recording them.
	DryRun   bool
	Terminal Terminal

	pool pool
	// unlocked has the keys whose passphrase has been asked for, by path.
	unlocked once.Map[ssh.Signer]
	// passwords has the login password of each host that took one, for connecting again.
	passwords sync.Map
	// noPasswords is set once the user has declined to give one.
	noPasswords atomic.Bool
	// notedReasons has the reasons for using ssh that the user has been told.
	notedReasons sync.Map
	// noMultiplexing lets tests use ssh as on Windows.
	noMultiplexing bool

	// asking lets one question through at a time, and guards acceptedKeys, the new host keys of this run.
	asking       sync.Mutex
	acceptedKeys map[string]bool
	// sudo guards sudoPassword, which is the last one that worked.
	sudo         sync.Mutex
	sudoPassword string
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
	if _, err := d.open(ctx, c.hop, 0); err != nil {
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
	cause := plan.Failf(reason.Unreachable, "%s does not answer", target.Address).Thenf(plan.RunAgain)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		way, err := d.open(ctx, c.hop, 0)
		switch {
		case err == nil && way.answers(ctx):
			return c, nil
		case err == nil || ctx.Err() != nil:
		case plan.ReasonOf(err) == reason.Unreachable && !errors.Is(err, errIncompatible):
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
	h, err := d.route(ctx, target, 0)
	if err != nil {
		return nil, err
	}
	return &conn{dialer: d, hop: h, user: h.user, address: h.host}, nil
}

// open returns a live transport to a host, or to this computer if that is nil. It connects if there is none.
// spare is 0 for the host's one connection, and numbers the further ones that MaxSessions can force.
func (d *Dialer) open(ctx context.Context, h *hop, spare int) (transport, error) {
	if d.life().Err() != nil {
		return nil, errClosed
	}
	if h == nil {
		return local{d.life()}, nil
	}
	return d.pool.get(ctx, fmt.Sprint(h.id(), spare), h.isJump, func() (transport, error) {
		if spare == 0 {
			if shared := d.joinUsersMaster(ctx, h); shared != nil {
				return shared, nil
			}
		}
		return d.connect(ctx, h)
	})
}

// openJump returns a live transport to the jump host before a host, or to this computer if it has none.
func (d *Dialer) openJump(ctx context.Context, h *hop) (transport, error) {
	way, err := d.open(ctx, h.jump, 0)
	if err != nil && h.jump != nil {
		return nil, fmt.Errorf("jump host: %w", err)
	}
	return way, err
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
