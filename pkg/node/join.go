package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// joinLabel has the machine ID of the host that a token is for.
const joinLabel = "kubectl-machines.dev/join"

// Steps has the last task for each host so far.
type Steps map[*Host]*plan.Task

// PlanPreparation adds the stages that clear what is left of earlier attempts, and set the hosts up.
func (f *Fleet) PlanPreparation(needs ...*plan.Task) Steps {
	steps := Steps{}
	var clearings, preparations []*plan.Task
	for _, h := range f.Hosts {
		if len(h.Problems) > 0 || !h.IsNode() {
			continue
		}
		clearing := f.clear(h, needs)
		preparation := f.prepare(h, append(slices.Clone(needs), clearing))
		if tasks := Present(clearing, preparation); len(tasks) > 0 {
			steps[h] = tasks[len(tasks)-1]
		}
		clearings, preparations = append(clearings, clearing), append(preparations, preparation)
	}
	// etcd takes one change of its members at a time.
	if clearings = Present(clearings...); len(clearings) > 0 {
		f.Plan.Stages = append(f.Plan.Stages, plan.Stage{Name: "Clear what is left", Serial: true, Tasks: clearings})
	}
	f.Plan.Add("Prepare", Present(preparations...)...)
	return steps
}

func (f *Fleet) clear(h *Host, needs []*plan.Task) *plan.Task {
	if !h.Joins() || h.State == HalfInitialized {
		return nil
	}
	member, reset := f.MemberOf(h), h.State != Fresh
	var details []string
	if member != nil {
		details = append(details, "remove its old member of etcd")
	}
	if reset {
		details = append(details, "run kubeadm reset")
	}
	if h.Node != nil {
		details = append(details, "delete its old Node")
	}
	if len(details) == 0 {
		return nil
	}
	return h.Task(plan.Reset, strings.Join(details, ", "), func(ctx context.Context) error {
		err := h.Hold(ctx)
		if err == nil && member != nil {
			err = f.leaveEtcd(ctx, *member)
		}
		if err == nil && reset {
			err = h.Change(ctx, kubeadm.Reset(f.Cluster, h.Facts))
		}
		if err == nil && h.Node != nil {
			err = f.deleteNode(ctx, h.Node)
		}
		return err
	}, needs...)
}

// prepare sets up a host that has yet to join. One that has joined gets only repairs and images.
func (f *Fleet) prepare(h *Host, needs []*plan.Task) *plan.Task {
	var details []string
	var steps []func(context.Context) error
	add := func(described []string, step func(context.Context) error) {
		if len(described) > 0 {
			details, steps = append(details, described...), append(steps, step)
		}
	}
	add(h.Repairs, func(ctx context.Context) error { return h.Change(ctx, kubeadm.Repair(f.Cluster)) })
	if h.Joins() {
		todo := h.Todo
		if !h.HasPackages(f.Cluster) {
			todo = append([]string{"install the packages of " + f.Cluster.Version}, todo...)
		}
		// On this computer, cloud-init may be what runs us.
		add(todo, func(ctx context.Context) error { return h.Change(ctx, kubeadm.Prepare(f.Cluster, !h.Local)) })
	} else if f.WaitsInVain(h.Node) {
		add([]string{"repair its Node, which waits for a cloud controller that the cluster does not have, and restart the kubelet"},
			func(ctx context.Context) error { return f.dropCloudProvider(ctx, h) })
	}
	archives := f.MissingImages(h)
	add(Imports(archives), func(ctx context.Context) error { return h.Import(ctx, archives) })
	if len(steps) == 0 {
		return nil
	}
	return h.Task(plan.Prepare, strings.Join(details, ", "), func(ctx context.Context) error {
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}, needs...)
}

// Registration is how the host becomes a Node. Its taints are there from the start, and its labels come through the API.
func (f *Fleet) Registration(h *Host) kubeadm.Node {
	return kubeadm.Node{
		Name: h.NodeName(), IP: f.IP(h), Taints: h.wantedTaints(), ControlPlane: h.Is(clusterfile.ControlPlane),
		ExternalCloud: f.Cluster.ExternalCloud && !f.Addressing.Ignores(h.NodeName()),
	}
}

// Role says what the host will be, for the plan.
func (f *Fleet) Role(h *Host) string {
	var roles []string
	for _, role := range h.Roles {
		roles = append(roles, string(role))
	}
	return fmt.Sprintf("as %s %s at %s", strings.Join(roles, " and "), h.NodeName(), f.IP(h))
}

// PlanJoins adds the stages that join the hosts, but for the first control plane of a new cluster.
func (f *Fleet) PlanJoins(steps Steps, first *Host, needs ...*plan.Task) {
	var controlPlanes, workers []*plan.Task
	for _, h := range f.Hosts {
		if len(h.Problems) > 0 || !h.Joins() || h == first {
			continue
		}
		steps[h] = h.Task(plan.Join, f.Role(h), func(ctx context.Context) error { return f.join(ctx, h) }, append(slices.Clone(needs), steps[h])...)
		if h.Is(clusterfile.ControlPlane) {
			// The balancer gets a member only once it serves.
			controlPlanes = append(controlPlanes, Present(steps[h], f.Balance([]*Host{h}))...)
		} else {
			workers = append(workers, steps[h])
		}
	}
	f.Plan.AddSerial("Join control planes", controlPlanes...)
	f.Plan.Add("Join workers", workers...)
}

