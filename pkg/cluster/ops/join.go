package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/cluster"
	"github.com/kubectl-machines/kubectl-machines/pkg/endpoint"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/kubeadm"
	"github.com/kubectl-machines/kubectl-machines/pkg/node"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// describeRole says what the host will be, for the plan.
func describeRole(h *cluster.Host) string {
	var roles []string
	for _, role := range h.Spec.Roles {
		roles = append(roles, string(role))
	}
	return fmt.Sprintf("as %s %s at %s", strings.Join(roles, " and "), h.NodeName, h.IP)
}

// registration returns how the host becomes a Node. Its taints are there from the start, and its labels come through the API.
func (a *apply) registration(h *cluster.Host) kubeadm.Node {
	return kubeadm.Node{
		Name:          h.NodeName,
		IP:            h.IP,
		Taints:        node.WantedTaints(h.Spec.Host),
		ControlPlane:  h.Spec.IsControlPlane(),
		Kubelet:       a.kubeletOf(h),
		ExternalCloud: a.state.ExternalCloud && !a.state.Addressing.Ignores(h.NodeName),
	}
}

// planJoins adds the stages that join those of the hosts that need it. New control planes get the cluster's keys from keyHolder.
func (a *apply) planJoins(hosts cluster.Hosts, keyHolder *cluster.Host, needs ...*plan.Task) {
	var controlPlanes, workers []*plan.Task
	for _, h := range hosts.Where(a.joins) {
		join := func(ctx context.Context) error { return a.join(ctx, h, keyHolder) }
		task := hostTask(h, plan.Join, describeRole(h), join, append(slices.Clone(needs), a.lastTask[h])...)
		a.lastTask[h] = task
		if h.Spec.IsControlPlane() {
			// The endpoint leads to a control plane only once that serves.
			controlPlanes = append(controlPlanes, task, a.endpoint().PlanAdd(endpoint.Backends{h.Backend()}))
		} else {
			workers = append(workers, task)
		}
	}
	a.plan.AddSerial("Join control planes", controlPlanes...)
	a.plan.Add("Join workers", workers...)
}

func (a *apply) join(ctx context.Context, h, keyHolder *cluster.Host) error {
	if err := a.session.On(h).Lock(ctx); err != nil {
		return err
	}
	joined, err := a.initializedCluster(ctx)
	if err != nil {
		return err
	}
	var shared kubeadm.Files
	if h.Spec.IsControlPlane() {
		shared, err = a.holdKeys(ctx, joined, keyHolder)
	}
	if err != nil {
		return fmt.Errorf("the control plane %s: %w", keyHolder, err)
	}
	// With no load balancer, kubectl may have to use this very control plane.
	if name := dialledName(a.spec, h); joined.IsNodeLocal() && h.Spec.IsControlPlane() && name != "" {
		err = kubeadm.AddCertSAN(ctx, a.session.API(), name)
	}
	if err != nil {
		return err
	}
	return withJoinToken(ctx, a.session.API(), h, func(token *kubeadm.Token) error {
		return a.session.On(h).RunLocked(ctx, kubeadm.Join(joined, a.registration(h), token, shared))
	})
}

// holdKeys reads the cluster's keys under their holder's lock, so that no rotation goes on without the new control plane.
// The keys of a rotation that has stopped are safe to copy: they work beside those of every other control plane.
func (a *apply) holdKeys(ctx context.Context, joined kubeadm.Cluster, keyHolder *cluster.Host) (kubeadm.Files, error) {
	if err := a.session.On(keyHolder).Lock(ctx); err != nil {
		return nil, err
	}
	return kubeadm.ReadShared(ctx, joined, a.session.On(keyHolder))
}

// withJoinToken makes a token for one host, and deletes it after its use. If we are killed, it expires with the task's timeout.
func withJoinToken(ctx context.Context, client *kube.Client, h *cluster.Host, use func(*kubeadm.Token) error) (err error) {
	deadline, _ := ctx.Deadline()
	token := kubeadm.NewToken(time.Until(deadline)+cluster.MaxClockSkew, "for the join of "+h.NodeName)
	secret := token.Secret()
	secret.Labels = map[string]string{kubeadm.JoinLabel: h.Facts.MachineID}
	defer func() {
		cleanup, cancel := plan.CleanupContext(ctx)
		defer cancel()
		err = errors.Join(err, deleteToken(cleanup, client, secret))
	}()
	if _, err := client.Secrets().Create(ctx, secret); err != nil {
		return err
	}
	plan.Doing(ctx, "wait for the join token")
	if err := token.AwaitSigned(ctx, client); err != nil {
		return err
	}
	return use(token)
}

// deleteToken deletes a token's Secret by its name alone, since the answer to its creation may have been lost.
func deleteToken(ctx context.Context, client *kube.Client, secret metav1.Object) error {
	return kube.RetryTransient(ctx, func(ctx context.Context) error {
		return client.Secrets().Delete(ctx, secret, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}})
	})
}

// planTokenSweep deletes the tokens that a killed run has left for these hosts.
func (a *apply) planTokenSweep() {
	var tasks []*plan.Task
	for _, secret := range a.seen.joinTokens {
		owners := a.state.Hosts.Where(func(h *cluster.Host) bool { return h.Reached && h.Facts.MachineID == secret.Labels[kubeadm.JoinLabel] })
		if len(owners) == 0 {
			continue
		}
		s := &sequence{}
		s.add(a.session.On(owners[0]).Lock) // That run may still be alive.
		s.add(func(ctx context.Context) error { return deleteToken(ctx, a.session.API(), secret) })
		target := plan.Target{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}
		tasks = append(tasks, &plan.Task{Step: plan.Step{Target: target, Action: plan.Delete, Detail: "an earlier run's join token"}, Do: s.run})
	}
	a.plan.Add("Delete old tokens", tasks...)
}
