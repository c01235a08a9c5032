package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// defaultConnectTimeout applies where ssh_config sets no ConnectTimeout.
const defaultConnectTimeout = 15 * time.Second

// connectTimeout returns how long a host may take to show its key, or 0 for no limit.
// A ProxyCommand has none by default, since it may be waiting for a person to sign in.
func (h *hop) connectTimeout() time.Duration {
	if h.proxyCommand() != "" {
		return h.seconds("connecttimeout", 0)
	}
	return h.seconds("connecttimeout", defaultConnectTimeout)
}

// errHungUp marks a server that hung up before it said anything, as a busy sshd does at random.
var errHungUp = errors.New("the server hung up")

// dialError marks a failure to open the network connection.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// loginBuiltin logs in with the library. It tries again if the server hangs up at once, and as
// ConnectionAttempts says. A failed login is not repeated, since sshd and fail2ban punish that.
func (d *Dialer) loginBuiltin(ctx context.Context, h *hop) (transport, error) {
	attempts := h.number("connectionattempts", 1)
	backoff := 200 * time.Millisecond
	for {
		client, err := (&login{dialer: d, hop: h}).attempt(ctx)
		if err == nil {
			return newBuiltin(client, h), nil
		}
		_, noAnswer := errors.AsType[dialError](err)
		switch {
		case errors.Is(err, errHungUp) && backoff < time.Second && sleep(ctx, backoff):
			backoff *= 2
		case noAnswer && attempts > 1 && sleep(ctx, time.Second):
			attempts--
		default:
			return nil, err
		}
	}
}

// login is one attempt to get into a host with the library.
type login struct {
	dialer *Dialer
	hop    *hop
	said   *narrator
	auth   *authenticator
	// accepted is the host's key, once it has passed the check.
	accepted atomic.Pointer[ssh.PublicKey]
}

func (l *login) attempt(ctx context.Context) (*ssh.Client, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.said = &narrator{terminal: l.dialer.Terminal, host: l.hop.alias}
	defer l.said.stop()
	config, err := l.configure(ctx)
	if err != nil {
		return nil, err
	}
	// The jump host may ask questions, so the clock starts after its login.
	if _, err := l.dialer.openJump(ctx, l.hop); err != nil {
		return nil, err
	}
	if timeout := l.hop.connectTimeout(); timeout > 0 {
		clock := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within %s", timeout)) })
		defer clock.Stop()
		check := config.HostKeyCallback
		config.HostKeyCallback = func(name string, address net.Addr, key ssh.PublicKey) error {
			clock.Stop() // From here on, people and agents may take their time.
			return check(name, address, key)
		}
	}

	stream, err := l.openStream(ctx)
	if err != nil {
		return nil, l.notOpened(ctx, err)
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	watched := &watchedStream{Conn: stream}
	config.AuthCallback = func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
		if watched.broke.Load() {
			return nil, io.EOF
		}
		return l.auth.next(ctx, state)
	}
	connection, channels, requests, err := ssh.NewClientConn(watched, l.hop.address(), config)
	if ctx.Err() != nil {
		_ = stream.Close()
		return nil, unreachable(l.hop, context.Cause(ctx), l.said.String())
	}
	if err != nil {
		return nil, l.explain(err, watched.broke.Load())
	}
	if l.auth.password != "" {
		l.dialer.passwords.Store(l.hop.id(), l.auth.password)
	}
	return ssh.NewClient(connection, channels, requests), nil
}

// configure reads the known hosts and the keys.
func (l *login) configure(ctx context.Context) (*ssh.ClientConfig, error) {
	hostKeys, err := l.dialer.newHostKeyCheck(l.hop)
	if err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{
		Config:            l.hop.algorithms(),
		User:              l.hop.user,
		HostKeyAlgorithms: l.hop.hostKeyAlgorithms(hostKeys.canCheck),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			return l.checkHostKey(ctx, hostKeys, key)
		},
		BannerCallback: func(banner string) error {
			_, err := io.WriteString(l.said, banner)
			return err
		},
	}
	// The library would take an empty list for its defaults.
	if min(len(config.KeyExchanges), len(config.Ciphers), len(config.MACs), len(config.HostKeyAlgorithms)) == 0 {
		return nil, &needsSSH{why: "ssh_config allows only algorithms that the built-in client lacks"}
	}
	keys := &keyring{dialer: l.dialer, hop: l.hop}
	keys.connectAgent(ctx)
	identities, err := keys.identities(ctx)
	if err != nil {
		return nil, err
	}
	l.auth = &authenticator{
		dialer: l.dialer, hop: l.hop, keys: keys, said: l.said,
		identities: identities, untried: identities, prompts: map[string]int{},
	}
	return config, nil
}

