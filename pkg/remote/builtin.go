package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ErrNoForwarding is the cause when sshd refuses a tunnel.
var ErrNoForwarding = errors.New("sshd refuses to forward")

// builtin is the transport that x/crypto/ssh provides.
type builtin struct {
	client *ssh.Client
	hop    *hop
	// life ends when the connection does.
	life context.Context
	end  context.CancelFunc
}

// newBuiltin takes over a client, and closes it if the host falls silent.
func newBuiltin(client *ssh.Client, h *hop) *builtin {
	b := &builtin{client: client, hop: h}
	b.life, b.end = context.WithCancel(context.Background())
	go func() {
		_ = client.Wait()
		b.end()
	}()
	go func() {
		for sleep(b.life, h.aliveInterval()) {
			b.answers(b.life)
		}
	}()
	return b
}

// aliveInterval is the time between two keepalives. Unlike ssh, we always send them.
func (h *hop) aliveInterval() time.Duration { return h.seconds("serveraliveinterval", 10*time.Second) }

// alivePatience is how long a host may take to answer one.
func (h *hop) alivePatience() time.Duration {
	return time.Duration(max(1, h.number("serveralivecountmax", 3))) * h.aliveInterval()
}

func (b *builtin) closed() bool { return b.life.Err() != nil }

func (b *builtin) Close() error {
	b.end()
	return b.client.Close()
}

func (b *builtin) answers(ctx context.Context) bool {
	replied := make(chan error, 1)
	go func() {
		_, _, err := b.client.SendRequest("keepalive@openssh.com", true, nil)
		replied <- err
	}()
	select {
	case err := <-replied:
		if err == nil {
			return true
		}
	case <-time.After(b.hop.alivePatience()):
	case <-ctx.Done():
		return false
	}
	_ = b.Close()
	return false
}

func (b *builtin) execute(ctx context.Context, command string, streams streams) (int, error) {
	done := make(chan error, 1)
	go func() { done <- b.runSession(ctx, command, streams) }()
	select {
	case err := <-done:
		if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
			return exit.ExitStatus(), nil
		}
		return 0, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (b *builtin) runSession(ctx context.Context, command string, streams streams) error {
	session, err := b.client.NewSession()
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return errSessionRefused
	}
	if err != nil {
		_ = b.Close()
		return fmt.Errorf("%w: %w", errNotSent, err)
	}
	defer func() { _ = session.Close() }()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	session.Stdout = streams.stdout
	session.Stderr = streams.stderr
	stdin, err := session.StdinPipe()
	if err != nil {
		return err
	}
	for name, value := range b.hop.environment() {
		// As with ssh, a variable that the host does not accept is no error.
		_, _ = session.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, value}))
	}
	if err := session.Start(command); err != nil {
		return err
	}
	go streams.feed(ctx, stdin)
	return session.Wait()
}

// displayVariable matches what most systems send by default, and what means nothing to a script.
var displayVariable = regexp.MustCompile(`^(LANG|LC_.*|COLORTERM|NO_COLOR)$`)

// environment returns the variables of SendEnv and SetEnv, which a gateway may need.
func (h *hop) environment() map[string]string {
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		sent := slices.ContainsFunc(h.settings["sendenv"], func(pattern string) bool { return matches(pattern, name) })
		if sent && !displayVariable.MatchString(name) {
			variables[name] = value
		}
	}
	for _, variable := range h.settings["setenv"] {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return variables
}

func (b *builtin) dial(ctx context.Context, address string) (net.Conn, error) {
	tunnel, err := b.client.DialContext(ctx, "tcp", address)
	if err == nil || ctx.Err() != nil {
		return tunnel, err
	}
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	if refused && refusal.Reason == ssh.Prohibited {
		return nil, noForwarding(address)
	}
	if refused || b.answers(ctx) {
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", errNotSent, err)
}

func noForwarding(address string) error {
	return plan.Failf(reason.NoForwarding, "%w to %s", ErrNoForwarding, address).
		Thenf("check DisableForwarding, AllowTcpForwarding and PermitOpen in its sshd_config")
}
