package migrate

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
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
				return false, plan.Skipf(reason.NotEmpty, "the legacy Machine %s was created during the run", legacy.Name).
					Thenf("stop whatever creates legacy Machines, then %s", plan.RunAgain)
			}
		}
		return len(left) == 0, err
	})
	if ctx.Err() != nil {
		return plan.Failf(reason.Timeout, "the garbage collector has not finished with the deleted legacy Machines").
			Thenf("check that kube-controller-manager runs, then %s", plan.RunAgain)
	}
	if apierrors.IsNotFound(err) {
		return nil // Another run has deleted the CRD.
	}
	return err
}

// planCRDReturn returns the task that creates the legacy CRD again, unless the cluster has it.
func (m *migration) planCRDReturn(ctx context.Context) []*plan.Task {
	crds := m.client.CRDs()
	task := &plan.Task{Step: plan.Step{Target: crds.Target("", legacyCRD), Action: plan.Create, Detail: "from the backup"}}
	live, err := crds.Find(ctx, "", legacyCRD)
	switch {
	case err != nil:
		task.Problem = err
	case live != nil && live.DeletionTimestamp == nil:
		// A run may have been killed just after it created the CRD.
		task.Action, task.Detail, task.Do = plan.Wait, "", m.awaitLegacyAPI
		if served, _ := m.legacy.Served(ctx); served {
			return nil
		}
	case m.saved.crd == nil:
		task.Problem = plan.Failf(reason.BackupIncomplete, "it is neither in the cluster nor in the backups").
			Thenf("add the backup of the run that deleted it")
	default:
		task.Problem = m.planCRDCreation(task, live != nil)
	}
	return []*plan.Task{task}
}

// planCRDCreation fills in the task. going says that the deleted CRD is still there.
func (m *migration) planCRDCreation(task *plan.Task, going bool) error {
	crds := m.client.CRDs()
	saved, err := kube.Decode[kube.CRD](m.saved.crd)
	if err != nil {
		return notABackup("the saved CRD is damaged: %w", err)
	}
	crd := creatable(saved)
	if !going {
		task.Check = func(ctx context.Context) error {
			_, err := crds.DryRun().Create(ctx, crd)
			return err
		}
	}
	task.Do = func(ctx context.Context) error {
		err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
			live, err := crds.Metadata().Find(ctx, "", legacyCRD)
			if live == nil && err == nil {
				_, err = crds.Create(ctx, crd)
			}
			return live == nil || live.DeletionTimestamp == nil, err
		})
		if err != nil {
			return err
		}
		return m.awaitLegacyAPI(ctx)
	}
	return nil
}

// awaitLegacyAPI waits until the CRD is in discovery, which it is once it is established.
func (m *migration) awaitLegacyAPI(ctx context.Context) error {
	return kube.Await(ctx, m.legacy.Served)
}

// creatable returns a saved CRD in a form that a current API server lets us create. The old controller made it
// through v1beta1, which needed neither a schema nor an approval for a group under k8s.io.
func creatable(saved *kube.CRD) *kube.CRD {
	crd := &kube.CRD{
		TypeMeta:   saved.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations},
		Spec:       saved.Spec,
	}
	if !metav1.HasAnnotation(crd.ObjectMeta, apiextensionsv1.KubeAPIApprovedAnnotation) {
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, apiextensionsv1.KubeAPIApprovedAnnotation, "unapproved, legacy API")
	}
	for i, version := range crd.Spec.Versions {
		if version.Schema == nil || crd.Spec.PreserveUnknownFields {
			anything := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
			crd.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anything}
		}
	}
	crd.Spec.PreserveUnknownFields = false
	return crd
}
