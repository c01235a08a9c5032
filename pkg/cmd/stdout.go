package cmd

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// watchedOutput remembers the first failed write to stdout. Cobra and the reporter drop such errors,
// and a full disk would otherwise leave a cut file and exit status 0.
type watchedOutput struct {
	out io.Writer

	mu  sync.Mutex
	err error
}

// Write refuses all that follows a failure, so that the output has no gap in its middle.
func (w *watchedOutput) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return 0, w.err
	}
	var written int
	written, w.err = w.out.Write(data)
	return written, w.err
}

// Stat lets the reporter see whether stdout and stderr lead to the same place.
func (w *watchedOutput) Stat() (os.FileInfo, error) {
	if file, ok := w.out.(*os.File); ok {
		return file.Stat()
	}
	return nil, errors.ErrUnsupported
}

// outcome adds a failed write to a command's own result. It outranks a bare exit status, such as a diff's.
func (w *watchedOutput) outcome(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		return err
	}
	var problems plan.Problems
	if _, isStatus := errors.AsType[cli.Exit](err); !isStatus && !errors.Is(err, w.err) {
		problems.Add(err)
	}
	problems.Add(plan.Failf(reason.WriteFailed, "the output is incomplete: %w", w.err).
		Thenf("make room, or send it elsewhere, then %s", plan.RunAgain))
	return problems
}
