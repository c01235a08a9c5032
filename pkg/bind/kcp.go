package bind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func notOnKCP(what, next string) error {
	return plan.Failf(reason.RealKCP, "this is a real kcp, which %s", what).Thenf("%s", next)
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
		if api, err := bindingsOnKCP(ctx, p.client); err == nil {
			if admitted, err := api.create(ctx, api.DryRun(), probe); err == nil {
				return slices.Contains(admitted.Finalizers, kcp.Finalizer), nil
			}
		}
	}
	return false, plan.Failf(reason.UnsureOfKCP, "cannot tell whether this is a real kcp: %w", err).Thenf("add --kcp=true or --kcp=false")
}

// planForKCP only writes bindings and waits. kcp does the rest.
func (p *planner) planForKCP(ctx context.Context, objects Objects, answers Answers) *plan.Plan {
	refuse := func(target plan.Target) {
		p.exportTasks = append(p.exportTasks, &plan.Task{
			Step:    plan.Step{Target: target, Action: plan.Create},
			Problem: notOnKCP("takes its own files as they are", "use `kubectl apply`"),
		})
	}
	for _, schema := range objects.Schemas {
		refuse(p.schemas.Target("", schema.Name))
	}
	for _, export := range objects.Exports {
		refuse(p.exports.Target("", export.Name))
	}
	for _, binding := range objects.Bindings {
		detail := "kcp binds " + binding.Spec.Reference.Export.String()
		task := &plan.Task{Step: plan.Step{Target: p.bindings.Target("", binding.Name), Action: plan.Bind, Detail: detail}}
		task.Problem = p.bindOnKCP(ctx, &kcpBinder{wanted: binding, answers: answers, note: p.Note}, task)
		p.bindingTasks = append(p.bindingTasks, task)
	}
	return p.finish()
}

// claimsLag is how long kcp gets to judge a binding's claims. Another controller does that than the one that binds.
const claimsLag = 3 * time.Second

// kcpBinder plans, and then makes, the changes for one binding on a real kcp.
type kcpBinder struct {
	api     kcpAPI
	wanted  *kcp.Binding
	answers Answers
	note    func(string)
	// live is nil until the binding exists.
	live *kcpBinding
	// claimsKnown is set once wanted has the answers, which takes the export's claims.
	claimsKnown bool
}

func (p *planner) bindOnKCP(ctx context.Context, b *kcpBinder, task *plan.Task) (err error) {
	if b.api, err = bindingsOnKCP(ctx, p.client); err != nil {
		return err
	}
	if b.live, err = b.api.Find(ctx, "", b.wanted.Name); err != nil {
		return err
	}
	if b.live != nil && b.live.Spec.Reference != b.wanted.Spec.Reference {
		return plan.Failf(reason.ReferenceImmutable, "it exists, and binds %s", b.live.Spec.Reference.Export).
			Thenf("check the spelling, or choose another name")
	}
	if b.live != nil && len(b.wanted.Spec.PermissionClaims) > 0 {
		p.plan.Warn("APIBinding " + b.wanted.Name + " exists, and keeps its claims; " +
			"--accept-permission-claim and --reject-permission-claim of `kubectl machines bind apiexport` change them")
	}
	if err := p.planClaims(ctx, b); err != nil {
		return err
	}
	if b.bound() && !b.claimsChange() {
		return b.outcome()
	}
	if b.live == nil {
		task.Check = func(ctx context.Context) error {
			_, err := b.api.create(ctx, b.api.DryRun(), b.wanted)
			return err
		}
	}
	task.Do = b.run
	return nil
}

func (b *kcpBinder) bound() bool { return b.live != nil && b.live.Status.Phase == kcp.PhaseBound }

func (b *kcpBinder) run(ctx context.Context) (err error) {
	if b.live == nil {
		if b.live, err = b.api.create(ctx, b.api.API, b.wanted); err != nil {
			return err
		}
	}
	if err := b.await(ctx, b.bound); err != nil {
		if ctx.Err() != nil {
			return cmp.Or(b.failure(), fmt.Errorf("kcp has not bound it, and gives no reason: %w", err))
		}
		return err
	}
	if err := b.writeClaims(ctx); err != nil {
		return err
	}
	if len(b.live.Spec.PermissionClaims) > 0 {
		deadline := time.Now().Add(claimsLag)
		if err := b.await(ctx, func() bool { return b.claimsApplied() || time.Now().After(deadline) }); err != nil {
			return err
		}
	}
	return b.outcome()
}

// await reads the binding again until the condition holds.
func (b *kcpBinder) await(ctx context.Context, done func() bool) error {
	return kube.Await(ctx, func(ctx context.Context) (bool, error) {
		latest, err := b.api.Reread(ctx, b.live)
		if err != nil {
			return false, err
		}
		b.live = latest
		return done(), nil
	})
}

// failure returns the condition that says why the binding is not ready, if there is one.
func (b *kcpBinder) failure() error {
	condition, failing := b.live.Status.Conditions.Failing()
	if !failing {
		return nil
	}
	return reported(condition).Thenf("fix that, then %s", plan.RunAgain)
}

// outcome judges a binding that is bound. kcp calls it ready even if it refuses its claims.
func (b *kcpBinder) outcome() error {
	claims := b.live.Status.Conditions.Get(kcp.PermissionClaimsValid)
	if err := b.failure(); err != nil || claims.Status != metav1.ConditionFalse {
		return err
	}
	if claims.Severity == kcp.SeverityWarning { // Accepting less than is claimed is the user's right.
		b.note("Warning: " + reported(claims).Error())
		return nil
	}
	return reported(claims).Thenf("answer those claims again with --accept-permission-claim or --reject-permission-claim")
}

func reported(condition kcp.Condition) *plan.Problem {
	return plan.Failf(condition.Reason, "kcp reports %s as false, with the reason %s: %s", condition.Type, condition.Reason, condition.Message)
}