// checkHostKey is also called when a long transfer exchanges keys again.
func (l *login) checkHostKey(ctx context.Context, hostKeys *hostKeyCheck, key ssh.PublicKey) error {
	plain := plainKey(key)
	if accepted := l.accepted.Load(); accepted != nil {
		if !sameKey(*accepted, plain) {
			return unexpectedHostKey(l.hop, ": it changed during the connection")
		}
		return nil
	}
	if err := hostKeys.check(ctx, key); err != nil {
		return err
	}
	l.accepted.Store(&plain)
	return nil
}

// openStream connects to the host's SSH port: directly, through the jump host, or with the ProxyCommand.
func (l *login) openStream(ctx context.Context) (net.Conn, error) {
	if l.hop.jump != nil {
		return l.dialer.dialFrom(ctx, l.hop.jump, l.hop.address())
	}
	if proxy := l.hop.proxyCommand(); proxy != "" {
		return startProxy(l.dialer.life(), proxy, l.said)
	}
	network := "tcp"
	switch l.hop.value("addressfamily") {
	case "inet":
		network = "tcp4"
	case "inet6":
		network = "tcp6"
	}
	return new(net.Dialer).DialContext(ctx, network, l.hop.address())
}

// notOpened explains why there is no stream to the host.
func (l *login) notOpened(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*plan.Problem](err); explained {
		return fmt.Errorf("jump host: %w", err)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return unreachable(l.hop, dialError{err}, "")
}

// notYet matches what pam_nologin tells users while a host starts or stops.
var notYet = regexp.MustCompile(`System is (booting up|going down)`)

// explain turns a failed handshake into a problem, or into a reason to use ssh.
// A host key that was refused is always a problem.
func (l *login) explain(err error, hungUp bool) error {
	if problem, ok := errors.AsType[*plan.Problem](err); ok {
		return problem
	}
	if need, ok := errors.AsType[*needsSSH](err); ok {
		return need
	}
	said := l.said.String()
	accepted := l.accepted.Load()
	mismatch, isMismatch := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case isMismatch:
		return &needsSSH{why: "the host has no algorithm for " + mismatch.What + " that the built-in client has"}
	case accepted == nil && !hungUp:
		return &needsSSH{why: "the built-in client failed: " + err.Error()}
	case accepted == nil && strings.TrimSpace(said) == "":
		return unreachable(l.hop, errHungUp, "")
	case accepted == nil:
		return unreachable(l.hop, errors.New("the ProxyCommand has ended"), said)
	case notYet.MatchString(said), hungUp && len(l.auth.offered)+len(l.auth.prompts) == 0:
		return unreachable(l.hop, errors.New("the host takes no logins now"), said)
	case l.auth.sshCould != nil:
		return &needsSSH{why: l.auth.sshCould.why, hostKey: *accepted, refusal: l.auth.refusal(err)}
	default:
		return l.auth.refusal(err)
	}
}

// unreachable returns the problem of a host that does not answer, with what was said on the way.
func unreachable(h *hop, cause error, said string) error {
	return plan.Failf(reason.Unreachable, "connect to %s: %w%s", h, cause, plan.LastLines(said)).
		Thenf("check that the host is up and that `ssh -p %s %s@%s` works, then %s", h.port, h.user, h.alias, plan.RunAgain)
}

// watchedStream notices when the other end goes away. The library's errors do not always tell.
type watchedStream struct {
	net.Conn
	broke, closed atomic.Bool
}

func (w *watchedStream) Read(buffer []byte) (int, error)  { return w.watch(w.Conn.Read(buffer)) }
func (w *watchedStream) Write(buffer []byte) (int, error) { return w.watch(w.Conn.Write(buffer)) }

func (w *watchedStream) watch(n int, err error) (int, error) {
	if err != nil && !w.closed.Load() {
		w.broke.Store(true)
	}
	return n, err
}

func (w *watchedStream) Close() error {
	w.closed.Store(true)
	return w.Conn.Close()
}