// CheckControlPlaneJoins refuses new control planes that kubeadm would fail on halfway.
func (f *Fleet) CheckControlPlaneJoins() {
	joining := slices.DeleteFunc(f.With(clusterfile.ControlPlane), func(h *Host) bool { return !h.Joins() })
	staying := f.Members
	for _, h := range joining {
		if member := f.MemberOf(h); member != nil {
			h.Problems.Add(staying.CheckRemoval(*member))
			staying = staying.Without(*member)
		}
	}
	for _, h := range joining {
		if owner := f.endpointOwner(); owner != "" || f.Cluster.Config.ControlPlaneEndpoint == "" {
			h.Refuse("FixedEndpoint", "a cluster can grow only if it was made with a load balancer, or with a DNS name as its endpoint",
				"the endpoint %s is one control plane's own address, and every kubelet and certificate has it; a second would only add a way to fail", f.Cluster.Endpoint)
		}
		if unwell := staying.Unwell(); len(unwell) > 0 {
			h.Refuse("EtcdUnhealthy", "start it again, or run `kubectl machines node remove "+unwell[0]+" --unreachable`", "no control plane can join while etcd's member %s is not well", plan.Listed(unwell, " and "))
		}
		if f.Balancer != nil && len(f.Balancer.Problems) > 0 {
			h.Refuse("BalancerUnknown", "mend that, then "+plan.RunAgain, "the load balancer %s cannot be told of it: %v", f.Balancer, f.Balancer.Problems)
		}
		if paths := f.Cluster.UnsharedMounts(); len(paths) > 0 {
			f.Warnf(h, "the API server mounts %s, which you have to put on the host first", strings.Join(paths, " and "))
		}
	}
}

// endpointOwner returns the control plane whose own address or name the endpoint is.
func (f *Fleet) endpointOwner() string {
	endpoint := f.Cluster.EndpointHost()
	for _, node := range f.Nodes {
		if IsControlPlane(node) && (hasAddress(node, endpoint) || node.Name == endpoint) {
			return node.Name
		}
	}
	return ""
}

func (f *Fleet) join(ctx context.Context, h *Host) (err error) {
	if err := h.Hold(ctx); err != nil {
		return err
	}
	var shared kubeadm.Files
	if h.Is(clusterfile.ControlPlane) {
		if shared, err = kubeadm.ReadShared(ctx, f.Cluster, f.Peer.conn); err != nil {
			return err
		}
	}
	deadline, _ := ctx.Deadline()
	token := kubeadm.NewToken(time.Until(deadline)+mostSkew, "for the join of "+h.NodeName())
	secret := token.Secret()
	secret.Labels = map[string]string{joinLabel: h.MachineID}
	defer func() {
		ctx, cancel := Afterwards(ctx)
		defer cancel()
		err = errors.Join(err, Persist(ctx, func(ctx context.Context) error { return f.deleteToken(ctx, secret) }))
	}()
	if _, err := f.Client.Secrets().Create(ctx, secret); err != nil {
		return err
	}
	plan.Doing(ctx, "wait for the join token")
	if err := token.AwaitSigned(ctx, f.Client); err != nil {
		return err
	}
	return h.Change(ctx, kubeadm.Join(f.Cluster, f.Registration(h), token, shared))
}

// deleteToken goes by name, since the answer to the token's creation may have been lost.
func (f *Fleet) deleteToken(ctx context.Context, secret metav1.Object) error {
	return f.Client.Secrets().Delete(ctx, secret, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}})
}

// PlanTokenSweep deletes the tokens that a killed run has left for these hosts.
func (f *Fleet) PlanTokenSweep(ctx context.Context) error {
	secrets, err := f.Client.Secrets().Metadata().List(ctx, metav1.NamespaceSystem, joinLabel)
	var tasks []*plan.Task
	for _, secret := range secrets {
		for _, h := range f.Hosts {
			if h.Facts == nil || h.MachineID != secret.Labels[joinLabel] {
				continue
			}
			tasks = append(tasks, &plan.Task{
				Step: plan.Step{Target: f.Client.Secrets().Target(secret.Namespace, secret.Name), Action: plan.Delete, Detail: "an earlier run's join token"},
				Do: func(ctx context.Context) error {
					if err := h.Hold(ctx); err != nil { // That run may still be alive.
						return err
					}
					return f.deleteToken(ctx, secret)
				},
			})
			break
		}
	}
	f.Plan.Add("Delete old tokens", tasks...)
	return err
}

func (f *Fleet) deleteNode(ctx context.Context, node *corev1.Node) error {
	return Persist(ctx, func(ctx context.Context) error {
		return f.Client.Nodes().Delete(ctx, node, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))})
	})
}
