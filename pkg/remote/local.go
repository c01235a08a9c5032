package remote

import (
	"context"
	"net"
	"os/exec"
)

// local is the transport to this computer.
type local struct {
	// life ends when the Dialer is closed.
	life context.Context
}

func (l local) execute(ctx context.Context, command string, streams streams) (int, error) {
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	return runProcess(ctx, exec.CommandContext(ctx, "sh", "-c", command), streams)
}

func (local) dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: defaultConnectTimeout}).DialContext(ctx, "tcp", address)
}

func (l local) answers(context.Context) bool { return !l.closed() }
func (l local) closed() bool                 { return l.life.Err() != nil }
func (local) Close() error                   { return nil }

// within returns a context that also ends when life does.
func within(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
