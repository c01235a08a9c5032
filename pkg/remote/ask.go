package remote

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"
)

// Terminal asks the user.
type Terminal interface {
	CanAsk() bool
	Confirm(ctx context.Context, question string) error
	AskSecret(ctx context.Context, question string) (string, error)
	Note(text string)
}

// canAsk reports whether a login may ask on the terminal.
func (d *Dialer) canAsk(h *hop) bool { return d.Terminal.CanAsk() && !h.on("batchmode") }

const whyAskpass = "SSH_ASKPASS has to answer a question"

// asksWithProgram reports whether ssh would put a login's questions to SSH_ASKPASS, by the rules of ssh(1).
func (d *Dialer) asksWithProgram(h *hop) bool {
	if h.on("batchmode") {
		return false
	}
	hasDisplay := os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != ""
	switch strings.ToLower(os.Getenv("SSH_ASKPASS_REQUIRE")) {
	case "force":
		return true
	case "prefer":
		return hasDisplay
	case "never":
		return false
	default:
		return hasDisplay && os.Getenv("SSH_ASKPASS") != "" && !d.Terminal.CanAsk()
	}
}

func (h *hop) passwordPrompts() int { return h.number("numberofpasswordprompts", 3) }

// askSecret asks one question, once no other is open.
func (d *Dialer) askSecret(ctx context.Context, question string) (string, error) {
	d.asking.Lock()
	defer d.asking.Unlock()
	return d.Terminal.AskSecret(ctx, question)
}

// narrator collects what a ProxyCommand, a server's banner or ssh says during a login. That is noise
// if the login is quick. If it stalls, the text may tell the user how to sign in, so then it is shown.
type narrator struct {
	tail
	terminal Terminal
	host     string

	mu      sync.Mutex
	unshown tail
	timer   *time.Timer
	stopped bool
}

func (n *narrator) Write(data []byte) (int, error) {
	const stall = 2 * time.Second
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stopped {
		_, _ = n.unshown.Write(data)
	}
	if !n.stopped && n.timer == nil {
		n.timer = time.AfterFunc(stall, n.show)
	}
	return n.tail.Write(data)
}

// show prints what has not been printed yet.
func (n *narrator) show() {
	n.mu.Lock()
	text := n.unshown.String()
	n.unshown = tail{}
	n.timer = nil
	n.mu.Unlock()
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" {
			n.terminal.Note(n.host + ": " + strings.TrimSpace(line))
		}
	}
}

// stop ends the showing, but not the collecting.
func (n *narrator) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
	n.unshown = tail{}
}
