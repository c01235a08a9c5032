package remote

import (
	"context"
	"io"
	"net"
	"os/exec"
	"time"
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

// runProcess runs a process that was made with the context, and returns its exit status.
func runProcess(ctx context.Context, process *exec.Cmd, streams streams) (int, error) {
	stdin, err := process.StdinPipe()
	if err != nil {
		return 0, err
	}
	// Wait stops copying WaitDelay after the process has exited, and a slow reader may need longer.
	// So the output is copied here, where only the context cuts it short.
	stdout, err := process.StdoutPipe()
	if err != nil {
		return 0, err
	}
	process.Stderr = streams.stderr
	process.WaitDelay = time.Second
	if err := process.Start(); err != nil {
		return 0, err
	}
	go feed(ctx, stdin, streams.stdin)
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	_, _ = io.Copy(streams.stdout, stdout)
	err = process.Wait()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if process.ProcessState != nil {
		return process.ProcessState.ExitCode(), nil
	}
	return 0, err
}
