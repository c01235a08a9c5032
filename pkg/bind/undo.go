package bind

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// leftovers returns the CRDs that the binding holds but never came to serve. Once any spec has
// changed there is no way back, and the way on is to run again.
func (b *binder) leftovers() []*resource {
	var left []*resource
	for _, r := range b.resources {
		if r.touched {
			return nil
		}
		if r.held && !slices.ContainsFunc(b.oldStatus().BoundResources, func(bound kcp.BoundResource) bool { return bound.CRD() == r.wanted.Name }) {
			left = append(left, r)
		}
	}
	return left
}

// undoLeftovers plans to give up what a killed run took, now that the binding cannot be finished.
func (p *planner) undoLeftovers(ctx context.Context, b *binder) {
	for _, r := range b.leftovers() {
		task := &plan.Task{
			Step: plan.Step{Target: p.client.CRDs().Target("", r.live.Name), Action: plan.Release, Detail: "APIBinding " + b.live.Name + " cannot be finished"},
			Do:   func(ctx context.Context) error { return b.undo(ctx, r.live) },
		}
		if rules.OwnerOf(r.live).TakenFrom == "" {
			if objects, err := countObjects(ctx, p.client, r.live); objects > 0 || err != nil {
				continue
			}
			task.Action, task.Detail = plan.Delete, "it has no objects, and "+task.Detail
		}
		p.undoing = append(p.undoing, task)
	}
}

// undo gives back a CRD that was taken over, and deletes one that the binding made, unless it has objects.
func (b *binder) undo(ctx context.Context, crd *rules.CRD) error {
	api := b.client.CRDs()
	live, err := api.Reread(ctx, crd)
	switch {
	case apierrors.IsNotFound(err):
		return plan.ErrUnchanged
	case err != nil:
		return err
	case rules.OwnerOf(live).TakenFrom != "":
		_, err := api.Edit(ctx, live, func(live *rules.CRD) (*kube.Patch, error) {
			if !b.holds(live) {
				return nil, plan.ErrUnchanged
			}
			return marked(live, rules.OwnerOf(live).Undone()), nil
		})
		return err
	}
	objects, err := countObjects(ctx, b.client, live)
	if err != nil {
		return err
	}
	if objects > 0 || !b.holds(live) {
		return plan.ErrUnchanged
	}
	return deleteCRD(ctx, b.client, live)
}

// deleteCRD returns when the CRD is gone. The server writes its status, so only the UID is a precondition.
func deleteCRD(ctx context.Context, client *kube.Client, crd *rules.CRD) error {
	if err := client.CRDs().Delete(ctx, crd, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(crd.UID))}); err != nil {
		return err
	}
	return kube.Await(ctx, func(ctx context.Context) (bool, error) {
		left, err := client.CRDs().Metadata().Find(ctx, "", crd.Name)
		return left == nil || left.UID != crd.UID, err
	})
}
