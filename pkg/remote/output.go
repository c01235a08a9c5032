package remote

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// position is how far a stream has got.
type position int

const (
	beforeFrame position = iota
	insideFrame
	afterFrame
)

// frame passes on what a stream holds between two marker lines.
type frame struct {
	marker []byte
	inside io.Writer
	// fail is told if inside takes no more.
	fail func(error)
	// began is closed at the first marker, and before keeps what came earlier.
	began  chan struct{}
	before tail

	mu sync.Mutex
	at position
	// pending has not been passed on yet, since it may be the start of a marker.
	pending []byte
}

func newFrame(marker string, inside io.Writer, fail func(error)) *frame {
	return &frame{marker: []byte(marker + "\n"), inside: inside, fail: fail, began: make(chan struct{})}
}

func (f *frame) Write(data []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, data...)
	rest := f.pending
	for f.at != afterFrame {
		text, after, found := bytes.Cut(rest, f.marker)
		if !found {
			break
		}
		f.pass(text)
		if f.at == beforeFrame {
			f.at = insideFrame
			close(f.began)
		} else {
			f.at = afterFrame
		}
		rest = after
	}
	certain := len(rest) - overlap(rest, f.marker)
	f.pass(rest[:certain])
	f.pending = append(f.pending[:0], rest[certain:]...)
	return len(data), nil
}

func (f *frame) pass(data []byte) {
	switch {
	case len(data) == 0:
	case f.at == beforeFrame:
		_, _ = f.before.Write(data)
	case f.at == insideFrame:
		if _, err := f.inside.Write(data); err != nil {
			f.at = afterFrame
			f.fail(err)
		}
	}
}

// finish returns how far the stream got. Whatever is written later is dropped.
func (f *frame) finish() position {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pass(f.pending)
	reached := f.at
	f.at = afterFrame
	return reached
}

// overlap returns the length of the longest end of data that the marker begins with.
func overlap(data, marker []byte) int {
	for n := min(len(data), len(marker)); n > 0; n-- {
		if bytes.HasSuffix(data, marker[:n]) {
			return n
		}
	}
	return 0
}

// tail keeps the end of a stream, for an error message. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (t *tail) Write(data []byte) (int, error) {
	const kept = 64 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, data...)
	if len(t.data) > 2*kept {
		t.data = append(t.data[:0], t.data[len(t.data)-kept:]...)
		t.cut = true
	}
	return len(data), nil
}

// String leaves out a line that has lost its start, since half a secret would not be masked.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.cut {
		return string(t.data)
	}
	_, wholeLines, _ := bytes.Cut(t.data, []byte("\n"))
	return string(wholeLines)
}

// limitedBuffer collects a script's output, up to a limit far above what any script prints.
type limitedBuffer struct{ text strings.Builder }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	const limit = 4 << 20
	if b.text.Len()+len(data) > limit {
		return 0, plan.Failf(reason.OutputTooLarge, "it printed more than %d MiB", limit>>20).
			Thenf("look on the host for the cause, then %s", plan.RunAgain)
	}
	return b.text.Write(data)
}

// readyWatcher calls onReady if a stream begins with Ready.
type readyWatcher struct {
	onReady func()
	start   []byte
}

func (w *readyWatcher) Write(data []byte) (int, error) {
	missing := len(Ready) - len(w.start)
	w.start = append(w.start, data[:min(missing, len(data))]...)
	if missing > 0 && string(w.start) == Ready {
		w.onReady()
	}
	return len(data), nil
}
