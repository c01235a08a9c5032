package hetzner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	// busyPatience is how long a write is repeated while its resource is locked or in use.
	busyPatience = 2 * time.Minute
	// mostLostAnswers is how often a write is sent whose outcome stays unknown.
	mostLostAnswers = 4
)

// sender sends one write, with no retry of its own.
type sender func(context.Context) (Actions, error)

// change makes a write that is safe to repeat, and waits for its actions. The codes mean that it has been made before.
func (p *Project) change(ctx context.Context, attempt string, send sender, done ...hcloud.ErrorCode) error {
	actions, err := repeat(ctx, send)
	if hcloud.IsError(err, done...) {
		return nil
	}
	if err != nil {
		return p.explain(attempt, err)
	}
	return p.Await(ctx, attempt, actions)
}

// create makes a resource, and returns its ID and the actions that may still be running.
// Its name is the only key that makes that safe to repeat, so after a lost answer or a clash it looks at who has the name.
func (p *Project) create(ctx context.Context, wanted Resource, post func(context.Context) (int64, Actions, error)) (id int64, actions Actions, err error) {
	var holder *Resource
	actions, err = repeat(ctx, func(ctx context.Context) (started Actions, err error) {
		id, started, err = post(ctx)
		if !isUncertain(err) {
			return started, err
		}
		holder, _ = p.byName(ctx, wanted) // If that fails too, the next try tells.
		if holder == nil {
			return nil, err
		}
		return nil, nil
	})
	switch {
	case err != nil:
		return 0, nil, p.explain("create "+wanted.String(), err)
	case holder == nil:
		return id, actions, nil
	case holder.Labels[ClusterLabel] == wanted.Labels[ClusterLabel]:
		return holder.ID, nil, nil
	default:
		return 0, nil, NameTaken(*holder)
	}
}

// NameTaken is the error for someone else's resource that has the name which one of ours needs.
func NameTaken(holder Resource) error {
	return plan.Failf(reason.NameTaken, "the project has a %s that is not this cluster's, and is left as it is", holder).
		Thenf("rename it with `hcloud %s update %d --name NAME`, or give the cluster or the pool another name", holder.Kind.Command(), holder.ID)
}

// repeat sends a write again while that may help, and returns the last answer. Endless retries can get an account locked.
func repeat(ctx context.Context, send sender) (Actions, error) {
	giveUp := time.Now().Add(busyPatience)
	lost := 0
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		actions, err := send(ctx)
		if isUncertain(err) {
			lost++
		}
		worthRepeating := isBusy(err) && time.Now().Before(giveUp) || isUncertain(err) && lost < mostLostAnswers
		if !worthRepeating || !sleep(ctx, pause) {
			return actions, err
		}
	}
}

func isBusy(err error) bool {
	return hcloud.IsError(err, hcloud.ErrorCodeLocked, hcloud.ErrorCodeConflict, hcloud.ErrorCodeResourceInUse)
}

// isUncertain reports whether the write may have been made, by this request or by an earlier one.
func isUncertain(err error) bool {
	refusal, answered := errors.AsType[hcloud.Error](err)
	if !answered {
		return err != nil && !errors.Is(err, errRateLimited)
	}
	switch refusal.Code {
	case hcloud.ErrorCodeUniquenessError:
		return true
	case hcloud.ErrorCodeServiceError, hcloud.ErrorCodeResourceUnavailable:
		return false
	default:
		return refusal.Response() != nil && refusal.Response().StatusCode >= http.StatusInternalServerError
	}
}

// exceededLimits names the limits of a resource_limit_exceeded, which hcloud-go does not decode.
func exceededLimits(err error) string {
	refusal, _ := errors.AsType[hcloud.Error](err)
	var answer schema.ErrorResponse
	var details struct{ Limits []struct{ Name string } }
	if refusal.Response() == nil || json.NewDecoder(refusal.Response().Body).Decode(&answer) != nil {
		return ""
	}
	_ = json.Unmarshal(answer.Error.DetailsRaw, &details) // Without them, the message has to do.
	var names strings.Builder
	for _, limit := range details.Limits {
		fmt.Fprintf(&names, " [%s]", limit.Name)
	}
	return names.String()
}

// sleep waits, and reports whether the context is still alive.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// one adapts an answer of hcloud-go that has a single action.
func one(action *hcloud.Action, _ *hcloud.Response, err error) (Actions, error) {
	return Actions{action}, err
}

// several adapts an answer of hcloud-go that has a list of actions.
func several(actions []*hcloud.Action, _ *hcloud.Response, err error) (Actions, error) {
	return actions, err
}
