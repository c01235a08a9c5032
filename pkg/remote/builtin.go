package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// builtin is the transport that x/crypto/ssh provides.
type builtin struct {
	client *ssh.Client
	// patience is how long the host may take to answer a keepalive.
	patience time.Duration
	// life ends when the connection does.
	life context.Context
	end  context.CancelFunc
}

// newBuiltin takes over a client, and closes it if the host falls silent.
func newBuiltin(client *ssh.Client, h *hop) *builtin {
	interval := h.seconds("serveraliveinterval", 10*time.Second)
	b := &builtin{client: client, patience: 3 * interval}
	b.life, b.end = context.WithCancel(context.Background())
	go func() {
		_ = client.Wait()
		b.end()
	}()
	go func() {
		for sleep(b.life, interval) {
			b.answers(b.life)
		}
	}()
	return b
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
	case <-time.After(b.patience):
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
	if err != nil {
		return b.notOpened(err)
	}
	defer func() { _ = session.Close() }()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	session.Stdout = streams.stdout
	session.Stderr = streams.stderr
	stdin, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if err := session.Start(command); err != nil {
		return err
	}
	go feed(ctx, stdin, streams.stdin)
	return session.Wait()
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
	return nil, b.notOpened(err)
}

// notOpened explains why a channel did not open. Unless the host refused it, the connection is dead.
func (b *builtin) notOpened(err error) error {
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return err
	}
	_ = b.Close()
	return fmt.Errorf("%w: %w", errNotSent, err)
}

func noForwarding(address string) error {
	return plan.Failf(reasonNoForwarding, "%w to %s", ErrNoForwarding, address).
		Thenf("check DisableForwarding, AllowTcpForwarding and PermitOpen in its sshd_config")
}
