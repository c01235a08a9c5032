package bind

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Another run may be about to list a schema that looks unused. There is no lock, so each side looks again after its
// write: the one that deletes at the exports, and the one that stores an export at its schemas. One of them sees the other.

// contentPrefix is the start of a name from rules.ContentName.
var contentPrefix = regexp.MustCompile(`^[a-z][0-9a-f]{12}\.`)

// planPruning returns the tasks that delete our schemas with this first letter, if no export will list them.
// The export called withdrawn counts as gone. The tasks wait for needs.
func (p *planner) planPruning(ctx context.Context, letter, withdrawn string, needs []*plan.Task) []*plan.Task {
	if len(p.installing) > 0 {
		return nil
	}
	unused, err := p.unusedSchemas(ctx, letter, withdrawn)
	if len(unused) > 0 {
		var allowed bool
		allowed, err = p.client.Can(ctx, authorizationv1.ResourceAttributes{Verb: "delete", Group: kcp.Group, Resource: "apiresourceschemas"})
		if err == nil && !allowed {
			p.plan.Warn("you may not delete APIResourceSchemas, so this leaves " + plan.Count(len(unused), "unused one"))
			return nil
		}
	}
	if apierrors.IsForbidden(err) { // The first release's role for publishing has no list.
		p.plan.Warn("you may not list APIExports and APIResourceSchemas, so unused schemas are not deleted")
		return nil
	}
	if err != nil {
		step := plan.Step{Target: p.schemas.Target("", "*"), Action: plan.Read}
		return []*plan.Task{{Step: step, Problem: fmt.Errorf("look for unused schemas: %w", err)}}
	}
	var tasks []*plan.Task
	for _, name := range unused {
		task := deleteWith(&plan.Task{Needs: needs}, p.schemas, name)
		task.Detail = "no export lists it"
		task.Do = func(ctx context.Context) error { return p.prune(ctx, name) }
		tasks = append(tasks, task)
	}
	return tasks
}

// unusedSchemas takes a schema for ours only if it is named after its content, as those of the first release are too.
func (p *planner) unusedSchemas(ctx context.Context, letter, withdrawn string) ([]*metav1.ObjectMeta, error) {
	names, err := p.schemas.Names(ctx)
	if err != nil {
		return nil, err
	}
	exports, err := p.exports.List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	exports = slices.DeleteFunc(exports, func(live *kcp.Export) bool {
		planned := p.knownExports[live.Name]
		return live.Name == withdrawn || planned != nil && planned.refusal == nil
	})
	for _, planned := range p.knownExports {
		exports = append(exports, planned.object)
	}
	used := schemasIn(exports)
	var unused []*metav1.ObjectMeta
	for _, name := range slices.Sorted(slices.Values(names)) {
		if used.Has(name) || !contentPrefix.MatchString(name) || name[:1] != letter {
			continue
		}
		schema, err := p.schemas.Find(ctx, "", name)
		if err != nil {
			return nil, err
		}
		if schema == nil || !rules.HasContent(name, schema) {
			continue
		}
		manager, err := p.managers.Active(ctx, schema)
		if err != nil {
			return nil, err
		}
		if manager == nil {
			unused = append(unused, &metav1.ObjectMeta{Name: name, UID: schema.UID})
		}
	}
	return unused, nil
}

func schemasIn(exports []*kcp.Export) sets.Set[string] {
	names := sets.New[string]()
	for _, export := range exports {
		for _, resource := range export.Spec.Resources {
			names.Insert(resource.Schema)
		}
	}
	return names
}

// prune deletes a schema, unless an export has come to list it.
func (a apis) prune(ctx context.Context, planned *metav1.ObjectMeta) error {
	schema, err := a.schemas.Find(ctx, "", planned.Name)
	if err != nil {
		return err
	}
	if schema == nil || schema.UID != planned.UID {
		return plan.ErrUnchanged
	}
	if err := a.stillUnused(ctx, schema.Name); err != nil {
		return err
	}
	if err := a.schemas.Delete(ctx, schema, metav1.DeleteOptions{}); err != nil {
		return err
	}
	err = a.stillUnused(ctx, schema.Name)
	if errors.Is(err, plan.ErrUnchanged) {
		if failure := a.restoreSchema(ctx, schema); failure != nil {
			return failure
		}
	}
	return err
}

// stillUnused returns plan.ErrUnchanged if an export lists the schema.
func (a apis) stillUnused(ctx context.Context, name string) error {
	exports, err := a.exports.List(ctx, "", "")
	if err == nil && schemasIn(exports).Has(name) {
		return plan.ErrUnchanged
	}
	return err
}

func (a apis) restoreSchema(ctx context.Context, schema *kcp.Schema) error {
	again := *schema
	again.ObjectMeta = metav1.ObjectMeta{Name: schema.Name, Labels: schema.Labels, Annotations: schema.Annotations}
	if _, err := a.schemas.Metadata().Create(ctx, &again); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// restorePruned stores those of an export's schemas again that another run has just deleted.
func (c *catalog) restorePruned(ctx context.Context, schemas []*entry[kcp.Schema]) error {
	return plan.InParallel(ctx, len(schemas), c.concurrency, func(ctx context.Context, i int) error {
		schema := schemas[i].object
		if !contentPrefix.MatchString(schema.Name) {
			return nil
		}
		live, err := c.schemas.Metadata().Find(ctx, "", schema.Name)
		if live != nil || err != nil {
			return err
		}
		return c.restoreSchema(ctx, schema)
	})
}
