package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Script is POSIX shell code. It travels on stdin, so it may hold secrets.
type Script struct {
	// Name says what it does, for its error.
	Name, Text string
	// Input is optional.
	Input io.Reader
	// Secrets are masked in its error.
	Secrets []string
	// OnReady is optional, and called once the output has begun with Ready.
	OnReady func()
}

// Ready is what a script that keeps running prints to say that it has got far enough.
const Ready = "ready\n"

// envelope is read to its end before anything runs, so half a script does nothing, and Input is
// not mistaken for code. The markers set the script's output apart from that of login files.
const envelope = `{
marker=%s
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:$PATH
umask 022
script() {
%s
}
echo $marker >&2; echo $marker
(set -eu; script)
status=$?
echo $marker
exit $status
}
`

// outcome is how a script ended.
type outcome struct {
	status int
	// began is set if the script itself was reached.
	began bool
	// said is the end of the script's stderr or, if it never began, of all that the login printed.
	said string
}

func (c *conn) Run(ctx context.Context, script Script) (string, error) {
	var output limitedBuffer
	if err := c.Stream(ctx, script, &output); err != nil {
		return "", err
	}
	return output.text.String(), nil
}

func (c *conn) Stream(ctx context.Context, script Script, stdout io.Writer) error {
	if script.OnReady != nil {
		stdout = io.MultiWriter(stdout, &readyWatcher{onReady: script.OnReady})
	}
	out, err := c.runAsRoot(ctx, script, stdout)
	if err != nil || out.status == 0 {
		return err
	}
	said := out.said
	for _, secret := range script.Secrets {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "***")
		}
	}
	return plan.Failf(reason.CommandFailed, "%s: exit status %d%s", script.Name, out.status, plan.LastLines(said)).
		Thenf("fix the cause on the host, then %s", plan.RunAgain)
}

// runIn runs a script in the given shell.
func (c *conn) runIn(ctx context.Context, sh shell, script Script, stdout io.Writer) (outcome, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	marker := rand.Text()
	var stderr tail
	output := newFrame(marker, stdout, stop)
	diagnostics := newFrame(marker, &stderr, stop)

	streams := streams{
		text:   sh.password + fmt.Sprintf(envelope, marker, script.Text),
		began:  output.began,
		stdout: output,
		stderr: diagnostics,
	}
	if script.Input != nil {
		streams.more = input{source: script.Input, fail: stop}
	}
	way, status, err := c.execute(ctx, sh.command, streams)
	reached := output.finish()
	diagnostics.finish()
	if reached == afterFrame && status == sshFailure {
		err = nil // The script ran to its end, so that status is its own.
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	// sshd may send the exit status before the last of the output.
	if err == nil && reached == insideFrame && !way.answers(ctx) {
		err = connectionLost(io.ErrUnexpectedEOF)
	}
	if err != nil {
		return outcome{}, named(script.Name, err)
	}
	if reached == beforeFrame {
		return outcome{status: status, said: output.before.String() + diagnostics.before.String()}, nil
	}
	return outcome{status: status, began: true, said: stderr.String()}, nil
}

// named puts a script's name before its error.
func named(name string, err error) error {
	if problem, ok := errors.AsType[*plan.Problem](err); ok {
		return plan.Failf(problem.Reason, "%s: %w", name, err).Thenf("%s", problem.Next)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// input fails a script whose Input cannot be read, even if the script is content with what it got.
type input struct {
	source io.Reader
	fail   context.CancelCauseFunc
}

func (i input) Read(buffer []byte) (int, error) {
	n, err := i.source.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		i.fail(fmt.Errorf("read its input: %w", err))
	}
	return n, err
}
