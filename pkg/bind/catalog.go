package bind

import (
	"context"
	"errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// entry is an object as it will be once its task, if it has one, has run.
type entry[T any] struct {
	object *T
	task   *plan.Task
	// refusal is why the object will not be stored.
	refusal error
}

// catalog is a cluster's exports and schemas, together with those that the plan will store.
type catalog struct {
	apis
	concurrency  int
	knownSchemas map[string]*entry[kcp.Schema]
	knownExports map[string]*entry[kcp.Export]
}

func newCatalog(client *kube.Client, concurrency int) *catalog {
	return &catalog{apisOf(client), concurrency, map[string]*entry[kcp.Schema]{}, map[string]*entry[kcp.Export]{}}
}

// offer is an export with its schemas.
type offer struct {
	export  *entry[kcp.Export]
	schemas []*entry[kcp.Schema]
}

// tasks returns what has to run before the offer is in the cluster.
func (o *offer) tasks() []*plan.Task {
	var tasks []*plan.Task
	for _, schema := range o.schemas {
		if schema.task != nil {
			tasks = append(tasks, schema.task)
		}
	}
	if o.export.task != nil {
		tasks = append(tasks, o.export.task)
	}
	return tasks
}

func (c *catalog) offer(ctx context.Context, ref kcp.ExportRef) (*offer, error) {
	export := c.knownExports[ref.Name]
	if export == nil {
		live, err := c.exports.Find(ctx, "", ref.Name)
		if err != nil {
			return nil, err
		}
		export = &entry[kcp.Export]{object: live}
	}
	switch {
	case export.refusal != nil:
		return nil, plan.Skipf(reason.DependencyFailed, "it depends on APIExport %s", ref.Name).Thenf("fix that first, then %s", plan.RunAgain)
	case export.object == nil:
		return nil, plan.Failf(reason.APIExportNotFound, "there is no APIExport %s", ref).Thenf("see `kubectl get apiexports` in the provider, or publish it there")
	case export.object.Status.IdentityHash == "":
		return nil, plan.Failf(reason.MissingIdentityHash, "APIExport %s has no identity", ref).
			Thenf("in the provider, run `kubectl get apiexport %s -o yaml | kubectl machines bind apply -f - --yes`", ref.Name)
	}
	schemas, err := c.schemasOf(ctx, export.object)
	return &offer{export: export, schemas: schemas}, err
}

// schemasOf returns an export's schemas, or names all that are missing.
func (c *catalog) schemasOf(ctx context.Context, export *kcp.Export) ([]*entry[kcp.Schema], error) {
	if err := refuseVirtual(export); err != nil {
		return nil, err
	}
	names := make([]string, len(export.Spec.Resources))
	for i, resource := range export.Spec.Resources {
		names[i] = resource.Schema
	}
	if err := c.loadSchemas(ctx, names); err != nil {
		return nil, err
	}
	var schemas []*entry[kcp.Schema]
	var missing []string
	for _, resource := range export.Spec.Resources {
		switch schema := c.knownSchemas[resource.Schema]; {
		case schema.refusal != nil:
			return nil, plan.Skipf(reason.DependencyFailed, "it depends on APIResourceSchema %s", resource.Schema).Thenf("fix that first, then %s", plan.RunAgain)
		case schema.object == nil:
			missing = append(missing, resource.Schema)
		case schema.object.Spec.Group != resource.Group || schema.object.Spec.Names.Plural != resource.Name:
			return nil, badExport("APIResourceSchema %s is not for the resource %s.%s", resource.Schema, resource.Name, resource.Group)
		case len(schema.object.Spec.Versions) > 1 && schema.object.Spec.Conversion == nil:
			return nil, badExport("APIResourceSchema %s has several versions and no conversion", resource.Schema)
		default:
			schemas = append(schemas, schema)
		}
	}
	if len(missing) > 0 {
		return nil, plan.Failf(reason.SchemaNotFound, "APIExport %s lists the missing APIResourceSchema %s", export.Name, plan.Listed(missing, ", ")).
			Thenf("apply the schema beside the export, or take it out of the export")
	}
	return schemas, nil
}

func badExport(format string, args ...any) error {
	return plan.Failf(reason.APIExportInvalid, format, args...).Thenf("fix the export, or ask its provider to")
}

func refuseVirtual(export *kcp.Export) error {
	for _, resource := range export.Spec.Resources {
		if resource.Storage.Virtual != nil {
			return badExport("%s.%s of APIExport %s has virtual storage, which only kcp has", resource.Name, resource.Group, export.Name)
		}
	}
	return nil
}

// loadSchemas makes sure that each name has an entry. That of an absent schema has no object.
func (c *catalog) loadSchemas(ctx context.Context, names []string) error {
	var unknown []string
	for _, name := range names {
		if c.knownSchemas[name] == nil {
			unknown = append(unknown, name)
		}
	}
	found, err := findAll(ctx, c.schemas, unknown, c.concurrency)
	if _, explained := errors.AsType[*plan.Problem](err); err != nil && !explained && ctx.Err() == nil {
		return badExport("%w", err) // It was read, but is no schema.
	}
	if err != nil {
		return err
	}
	for i, name := range unknown {
		c.knownSchemas[name] = &entry[kcp.Schema]{object: found[i]}
	}
	return nil
}

// findAll reads objects side by side. One that is absent is nil.
func findAll[T any](ctx context.Context, api kube.API[T], names []string, concurrency int) ([]*T, error) {
	found := make([]*T, len(names))
	return found, plan.InParallel(ctx, len(names), concurrency, func(ctx context.Context, i int) (err error) {
		found[i], err = api.Find(ctx, "", names[i])
		return err
	})
}
