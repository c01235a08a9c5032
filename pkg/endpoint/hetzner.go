package endpoint

import (
	"context"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Hetzner is the load balancer that we have created for a cluster. Its targets are single servers,
// since a label selector would send traffic to a server before that serves.
type Hetzner struct{ Cloud *infra.State }

// Err returns an error if the load balancer is missing.
func (h Hetzner) Err() error {
	if h.Cloud.Balancer != nil {
		return nil
	}
	return plan.Failf(reason.BalancerUnknown, "the cluster's load balancer is missing").Thenf("run `kubectl machines cluster apply`")
}

// Backends returns the targets that are the cluster's servers.
func (h Hetzner) Backends() (backends Backends, known bool) {
	if h.Cloud.Balancer == nil {
		return nil, false
	}
	for _, server := range h.Cloud.Servers {
		health, served := h.Cloud.Balancer.Targets[server.ID]
		if health == hetzner.Healthy {
			health = "UP"
		}
		if served {
			backends = append(backends, Backend{Name: server.Name, Health: string(health)})
		}
	}
	return backends, true
}

// PlanAdd returns the task that adds those of the backends that are no targets yet.
func (h Hetzner) PlanAdd(backends Backends, needs ...*plan.Task) *plan.Task {
	served, known := h.Backends()
	missing := h.Cloud.Servers.Where(func(server infra.Server) bool {
		_, wanted := backends.Named(server.Name)
		_, there := served.Named(server.Name)
		return wanted && !there
	})
	if !known || len(missing) == 0 {
		return nil
	}
	return h.task(plan.Update, "serve ", missing, h.Cloud.Project.AddTarget, needs)
}

// Remove drops a target, once another is healthy. A control plane that has only just joined takes some checks to get there.
func (h Hetzner) Remove(ctx context.Context, name string) error {
	server, found := h.Cloud.Servers.Named(name)
	if !found {
		return nil
	}
	plan.Doing(ctx, "wait until the load balancer has another healthy control plane")
	for {
		_, others, err := h.look(ctx, name)
		if err != nil {
			return err
		}
		if others > 0 {
			return h.Cloud.Project.RemoveTarget(ctx, h.Cloud.Balancer.Resource, server.Resource)
		}
		if kube.Sleep(ctx, 2*time.Second) != nil {
			return plan.Failf(reason.NotBalanced, "the load balancer has no other healthy control plane").
				Thenf("see `kubectl machines cluster status`, then %s", plan.RunAgain)
		}
	}
}

// Pause drops a target, since Hetzner's load balancer cannot drain one.
func (h Hetzner) Pause(ctx context.Context, name string) error {
	server, others, err := h.look(ctx, name)
	if err != nil || others == 0 {
		return err
	}
	plan.Doing(ctx, "take it out of rotation")
	return h.Cloud.Project.RemoveTarget(ctx, h.Cloud.Balancer.Resource, server.Resource)
}

// look returns a server, and how many other targets are healthy by now.
func (h Hetzner) look(ctx context.Context, name string) (server infra.Server, others int, err error) {
	server, found := h.Cloud.Servers.Named(name)
	if !found || h.Cloud.Balancer == nil {
		return server, 0, nil
	}
	live, err := h.Cloud.Project.ReadBalancer(ctx, h.Cloud.Balancer.Resource)
	if err != nil {
		return server, 0, err
	}
	takesOver := func(other infra.Server) bool {
		return other.ID != server.ID && live.Targets[other.ID] == hetzner.Healthy
	}
	return server, len(h.Cloud.Servers.Where(takesOver)), nil
}

// Resume adds the target again, and waits until it has passed its checks.
func (h Hetzner) Resume(ctx context.Context, name string) error {
	server, found := h.Cloud.Servers.Named(name)
	if !found || h.Cloud.Balancer == nil {
		return nil
	}
	plan.Doing(ctx, "put it back into rotation")
	for {
		live, err := h.Cloud.Project.ReadBalancer(ctx, h.Cloud.Balancer.Resource)
		if err != nil {
			return err
		}
		health, served := live.Targets[server.ID]
		if !served {
			err = h.Cloud.Project.AddTarget(ctx, live.Resource, server.Resource)
		}
		if err != nil || health == hetzner.Healthy {
			return err
		}
		if kube.Sleep(ctx, 2*time.Second) != nil {
			return plan.Failf(reason.NotBalanced, "the load balancer has it as %s", health).Thenf("see `kubectl machines cluster status`")
		}
	}
}

// PlanTeardown returns the task that drops all targets. The load balancer itself stays until a destroy.
func (h Hetzner) PlanTeardown(needs ...*plan.Task) *plan.Task {
	backends, _ := h.Backends()
	served := h.Cloud.Servers.Where(func(server infra.Server) bool {
		_, there := backends.Named(server.Name)
		return there
	})
	if len(served) == 0 {
		return nil
	}
	return h.task(plan.Reset, "stop serving ", served, h.Cloud.Project.RemoveTarget, needs)
}

// targetChange adds or removes a target.
type targetChange func(ctx context.Context, balancer, server hetzner.Resource) error

func (h Hetzner) task(action plan.Action, verb string, servers infra.Servers, change targetChange, needs []*plan.Task) *plan.Task {
	balancer := h.Cloud.Balancer.Resource
	return &plan.Task{
		Step:  plan.Step{Target: balancer.Target(), Action: action, Detail: verb + strings.Join(servers.Names(), ", ")},
		Needs: plan.NonNil(needs...),
		Do: func(ctx context.Context) error {
			for _, server := range servers {
				if err := change(ctx, balancer, server.Resource); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
