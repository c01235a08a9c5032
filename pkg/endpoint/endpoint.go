// Package endpoint is what stands in front of a cluster's API servers.
package endpoint

import (
	"context"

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

// Endpoint is the way to the API servers, as it was seen. Only Remove and the tasks change anything.
type Endpoint interface {
	// Err says why the endpoint cannot be told of a control plane now. It is nil if it can, or need not be.
	Err() error
	// Backends returns the control planes that it leads to, and whether we know them.
	Backends() (backends Backends, known bool)
	// PlanAdd returns the task that has it lead to these control planes too, or nil if nothing has to be done.
	// It never drops one: a host that we cannot reach may be serving well.
	PlanAdd(backends Backends, needs ...*plan.Task) *plan.Task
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

// Remove does nothing.
func (Unmanaged) Remove(context.Context, string) error { return nil }

// PlanTeardown returns nil.
func (Unmanaged) PlanTeardown(...*plan.Task) *plan.Task { return nil }
