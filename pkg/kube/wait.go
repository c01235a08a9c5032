package kube

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Sleep waits for the duration, or until ctx ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Await polls until done returns true or an error. It starts eagerly and slows down, since most
// waits are short and the long ones should not load the server.
func Await(ctx context.Context, done func(context.Context) (bool, error)) error {
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.3, Steps: 20, Cap: time.Second}
	return backoff.DelayFunc().Until(ctx, true, true, done)
}

// RetryTransient repeats a call through the restart of an API server, or an election in etcd, until ctx ends.
func RetryTransient(ctx context.Context, call func(context.Context) error) error {
	transient := []string{reason.Unreachable, reason.ServerError, reason.APIDown}
	for {
		err := call(ctx)
		if err == nil || !slices.Contains(transient, plan.ReasonOf(err)) {
			return err
		}
		if Sleep(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}
