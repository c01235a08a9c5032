package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	leaseName = "kubectl-machines"
	// leaseDuration is also how long the rerun after a kill has to wait.
	leaseDuration = 10 * time.Second
	renewEvery    = 2 * time.Second
)

var errLeaseLost = errors.New("this run lost the Lease kube-system/" + leaseName)

// lease keeps two runs from changing a cluster at once. It is not client-go's leader election,
// which neither deletes its Lease nor notices that the computer slept.
type lease struct {
	// api is not fenced by the lease itself.
	api    API[coordinationv1.Lease]
	holder string
	held   *coordinationv1.Lease
	// validUntil is wall time in Unix nanoseconds: the monotonic clock stops while a laptop sleeps.
	validUntil atomic.Int64
}

// Lock takes the cluster's Lease, waiting up to patience for another run. The returned context
// ends if the Lease is lost. A user who may not write Leases is told so and goes on without,
// since every write has its own guard.
func (c *Client) Lock(ctx context.Context, patience time.Duration, note func(string)) (locked context.Context, unlock func(), err error) {
	host, _ := os.Hostname()
	l := &lease{api: (&Client{rest: c.rest}).Leases(), holder: fmt.Sprintf("%s_%d_%s", host, os.Getpid(), rand.String(5))}
	err = l.acquire(ctx, patience, note)
	if apierrors.IsForbidden(err) {
		note("Warning: you may not take the Lease kube-system/" + leaseName + ", so nothing stops another run from starting")
		return ctx, func() {}, nil
	}
	if err != nil {
		return nil, nil, err
	}

	c.lease.Store(l)
	locked, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		cancel(l.keep(locked))
	}()
	return locked, func() {
		cancel(nil)
		<-stopped
		c.lease.Store(nil)
		l.release(ctx)
	}, nil
}

// StillLocked returns an error if the client took the Lease and may since have lost it.
// The client's own writes ask; a write to anything else must ask too.
func (c *Client) StillLocked() error {
	if l := c.lease.Load(); l != nil && l.expired() {
		return plan.Failf(reason.LeaseLost, "%w", errLeaseLost).Thenf(plan.RunAgain)
	}
	return nil
}

func (l *lease) expired() bool { return time.Now().UnixNano() > l.validUntil.Load() }

// acquire judges another holder by whether its Lease still changes, since clocks differ.
func (l *lease) acquire(ctx context.Context, patience time.Duration, note func(string)) error {
	var version, holder string
	var unchangedSince time.Time
	start := time.Now()
	return Await(ctx, func(ctx context.Context) (bool, error) {
		current, err := l.api.Find(ctx, metav1.NamespaceSystem, leaseName)
		if err != nil {
			return false, err
		}
		if current != nil && ptr.Deref(current.Spec.HolderIdentity, "") != "" {
			duration := time.Duration(ptr.Deref(current.Spec.LeaseDurationSeconds, 0)) * time.Second
			if holder != *current.Spec.HolderIdentity {
				holder = *current.Spec.HolderIdentity
				note(fmt.Sprintf("Waiting for the run %s, which holds the Lease. If it was killed, this takes %s.", holder, duration))
			}
			if version != current.ResourceVersion {
				// Only a holder that was seen alive is given up on, so a short --timeout outlasts a dead one.
				if version != "" && time.Since(start) > patience {
					return false, plan.Failf(reason.Locked, "the run %s still holds the Lease kube-system/%s", holder, leaseName).
						Thenf("let it finish or stop it, then %s", plan.RunAgain)
				}
				version, unchangedSince = current.ResourceVersion, time.Now()
			}
			if time.Since(unchangedSince) < duration {
				return false, nil
			}
		}
		err = l.claim(ctx, current)
		if stale(err) || apierrors.IsAlreadyExists(err) || (current != nil && apierrors.IsNotFound(err)) {
			return false, nil
		}
		return true, err
	})
}

// claim writes this run's name over the Lease as it was read, or creates it.
func (l *lease) claim(ctx context.Context, current *coordinationv1.Lease) (err error) {
	now := time.Now()
	spec := coordinationv1.LeaseSpec{
		HolderIdentity:       &l.holder,
		LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
		RenewTime:            &metav1.MicroTime{Time: now},
	}
	switch current {
	case nil:
		current, err = l.api.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName},
			Spec:       spec,
		})
	case l.held:
		// Not pinned: a renewal may have been stored although its answer was lost.
		current, err = l.api.Patch(ctx, NewPatch(current).Expect(l.holder, "spec", "holderIdentity").Set(spec, "spec"))
	default:
		current, err = l.api.Patch(ctx, NewPatch(current).Pin().Set(spec, "spec"))
	}
	if err == nil {
		l.held = current
		l.validUntil.Store(now.Add(leaseDuration).UnixNano())
	}
	return err
}

// keep renews the Lease until ctx ends or the Lease is lost.
func (l *lease) keep(ctx context.Context) error {
	for Sleep(ctx, renewEvery) == nil {
		// A renewal outlives ctx, so that release knows the last resourceVersion.
		renewal, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseDuration/2)
		err := l.claim(renewal, l.held)
		cancel()
		if stale(err) || apierrors.IsNotFound(err) || l.expired() {
			l.validUntil.Store(0)
			return errLeaseLost
		}
	}
	return nil
}

// release runs after Ctrl-C too. Delete's preconditions spare a successor's Lease, and one that
// cannot be deleted expires by itself.
func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	_ = l.api.Delete(ctx, l.held, metav1.DeleteOptions{})
}
