package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

var errClosed = errors.New("the connections have been closed")

// jumpRefusalMemory is how long a jump host's refusal stands. Without it, every host behind the
// jump host would cost another failed login there.
const jumpRefusalMemory = time.Minute

// pool keeps one live transport for each name. Its zero value is ready to use.
type pool struct {
	start sync.Once
	life  context.Context
	end   context.CancelFunc

	mu     sync.Mutex
	slots  map[string]*slot
	opened []transport
}

// slot is one name's transport, or its last failure.
type slot struct {
	// turn is held by whoever uses the other fields.
	turn     chan struct{}
	way      transport
	failure  error
	failedAt time.Time
}

// context returns a context that ends when the pool is closed.
func (p *pool) context() context.Context {
	p.start.Do(func() { p.life, p.end = context.WithCancel(context.Background()) })
	return p.life
}

func (p *pool) slot(name string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots == nil {
		p.slots = map[string]*slot{}
	}
	if p.slots[name] == nil {
		p.slots[name] = &slot{turn: make(chan struct{}, 1)}
	}
	return p.slots[name]
}

// get returns the name's live transport, or makes one with connect. Callers that wait for the same
// attempt share its failure, and a later caller tries again.
func (p *pool) get(ctx context.Context, name string, isJump bool, connect func() (transport, error)) (transport, error) {
	asked := time.Now()
	s := p.slot(name)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.way != nil && !s.way.closed() {
		return s.way, nil
	}
	if s.failedAt.After(asked) || isJump && s.refusedLately() {
		return nil, s.failure
	}
	way, err := connect()
	if err != nil {
		if ctx.Err() == nil {
			s.failure, s.failedAt = err, time.Now()
		}
		return nil, err
	}
	s.way, s.failedAt = way, time.Time{}
	return way, p.keep(way)
}

func (s *slot) refusedLately() bool {
	return time.Since(s.failedAt) < jumpRefusalMemory && plan.ReasonOf(s.failure) != reason.Unreachable
}

// keep notes a transport for close, or closes it if the pool was closed while it connected.
func (p *pool) keep(way transport) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.context().Err() != nil {
		_ = way.Close()
		return errClosed
	}
	p.opened = append(p.opened, way)
	return nil
}

// close ends the transports, each before the jump host that it goes through.
func (p *pool) close() {
	p.context()
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, way := range slices.Backward(p.opened) {
		_ = way.Close()
	}
	p.opened = nil
}
