package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// connect tries again only when the server hangs up at once, as a busy sshd does at random.
// Failed logins are not repeated, since sshd and fail2ban punish them.
func (d *Dialer) connect(ctx context.Context, h *hop, via transport) (transport, error) {
	for pause := 200 * time.Millisecond; ; pause *= 2 {
		login := &login{Dialer: d, hop: h}
		client, err := login.attempt(ctx, via)
		if err == nil {
			return newBuiltin(client, h), nil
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

const defaultConnectTimeout = 15 * time.Second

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

func (l *login) attempt(ctx context.Context, via transport) (*ssh.Client, error) {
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

func (l *login) open(ctx context.Context, via transport) (net.Conn, error) {
	if proxy := l.hop.value("proxycommand"); l.hop.first && proxy != "" {
		return pipeTo(context.WithoutCancel(ctx), l.hop.expand(proxy))
	}
	return via.dial(ctx, l.hop.address())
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
