package hetzner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// actionsPerRequest is how many IDs Hetzner takes at once.
const actionsPerRequest = 25

// Actions are the changes that Hetzner has accepted, and makes in its own time. Some may be nil.
type Actions []*hcloud.Action

// Await waits until the actions have ended, and returns an error if one has failed.
// All waits of a run share their requests: one poller for each server would use up the rate limit.
func (p *Project) Await(ctx context.Context, attempt string, actions Actions) error {
	actions = slices.DeleteFunc(slices.Clone(actions), func(action *hcloud.Action) bool { return action == nil })
	p.watch.add(actions)
	began := time.Now()
	for slices.ContainsFunc(p.watch.latest(actions), isRunning) {
		// The longer it has taken, the less a few seconds matter.
		pause := min(max(time.Since(began)/8, 500*time.Millisecond), 5*time.Second)
		if !sleep(ctx, pause) {
			return fmt.Errorf("%s: Hetzner is still at work: %w", attempt, ctx.Err())
		}
		if err := p.watch.pollUnlessRecent(ctx, p.client, pause); err != nil && ctx.Err() == nil {
			return p.explain(attempt, err)
		}
	}
	for _, action := range p.watch.latest(actions) {
		if action.Status == hcloud.ActionStatusError {
			return plan.Failf(reason.ActionFailed, "%s: Hetzner's action %s failed: %s (%s)", attempt, action.Command, action.ErrorMessage, action.ErrorCode).
				Thenf("check Hetzner's status, then %s", plan.RunAgain)
		}
	}
	return nil
}

func isRunning(action *hcloud.Action) bool { return action.Status == hcloud.ActionStatusRunning }

// actionWatch has the latest state of every action that someone has waited for. Its zero value is ready to use.
type actionWatch struct {
	mu      sync.Mutex
	actions map[int64]*hcloud.Action
	// polling is set while one of the waiters asks for all, and polled is when the last one began to.
	polling bool
	polled  time.Time
}

func (w *actionWatch) add(actions Actions) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.actions == nil {
		w.actions = map[int64]*hcloud.Action{}
	}
	for _, action := range actions {
		w.actions[action.ID] = action
	}
}

func (w *actionWatch) latest(actions Actions) (latest Actions) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, action := range actions {
		latest = append(latest, w.actions[action.ID])
	}
	return latest
}

func (w *actionWatch) pollUnlessRecent(ctx context.Context, client *hcloud.Client, pause time.Duration) error {
	ids := w.beginPoll(pause)
	if len(ids) == 0 {
		return nil
	}
	defer w.endPoll()
	for some := range slices.Chunk(ids, actionsPerRequest) {
		actions, err := client.Action.AllWithOpts(ctx, hcloud.ActionListOpts{ID: some})
		if err != nil {
			return err
		}
		if len(actions) < len(some) {
			return fmt.Errorf("the answer lacks some of the actions %v", some)
		}
		w.add(actions)
	}
	return nil
}

// beginPoll returns the actions to ask for. It returns none if another waiter is asking, or has just done so.
func (w *actionWatch) beginPoll(pause time.Duration) []int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.polling || time.Since(w.polled) < pause {
		return nil
	}
	ended := func(id int64) bool { return !isRunning(w.actions[id]) }
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(w.actions)), ended)
	w.polling = len(ids) > 0
	w.polled = time.Now()
	return ids
}

func (w *actionWatch) endPoll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.polling = false
}
