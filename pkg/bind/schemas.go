package bind

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// storeSchemas plans to create the schemas that are absent. One that exists cannot change.
func (p *planner) storeSchemas(ctx context.Context, schemas []*kcp.Schema) {
	names := make([]string, len(schemas))
	for i, schema := range schemas {
		names[i] = schema.Name
	}
	readErr := p.loadSchemas(ctx, names)
	for _, wanted := range schemas {
		known := cmp.Or(p.knownSchemas[wanted.Name], &entry[kcp.Schema]{})
		if known.task != nil {
			continue // Two providers offer the same schema.
		}
		p.knownSchemas[wanted.Name] = known
		known.task = &plan.Task{Step: plan.Step{Target: p.schemas.Target("", wanted.Name), Action: plan.Create}}
		p.schemaTasks = append(p.schemaTasks, known.task)
		switch {
		case readErr != nil:
			known.refusal = readErr
		case known.object != nil:
			known.refusal = refuseChangedSchema(known.object, wanted)
		default:
			known.refusal = p.createSchema(ctx, known, wanted)
		}
		known.task.Problem = known.refusal
	}
}

func refuseChangedSchema(live, wanted *kcp.Schema) error {
	if rules.ContentName("", live) == rules.ContentName("", wanted) {
		return nil
	}
	return plan.Failf(reason.SchemaImmutable, "a schema of that name exists, with other content, and schemas cannot change").
		Thenf("give the new one another prefix, and name that in the export")
}

func (p *planner) createSchema(ctx context.Context, known *entry[kcp.Schema], wanted *kcp.Schema) error {
	if err := validateSchema(ctx, wanted); err != nil {
		return err
	}
	wanted.TypeMeta = metav1.TypeMeta{APIVersion: kcp.V1alpha1, Kind: kcp.SchemaKind}
	known.object = wanted
	known.task.Check = func(ctx context.Context) error {
		_, err := p.schemas.DryRun().Metadata().Create(ctx, wanted)
		return err
	}
	known.task.Do = func(ctx context.Context) error {
		stored, err := p.schemas.Create(ctx, wanted)
		if apierrors.IsAlreadyExists(err) {
			if stored, err = p.schemas.Get(ctx, "", wanted.Name); err == nil {
				err = refuseChangedSchema(stored, wanted)
			}
		}
		if err == nil {
			known.object = stored
		}
		return err
	}
	return nil
}
