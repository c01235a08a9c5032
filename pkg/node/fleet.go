// Package node looks at hosts, and plans to make them Nodes and to remove them again.
package node

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Access is how a command gets at hosts.
type Access struct {
	Dialer *remote.Dialer
	// User and Jump are for the hosts that name none.
	User, Jump  string
	Concurrency int
	Timeout     time.Duration
}

// Fleet is the hosts of one command, and what is known of their cluster.
type Fleet struct {
	Access
	Hosts   []*Host
	Cluster *kubeadm.Cluster
	Images  []Archive
	// Addressing is what the add-ons need of the Nodes' addresses.
	Addressing addressing.Rules
	// Client and Nodes are set once the cluster exists.
	Client *kube.Client
	Nodes  []*corev1.Node
	// Members is etcd's list, if a control plane could be asked.
	Members  kubeadm.Members
	Balancer *Host
	Plan     plan.Plan

	// Peer is a working control plane, for its keys and its etcd.
	Peer *Host
}

// Host is a machine: what is wanted of it, and what it is.
type Host struct {
	clusterfile.Host
	Route remote.Target
	// Facts is nil if the state is Unknown.
	*kubeadm.Facts
	State State
	// Node is the one of the host's name, if there is one.
	Node *corev1.Node
	// Problems keep the host from being changed.
	Problems plan.Problems

	// server is the host in Hetzner, and privateAddress its address in the cloud controller's network.
	// Both are set only for a host that has yet to join.
	server         *hetzner.Server
	privateAddress netip.Addr
	// podTrouble is what holds back the network pods of a joined host. Only node add looks, since an apply waits for the CNI itself.
	podTrouble string

	conn remote.Conn
	// mu guards lock.
	mu   sync.Mutex
	lock *remote.Lock
}

// NewHost returns a host that has not been looked at.
func (a Access) NewHost(wanted clusterfile.Host, route remote.Target) *Host {
	if route.Address != "" {
		route.User, route.Jump = cmp.Or(route.User, a.User), cmp.Or(route.Jump, a.Jump)
	}
	return &Host{Host: wanted, Route: route, State: Unknown}
}

// Target names the host as the user did.
func (h *Host) Target() plan.Target {
	return plan.Target{Kind: "Host", Name: cmp.Or(h.Name, h.Address, "localhost")}
}

func (h *Host) String() string { return h.Target().Name }

// NodeName is the name that the host has, or will get, in the cluster.
func (h *Host) NodeName() string {
	switch {
	case h.Facts == nil:
		return h.Name
	case h.KubeletName != "" && h.Mark.Stage != kubeadm.Resetting:
		return h.KubeletName
	case h.server != nil:
		return cmp.Or(h.Name, strings.ToLower(h.server.Name))
	default:
		return cmp.Or(h.Name, strings.ToLower(h.Hostname))
	}
}

// IsNode is false for a host that only balances.
func (h *Host) IsNode() bool { return h.Is(clusterfile.ControlPlane) || h.Is(clusterfile.Worker) }

// DialledAddress is where ssh_config led. It is empty for this computer.
func (h *Host) DialledAddress() string { return h.conn.Address() }

// Refuse notes a problem, and the next action.
func (h *Host) Refuse(reason, next, format string, args ...any) {
	h.Problems.Add(plan.Failf(reason, format, args...).Thenf("%s", next))
}

// Observe looks at the hosts side by side. A host that cannot be read stays Unknown, with the cause as its problem.
func (f *Fleet) Observe(ctx context.Context, hosts ...*Host) {
	// Looking is light, and mostly waiting.
	_ = plan.InParallel(ctx, len(hosts), 2*f.Concurrency, func(ctx context.Context, i int) error {
		hosts[i].Problems.Add(f.observe(ctx, hosts[i]))
		return nil
	})
}

func (f *Fleet) observe(ctx context.Context, h *Host) (err error) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	if h.conn, err = f.Dialer.Dial(ctx, h.Route); err != nil {
		return err
	}
	facts, err := kubeadm.Observe(ctx, h.conn, f.Cluster, len(f.Images) > 0, func() {
		f.Dialer.Terminal.Note(fmt.Sprintf("Waiting for %s, where a step of another run is still at work.", h))
	})
	if err == nil {
		h.Facts = facts
	}
	return err
}

// Hold takes the host's lock, once.
func (h *Host) Hold(ctx context.Context) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lock == nil {
		h.lock, err = remote.Acquire(ctx, h.conn, h.LastRun)
	}
	return err
}

// Change runs a script under the host's lock.
func (h *Host) Change(ctx context.Context, script remote.Script) error {
	if err := h.Hold(ctx); err != nil {
		return err
	}
	plan.Doing(ctx, script.Name)
	return h.lock.Change(ctx, script)
}

// Task returns a step for the host.
func (h *Host) Task(action plan.Action, detail string, do func(context.Context) error, needs ...*plan.Task) *plan.Task {
	return &plan.Task{Step: plan.Step{Target: h.Target(), Action: action, Detail: detail}, Do: do, Needs: Present(needs...)}
}

// Refusal returns the step that the host's problems prevent, or nil if it has none.
func (h *Host) Refusal(action plan.Action) *plan.Task {
	if len(h.Problems) == 0 {
		return nil
	}
	var next []string
	for _, problem := range h.Problems {
		if text := (plan.Step{}).Stopped(problem).Next; !slices.Contains(next, text) {
			next = append(next, text)
		}
	}
	task := h.Task(action, "", nil)
	task.Problem = plan.Failf(plan.ReasonOf(h.Problems[0]), "%v", h.Problems).Thenf("%s", strings.Join(next, "; "))
	return task
}

// Present leaves out the tasks that are nil.
func Present(tasks ...*plan.Task) []*plan.Task {
	return slices.DeleteFunc(slices.Clone(tasks), func(task *plan.Task) bool { return task == nil })
}

// With returns the hosts of a role.
func (f *Fleet) With(role clusterfile.Role) []*Host {
	return slices.DeleteFunc(slices.Clone(f.Hosts), func(h *Host) bool { return !h.Is(role) })
}

// Owns reports whether the address is one of the host's.
func (h *Host) Owns(address string) bool {
	parsed, _ := netip.ParseAddr(address)
	return h.Facts != nil && (slices.Contains(h.Addresses, parsed) || address == h.DialledAddress())
}

// Describe lists each host's own name and state, for the plan.
func (f *Fleet) Describe() {
	for _, h := range f.Hosts {
		text := fmt.Sprintf("%s: %s", h, h.State)
		if h.Facts != nil {
			text += fmt.Sprintf(" (hostname %s, %s, %s)", h.Hostname, cmp.Or(f.IP(h), "no address"), h.System)
		}
		f.Plan.Found = append(f.Plan.Found, text)
	}
}

// Warnf adds a warning about a host.
func (f *Fleet) Warnf(h *Host, format string, args ...any) {
	f.Plan.Warn(h.String() + ": " + fmt.Sprintf(format, args...))
}
