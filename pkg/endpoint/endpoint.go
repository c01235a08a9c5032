// Package endpoint is what stands in front of a cluster's API servers.
package endpoint

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Backend is a control plane behind an endpoint.
type Backend struct {
	// Name is that of its Node.
	Name, IP string
	// Health is what the load balancer says of it, such as UP. It is empty while the load balancer does not run.
	Health string
}

// Backends is a list of them, sorted by name.
type Backends []Backend

// Named returns the backend of that name, and whether there is one.
func (b Backends) Named(name string) (Backend, bool) {
	for _, backend := range b {
		if backend.Name == name {
			return backend, true
		}
	}
	return Backend{}, false
}

// With returns the list with the others too. One of those takes the place of any with its name.
func (b Backends) With(others Backends) Backends {
	all := slices.Concat(others, b)
	slices.SortStableFunc(all, func(x, y Backend) int { return strings.Compare(x.Name, y.Name) })
	return slices.CompactFunc(all, func(x, y Backend) bool { return x.Name == y.Name })
}

// SameAs reports whether both lead to the same control planes, whatever their health.
func (b Backends) SameAs(other Backends) bool { return b.lines() == other.lines() }

// lines has NAME HOST:PORT for each.
func (b Backends) lines() string {
	var text strings.Builder
	for _, backend := range b.With(nil) {
		fmt.Fprintf(&text, "%s %s\n", backend.Name, net.JoinHostPort(backend.IP, kubeadm.APIPort))
	}
	return text.String()
}

// Names returns their names.
func (b Backends) Names() (names []string) {
	for _, backend := range b {
		names = append(names, backend.Name)
	}
	return names
}

// Endpoint is the way to the API servers, as it was seen. Only the tasks, and the methods with a context, change anything.
type Endpoint interface {
	// Err says why the endpoint cannot be told of a control plane now. It is nil if it can, or need not be.
	Err() error
	// Backends returns the control planes that it leads to, and whether we know them.
	Backends() (backends Backends, known bool)
	// PlanAdd returns the task that has it lead to these control planes too, or nil if nothing has to be done.
	// It never drops one: a host that we cannot reach may be serving well.
	PlanAdd(backends Backends, needs ...*plan.Task) *plan.Task
	// Pause has it send no new client to a control plane that is about to stop, unless no other serves.
	// Resume ends that, and returns once the control plane gets clients again. After a kill, PlanAdd ends it too.
	Pause(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	// Remove has it stop leading to a control plane.
	Remove(ctx context.Context, name string) error
	// PlanTeardown returns the task that takes the cluster off it, or nil if nothing has to be done.
	PlanTeardown(needs ...*plan.Task) *plan.Task
}

// Unmanaged is an endpoint that is not ours to change: the user's own load balancer or DNS name, or the only control plane.
type Unmanaged struct{}

// Err returns nil, since it is never told anything.
func (Unmanaged) Err() error { return nil }

// Backends reports that they are unknown.
func (Unmanaged) Backends() (Backends, bool) { return nil, false }

// PlanAdd returns nil.
func (Unmanaged) PlanAdd(Backends, ...*plan.Task) *plan.Task { return nil }

// Pause does nothing.
func (Unmanaged) Pause(context.Context, string) error { return nil }

// Resume does nothing.
func (Unmanaged) Resume(context.Context, string) error { return nil }

// Remove does nothing.
func (Unmanaged) Remove(context.Context, string) error { return nil }

// PlanTeardown returns nil.
func (Unmanaged) PlanTeardown(...*plan.Task) *plan.Task { return nil }
