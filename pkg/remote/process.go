package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// exitPatience is how long a process gets to exit, and to close its output, before it is killed.
const exitPatience = time.Second

// runProcess runs a process that was made with the context, and returns its exit status.
func runProcess(ctx context.Context, process *exec.Cmd, streams streams) (int, error) {
	// Wait would stop copying soon after the process has exited, and a slow reader may need longer.
	// So the output is copied here, where only the context cuts it short.
	stdin, stdout, err := startWithPipes(process, streams.stderr)
	if err != nil {
		return 0, err
	}
	go streams.feed(ctx, stdin)
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	_, _ = io.Copy(streams.stdout, stdout)
	err = process.Wait()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if process.ProcessState == nil {
		return 0, err
	}
	return process.ProcessState.ExitCode(), nil
}

func startWithPipes(process *exec.Cmd, stderr io.Writer) (io.WriteCloser, io.ReadCloser, error) {
	stdin, err := process.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := process.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	process.Stderr = stderr
	process.WaitDelay = exitPatience
	process.Cancel = func() error {
		// As ssh does with a proxy, so that a wrapper can end its children. Windows has no such signal.
		if process.Process.Signal(syscall.SIGHUP) != nil {
			return process.Process.Kill()
		}
		return nil
	}
	return stdin, stdout, process.Start()
}

// processStream is a connection that is made of a process's input and output.
type processStream struct {
	net.Conn
	// exited is closed once the process has ended, and all that it said has been collected.
	exited chan struct{}
}

// startStream starts a process, which runs until the stream is closed or life ends.
func startStream(life context.Context, stderr io.Writer, build func(context.Context) *exec.Cmd) (*processStream, error) {
	ctx, cancel := context.WithCancel(life)
	process := build(ctx)
	stdin, stdout, err := startWithPipes(process, stderr)
	if err != nil {
		cancel()
		return nil, err
	}
	ours, theirs := net.Pipe()
	stream := &processStream{Conn: ours, exited: make(chan struct{})}
	context.AfterFunc(ctx, func() { _ = stdout.Close() })
	go func() {
		_, err := io.Copy(stdin, theirs)
		_ = stdin.Close()
		if err == nil {
			time.AfterFunc(exitPatience, cancel)
		}
	}()
	go func() {
		_, _ = io.Copy(theirs, stdout)
		time.AfterFunc(exitPatience, cancel)
		_ = process.Wait()
		_ = theirs.Close()
		close(stream.exited)
	}()
	return stream, nil
}

// startProxy runs a ProxyCommand in the user's shell.
func startProxy(life context.Context, command string, stderr io.Writer) (net.Conn, error) {
	stream, err := startStream(life, stderr, func(ctx context.Context) *exec.Cmd {
		return inUserShell(ctx, strings.TrimPrefix(command, "exec "))
	})
	if err != nil {
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}
	return stream, nil
}
