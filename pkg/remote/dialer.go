// Package remote runs scripts as root on hosts: over SSH, or on this computer.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"syscall"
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

	connections memo[*ssh.Client]
	hostKeys    memo[*hostKeys]
	agents      memo[[]ssh.Signer]
	unlocked    memo[ssh.Signer]

	// asking lets one question through at a time, and guards sudoPassword.
	asking       sync.Mutex
	sudoPassword string
	closers      sync.Map
}

// memo makes each value once.
type memo[T any] struct{ values sync.Map }

func (m *memo[T]) get(key string, produce func() (T, error)) (T, error) {
	once, _ := m.values.LoadOrStore(key, sync.OnceValues(produce))
	return once.(func() (T, error))()
}

// Close ends all connections.
func (d *Dialer) Close() {
	d.closers.Range(func(closer, _ any) bool {
		_ = closer.(io.Closer).Close()
		return true
	})
}

// Dial returns a host that has let us in.
func (d *Dialer) Dial(ctx context.Context, target Target) (*Host, error) {
	if target.Address == "" {
		return &Host{dialer: d, user: account().Username}, nil
	}
	hops, err := d.route(ctx, target, 0)
	if err != nil {
		return nil, err
	}
	host := &Host{dialer: d}
	var route strings.Builder
	for i, hop := range hops {
		host.jump, host.user, host.Address = host.client, hop.user, hop.host
		route.WriteString(hop.String() + hop.value("proxycommand") + ",")
		if host.client, err = d.connections.get(route.String(), func() (*ssh.Client, error) { return d.connect(ctx, hop, host.jump) }); err != nil {
			if i < len(hops)-1 {
				err = fmt.Errorf("jump host: %w", err)
			}
			return nil, err
		}
	}
	return host, nil
}

// connect tries again only when the server hangs up at once, as a busy sshd does at random.
// Failed logins are not repeated, since sshd and fail2ban punish them.
func (d *Dialer) connect(ctx context.Context, h *hop, via *ssh.Client) (*ssh.Client, error) {
	for pause := 200 * time.Millisecond; ; pause *= 2 {
		login := &login{Dialer: d, hop: h}
		client, err := login.attempt(ctx, via)
		if err == nil {
			d.closers.Store(client, nil)
			go keepAlive(client, h.seconds("serveraliveinterval", 10*time.Second))
			return client, nil
		}
		if problem, explained := errors.AsType[*plan.Problem](err); explained {
			return nil, problem
		}
		if login.greeted && ctx.Err() == nil {
			return nil, login.refused(err)
		}
		if dropped := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); !dropped || pause > time.Second {
			return nil, plan.Failf(Unreachable, "connect to %s: %w", h, err).Thenf("check that the host is up and that `ssh -p %s %s@%s` works, then %s", h.port, h.user, h.alias, plan.RunAgain)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// Unreachable is the reason of a host that does not answer.
const Unreachable = "Unreachable"

// login is one attempt to get into a host.
type login struct {
	*Dialer
	hop *hop
	// patience ends a handshake that hangs.
	patience *time.Timer
	// greeted is set once the host's key has been seen.
	greeted bool
	// offered and passedOver describe the keys, for the error.
	offered, passedOver []string
}

func (l *login) timeout() time.Duration { return l.hop.seconds("connecttimeout", 15*time.Second) }

// ask stops the clock while the user thinks.
func (l *login) ask(question func() error) error {
	l.patience.Stop()
	defer l.patience.Reset(l.timeout())
	l.asking.Lock()
	defer l.asking.Unlock()
	return question()
}

func (l *login) canAsk() bool { return l.Terminal.CanAsk() && l.hop.value("batchmode") != "yes" }

func (l *login) attempt(ctx context.Context, via *ssh.Client) (*ssh.Client, error) {
	config := &ssh.ClientConfig{User: l.hop.user}
	name, err := l.checkHostKey(ctx, config)
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.patience = time.AfterFunc(l.timeout(), func() { cancel(fmt.Errorf("no answer within %s", l.timeout())) })
	defer l.patience.Stop()
	if config.Auth, err = l.methods(ctx); err != nil {
		return nil, err
	}
	conn, err := l.open(bounded, via)
	if err == nil {
		defer context.AfterFunc(bounded, func() { _ = conn.Close() })()
		connection, channels, requests, handshakeErr := ssh.NewClientConn(conn, name, config)
		if err = handshakeErr; err == nil {
			return ssh.NewClient(connection, channels, requests), nil
		}
	}
	if bounded.Err() != nil {
		l.greeted, err = false, context.Cause(bounded)
	}
	return nil, err
}

func (l *login) open(ctx context.Context, via *ssh.Client) (net.Conn, error) {
	if proxy := l.hop.value("proxycommand"); via == nil && proxy != "" {
		return pipeTo(context.WithoutCancel(ctx), l.hop.expand(proxy))
	}
	return dialVia(ctx, via, l.hop.address())
}

// ErrNoForwarding is the cause when sshd refuses a tunnel.
var ErrNoForwarding = errors.New("sshd refuses to forward")

func dialVia(ctx context.Context, via *ssh.Client, address string) (net.Conn, error) {
	if via == nil {
		return (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, "tcp", address)
	}
	conn, err := via.DialContext(ctx, "tcp", address)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok && refusal.Reason == ssh.Prohibited {
		return nil, plan.Failf("NoForwarding", "%w to %s", ErrNoForwarding, address).Thenf("check DisableForwarding, AllowTcpForwarding and PermitOpen in its sshd_config")
	}
	return conn, err
}

// pipeTo runs a ProxyCommand, which ends when its input does.
func pipeTo(ctx context.Context, proxy string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	command := exec.CommandContext(ctx, "sh", "-c", "exec "+strings.TrimPrefix(proxy, "exec "))
	command.Stdin = theirs
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}
	go func() {
		_, _ = io.Copy(theirs, output)
		_ = theirs.Close()
		_ = command.Process.Kill()
		_ = command.Wait()
	}()
	return ours, nil
}

// keepAlive closes a connection whose other end has gone silent. Any reply counts as alive.
func keepAlive(client *ssh.Client, interval time.Duration) {
	for {
		time.Sleep(interval)
		silence := time.AfterFunc(3*interval, func() { _ = client.Close() })
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		if silence.Stop(); err != nil {
			return
		}
	}
}
