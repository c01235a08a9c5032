package migrate

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

const legacyCRD = "machines." + machine.LegacyGroup

func (m *migration) planLegacyCRD(ctx context.Context, moves []*plan.Task) []*plan.Task {
	crds := kube.As[kube.Object](m.client.CRDs())
	task := &plan.Task{Step: plan.Step{Target: crds.Target("", legacyCRD), Action: plan.Delete, Detail: "once it has no objects"}, Needs: moves}
	crd, err := crds.Find(ctx, "", legacyCRD)
	switch {
	case err != nil:
		task.Problem = err
		return []*plan.Task{task}
	case crd == nil || terminating(crd):
		return nil
	}
	raw, _ := crd.MarshalJSON() // It was decoded from JSON.
	m.backup.keep(task, raw)

	// The server writes to a CRD's status by itself, so only the UID is a precondition.
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(crd.GetUID()))}
	task.Problem = m.refuseManaged(ctx, crd)
	task.Check = func(ctx context.Context) error { return crds.DryRun().Delete(ctx, crd, options) }
	task.Do = func(ctx context.Context) error {
		if err := m.awaitNoLegacyMachines(ctx); err != nil {
			return err
		}
		if err := crds.Delete(ctx, crd, options); err != nil {
			return err
		}
		return kube.Await(ctx, func(ctx context.Context) (bool, error) {
			left, err := crds.Metadata().Find(ctx, "", legacyCRD)
			return left == nil || left.UID != crd.GetUID(), err
		})
	}
	return []*plan.Task{task}
}

// awaitNoLegacyMachines is the last look before the CRD goes, and takes its objects with it.
func (m *migration) awaitNoLegacyMachines(ctx context.Context) error {
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		left, err := m.legacy.Metadata().List(ctx, "", "")
		for _, legacy := range left {
			if legacy.DeletionTimestamp == nil {
				return false, plan.Skipf("NotEmpty", "the legacy Machine %s was created during the run", legacy.Name).
					Thenf("stop whatever creates legacy Machines, then %s", plan.RunAgain)
			}
		}
		return len(left) == 0, err
	})
	if ctx.Err() != nil {
		return plan.Failf("Timeout", "the garbage collector has not finished with the deleted legacy Machines").
			Thenf("check that kube-controller-manager runs, then %s", plan.RunAgain)
	}
	if apierrors.IsNotFound(err) {
		return nil // Another run has deleted the CRD.
	}
	return err
}
