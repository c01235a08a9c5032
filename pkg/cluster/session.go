package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Session is one run's way to the hosts and to the API. It knows nothing of what is wanted, or was seen.
// Observers and tasks use it. A planner only hands it to its tasks.
type Session struct {
	Connections *host.Connections
	// Dialer is for servers that are not hosts yet.
	Dialer *remote.Dialer
	Cloud  *hetzner.Cloud
	Login  Login
	// Concurrency is how many steps run at once, and Timeout how long each may take.
	Concurrency int
	Timeout     time.Duration
	// Note tells the user something at once.
	Note func(string)

	// client is set once the API has answered, which for a new cluster is in the middle of the run.
	client atomic.Pointer[kube.Client]
}

// API returns the cluster's client.
func (s *Session) API() *kube.Client { return s.client.Load() }

// UseAPI sets the client, for a command that reaches the API through the user's kubeconfig.
func (s *Session) UseAPI(client *kube.Client) { s.client.Store(client) }

// LockAPI takes the cluster's Lease, which keeps two runs from changing its add-ons and charts at once.
func (s *Session) LockAPI(ctx context.Context) (locked context.Context, unlock func(), err error) {
	return s.API().Lock(ctx, s.Timeout, s.Note)
}

// On returns the means to act on a host.
func (s *Session) On(h *Host) host.Handle { return s.Connections.Handle(h.Spec.Route, h.Facts) }

// GatherFacts looks at hosts side by side. They have yet to be classified.
func (s *Session) GatherFacts(ctx context.Context, spec Spec, wanted ...HostSpec) Hosts {
	hosts := make(Hosts, len(wanted))
	// Looking is light, and mostly waiting. A host that fails keeps its own error.
	_ = plan.InParallel(ctx, len(wanted), 2*s.Concurrency, func(ctx context.Context, i int) error {
		hosts[i] = s.gatherFactsOf(ctx, spec.query(), wanted[i])
		return nil
	})
	return hosts
}

func (s *Session) gatherFactsOf(ctx context.Context, query host.Query, wanted HostSpec) *Host {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	h := &Host{Spec: wanted, State: Unknown}
	waiting := fmt.Sprintf("Waiting for %s, where a step of another run is still at work.", h)
	h.Facts, h.Err = s.Connections.Observe(ctx, wanted.Route, query, func() { s.Note(waiting) })
	h.Reached = h.Err == nil
	return h
}
