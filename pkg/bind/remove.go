package bind

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// NoBindingError says that there is nothing to remove. A rerun ends so, and so does a run in the wrong context.
type NoBindingError struct {
	Target plan.Target
	// Others are the bindings that the cluster has.
	Others []string
}

func (e *NoBindingError) Error() string { return "there is no " + e.Target.String() }

// Remove plans to delete a binding and its mirror. The binding goes last, as it is how a rerun finds the rest.
func Remove(ctx context.Context, client *kube.Client, name string, deleteData bool, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	all, err := p.allBindings(ctx, "")
	if err != nil {
		return nil, err
	}
	last := &plan.Task{Step: plan.Step{Target: p.bindings.Target("", name), Action: plan.Delete}}
	i := slices.IndexFunc(all, func(b *kcp.Binding) bool { return b.Name == name })
	if i < 0 {
		absent := &NoBindingError{Target: last.Target}
		for _, other := range all {
			absent.Others = append(absent.Others, other.Name)
		}
		return nil, absent
	}
	last.Problem = p.remove(ctx, last, all[i], slices.Delete(slices.Clone(all), i, i+1), deleteData)
	if last.Problem != nil {
		p.plan.Stages = nil
	}
	last.Needs = slices.Collect(p.plan.Tasks())
	p.plan.Add("Delete the binding", last)
	return &p.plan, nil
}

func (p *planner) remove(ctx context.Context, task *plan.Task, binding *kcp.Binding, others []*kcp.Binding, deleteData bool) error {
	deleteWith(task, p.bindings, binding)
	if err := p.refuseManaged(ctx, binding, task.Target); err != nil {
		return err
	}
	if ofKCP(binding) {
		if task.Detail = "kcp then deletes every object of its resources"; !deleteData {
			return notOnKCP("deletes every object of a binding's resources with it", "add --delete-data if that is what you want")
		}
		return nil
	}

	var held []*rules.CRD
	err := p.client.CRDs().Each(ctx, "", rules.BoundLabel, func(crd *rules.CRD, _ []byte) {
		if rules.OwnerOf(crd).UID == binding.UID {
			held = append(held, crd)
		}
	})
	if err != nil {
		return err
	}
	if deleteData {
		var tasks []*plan.Task
		total := 0
		for _, crd := range held {
			deletion, objects := p.deleteData(ctx, binding, crd)
			tasks, total = append(tasks, deletion), total+objects
		}
		p.plan.Warn(fmt.Sprintf("this deletes %s, with %s in all", plan.Count(len(held), "CRD"), plan.Count(total, "object")))
		p.plan.Add("Delete data", tasks...)
	} else {
		task.Detail = "it leaves " + plan.Count(len(held), "CRD") + ", with all objects"
	}
	ref := binding.Spec.Reference
	if ref.Export.Path == "" || slices.ContainsFunc(others, func(b *kcp.Binding) bool { return b.Spec.Reference == ref }) {
		return nil
	}
	return p.removeMirror(ctx, ref.Export)
}

// deleteWith makes the task delete the object, whatever has become of its status meanwhile.
func deleteWith[T any](task *plan.Task, api kube.API[T], object metav1.Object) *plan.Task {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID()))}
	task.Target, task.Action = api.Target("", object.GetName()), plan.Delete
	task.Check = func(ctx context.Context) error { return api.DryRun().Delete(ctx, object, options) }
	task.Do = func(ctx context.Context) error { return api.Delete(ctx, object, options) }
	return task
}

func (p *planner) deleteData(ctx context.Context, binding *kcp.Binding, crd *rules.CRD) (*plan.Task, int) {
	task := deleteWith(&plan.Task{}, p.client.CRDs(), crd)
	objects, err := countObjects(ctx, p.client, crd)
	task.Detail = "with " + plan.Count(objects, "object")
	if crd.DeletionTimestamp == nil { // One that is on its way out may vanish at any moment.
		task.Problem = err
	}
	task.Do = func(ctx context.Context) error {
		err := deleteCRD(ctx, p.client, crd)
		if err == nil || errors.Is(ctx.Err(), context.Canceled) {
			return err
		}
		timedOut := ctx.Err() != nil
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		defer cancel()
		condition := kcp.False("ResourceDeletionFailed", kcp.SeverityError, err.Error())
		if timedOut {
			condition = p.whatRemains(ctx, crd)
			err = plan.Failf(condition.Reason, "%s", condition.Message).Thenf("let their controllers finish, or remove the finalizers, then %s", plan.RunAgain)
		}
		latest := binding
		_ = p.editStatus(ctx, &latest, func(status kcp.BindingStatus) kcp.BindingStatus { // The result says it too.
			status.Conditions = status.Conditions.With(kcp.BindingResourceDeleteSuccess, condition)
			return status
		})
		return err
	}
	return task, objects
}

func (p *planner) whatRemains(ctx context.Context, crd *rules.CRD) kcp.Condition {
	var finalizers []string
	if api, err := objectsOf(p.client, crd); err == nil {
		// Without the list there is only less to say.
		_ = api.Each(ctx, "", "", func(object *metav1.PartialObjectMetadata, _ []byte) {
			finalizers = append(finalizers, object.Finalizers...)
		})
	}
	if len(finalizers) == 0 {
		return kcp.False("SomeResourcesRemain", kcp.SeverityError, "CRD "+crd.Name+" is not gone yet")
	}
	return kcp.False("SomeFinalizersRemain", kcp.SeverityError,
		fmt.Sprintf("objects of %s wait for the finalizers %s", crd.Name, plan.Listed(slices.Compact(slices.Sorted(slices.Values(finalizers))), ", ")))
}

// removeMirror deletes the mirrored export, and its schemas of every revision that no other export lists.
func (p *planner) removeMirror(ctx context.Context, ref kcp.ExportRef) error {
	exports, err := p.exports.List(ctx, "", "")
	if err != nil {
		return err
	}
	var tasks []*plan.Task
	inMirror, inUse := map[string]bool{}, map[string]bool{}
	for _, export := range exports {
		listed := inUse
		if export.Name == rules.LocalExport(ref) && export.Annotations[rules.MirrorAnnotation] == ref.String() {
			listed, tasks = inMirror, append(tasks, deleteWith(&plan.Task{}, p.exports, export))
		}
		for _, resource := range export.Spec.Resources {
			listed[resource.Schema] = true
		}
	}
	var schemaTasks []*plan.Task
	data := slices.Collect(p.plan.Tasks())
	err = p.schemas.Metadata().Each(ctx, "", "", func(schema *metav1.PartialObjectMetadata, _ []byte) {
		if origin := schema.Annotations[rules.MirrorAnnotation]; origin != "" && !inUse[schema.Name] && (origin == ref.String() || inMirror[schema.Name]) {
			schemaTasks = append(schemaTasks, deleteWith(&plan.Task{Needs: data}, p.schemas, schema))
		}
	})
	for _, task := range tasks {
		task.Needs = slices.Concat(data, schemaTasks)
	}
	p.plan.Add("Delete the mirror", append(schemaTasks, tasks...)...)
	return err
}
