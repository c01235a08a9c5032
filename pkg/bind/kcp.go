package bind

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

func notOnKCP(what, next string) error {
	return plan.Failf("RealKCP", "this is a real kcp, which %s", what).Thenf("%s", next)
}

// detectKCP looks for a workspace's LogicalCluster. Finding apis.kcp.io proves nothing, as we install it.
func (p *planner) detectKCP(ctx context.Context, bindings []*kcp.Binding) (bool, error) {
	if p.KCP != nil {
		return *p.KCP, nil
	}
	clusters := kube.For[kube.Object](p.client, schema.FromAPIVersionAndKind("core.kcp.io/v1alpha1", "LogicalCluster"), "logicalclusters")
	served, err := clusters.Served(ctx)
	if !served && err == nil {
		return false, nil
	}
	cluster, err := clusters.Find(ctx, "", "cluster")
	if err == nil {
		return cluster != nil, nil
	}
	if apierrors.IsForbidden(err) && len(bindings) > 0 {
		// kcp's admission gives itself away, even in a dry run.
		probe := &kcp.Binding{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}, Spec: kcp.BindingSpec{Reference: bindings[0].Spec.Reference}}
		if api, body, err := p.forKCP(ctx, probe); err == nil {
			if admitted, err := api.DryRun().Create(ctx, body); err == nil {
				return slices.Contains(admitted.Finalizers, kcp.Finalizer), nil
			}
		}
	}
	return false, plan.Failf("UnsureOfKCP", "cannot tell whether this is a real kcp: %w", err).Thenf("add --kcp=true or --kcp=false")
}

// kcpBinding is what both versions of a binding share.
type kcpBinding struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Reference kcp.Reference `json:"reference"`
	} `json:"spec"`
	Status struct {
		Phase      string         `json:"phase"`
		Conditions kcp.Conditions `json:"conditions"`
	} `json:"status"`
}

// forKCP returns the API and the binding in the newest version that is served.
func (a apis) forKCP(ctx context.Context, binding *kcp.Binding) (kube.API[kcpBinding], metav1.Object, error) {
	if served, err := a.bindings.Served(ctx); served || err != nil {
		binding.TypeMeta = metav1.TypeMeta{APIVersion: kcp.V1alpha2, Kind: kcp.BindingKind}
		return kube.As[kcpBinding](a.bindings), binding, err
	}
	old, err := binding.Downgrade()
	return kube.For[kcpBinding](a.client, schema.FromAPIVersionAndKind(kcp.V1alpha1, kcp.BindingKind), "apibindings"), old, err
}

// planForKCP only creates bindings and waits. kcp does the rest.
func (p *planner) planForKCP(ctx context.Context, objects Objects) (*plan.Plan, error) {
	refuse := func(target plan.Target) {
		p.exportTasks = append(p.exportTasks, &plan.Task{Step: plan.Step{Target: target, Action: plan.Create}, Problem: notOnKCP("takes its own files as they are", "use `kubectl apply`")})
	}
	for _, schema := range objects.Schemas {
		refuse(p.schemas.Target("", schema.Name))
	}
	for _, export := range objects.Exports {
		refuse(p.exports.Target("", export.Name))
	}
	for _, binding := range objects.Bindings {
		task := &plan.Task{Step: plan.Step{Target: p.bindings.Target("", binding.Name), Action: plan.Bind, Detail: "kcp binds " + binding.Spec.Reference.Export.String()}}
		task.Problem = p.bindOnKCP(ctx, binding, task)
		p.bindingTasks = append(p.bindingTasks, task)
	}
	return p.finish(), nil
}

func (p *planner) bindOnKCP(ctx context.Context, binding *kcp.Binding, task *plan.Task) error {
	api, body, err := p.forKCP(ctx, binding)
	if err != nil {
		return err
	}
	live, err := api.Find(ctx, "", binding.Name)
	switch {
	case err != nil:
		return err
	case live == nil:
		task.Check = func(ctx context.Context) error {
			_, err := api.DryRun().Create(ctx, body)
			return err
		}
	case live.Spec.Reference != binding.Spec.Reference:
		return plan.Failf("ReferenceImmutable", "it exists, and binds %s", live.Spec.Reference.Export).Thenf("choose another name")
	case len(binding.Spec.PermissionClaims) > 0:
		p.plan.Warn("APIBinding " + binding.Name + " exists, and keeps its claims; `kubectl kcp claims` changes them")
	}
	if live != nil && live.Status.Phase == kcp.PhaseBound {
		return live.failure(nil)
	}
	task.Do = func(ctx context.Context) (err error) {
		if live == nil {
			if live, err = api.Create(ctx, body); err != nil {
				return err
			}
		}
		err = kube.Await(ctx, func(ctx context.Context) (bool, error) {
			latest, err := api.Reread(ctx, live)
			if err == nil {
				live = latest
			}
			return live.Status.Phase == kcp.PhaseBound, err
		})
		if err != nil && ctx.Err() != nil {
			return live.failure(fmt.Errorf("kcp has not bound it, and gives no reason: %w", err))
		}
		return err
	}
	return nil
}

// failure returns the failing condition as an error, or else the fallback.
func (b *kcpBinding) failure(fallback error) error {
	condition, failing := b.Status.Conditions.Failing()
	if !failing {
		return fallback
	}
	return plan.Failf(condition.Reason, "kcp reports %s as false, with the reason %s: %s", condition.Type, condition.Reason, condition.Message).
		Thenf("mend that, then %s", plan.RunAgain)
}
