package bind

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Offered is an export of this cluster, and why it cannot be bound.
type Offered struct {
	*kcp.Export
	// Reason and Message are empty for an export that can be bound.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Exports returns what this cluster publishes. Mirrors of other clusters' exports are left out.
func Exports(ctx context.Context, client *kube.Client, selector string) ([]Offered, error) {
	a := apisOf(client)
	exports, err := a.ownExports(ctx, selector)
	if len(exports) == 0 || err != nil {
		return nil, err
	}
	names, err := a.schemas.Names(ctx)
	if err != nil {
		return nil, err
	}
	stored := sets.New(names...)
	offers := make([]Offered, len(exports))
	for i, export := range exports {
		offers[i].Export = export
		offers[i].Reason, offers[i].Message = flawOf(export, stored)
	}
	return offers, nil
}

func (a apis) ownExports(ctx context.Context, selector string) ([]*kcp.Export, error) {
	if served, err := a.exports.Served(ctx); !served {
		return nil, err
	}
	exports, err := a.exports.List(ctx, "", selector)
	return slices.DeleteFunc(exports, func(export *kcp.Export) bool { return describeMirror(export) != "" }), err
}

func flawOf(export *kcp.Export, schemas sets.Set[string]) (code, message string) {
	missing := schemasIn([]*kcp.Export{export}).Difference(schemas)
	switch identity := export.Status.Conditions.Get(kcp.IdentityValid); {
	case identity.Status == metav1.ConditionFalse:
		return identity.Reason, identity.Message
	case export.Status.IdentityHash == "":
		return reason.MissingIdentityHash, "it has no identity"
	case len(missing) > 0:
		return reason.SchemaNotFound, "it lists the missing APIResourceSchema " + plan.Listed(sets.List(missing), ", ")
	default:
		return "", ""
	}
}

// Unpublish plans to delete an export, and the schemas of ours that no other lists. It touches no CRD or object.
// The identity's Secret stays, so that publishing again brings the same export back to its bindings.
func Unpublish(ctx context.Context, client *kube.Client, name string, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	onKCP, err := p.detectKCP(ctx, nil)
	if err != nil {
		return nil, err
	}
	if onKCP {
		return nil, notOnKCP("has its own way to publish", "use `kubectl delete apiexport`")
	}
	task := &plan.Task{Step: plan.Step{Target: p.exports.Target("", name), Action: plan.Delete}}
	task.Problem = p.withdraw(ctx, task, name)
	p.plan.Add("Withdraw the export", task)
	if task.Problem == nil {
		p.plan.Add(pruneStage, p.planPruning(ctx, rules.OwnSchema, name, []*plan.Task{task})...)
	}
	return &p.plan, nil
}

func (p *planner) withdraw(ctx context.Context, task *plan.Task, name string) error {
	export, err := p.exports.Find(ctx, "", name)
	if err != nil {
		return err
	}
	if export == nil {
		return p.refuseNeverPublished(ctx, name)
	}
	if mirror := describeMirror(export); mirror != "" {
		return plan.Failf(reason.ExportIsMirror, "it is %s", mirror).
			Thenf("unpublish it in the provider; `kubectl machines bind remove` deletes a mirror with its binding")
	}
	deleteWith(task, p.exports, export)
	task.Detail = "clusters that have bound it keep their CRDs and objects, and get no more upgrades"
	return p.refuseManaged(ctx, export, task.Target)
}

// refuseNeverPublished tells a wrong name or context from a rerun, by the identity that an export leaves behind.
func (p *planner) refuseNeverPublished(ctx context.Context, name string) error {
	identity, err := p.client.Secrets().Metadata().Find(ctx, identityNamespace, name)
	if identity != nil || err != nil {
		return err
	}
	return plan.Failf(reason.NotFound, "this cluster has no such export").
		Thenf("check the name and --context; `kubectl machines bind exports` lists them")
}
