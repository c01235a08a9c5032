package bind

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Publish plans to make an export offer exactly the given CRDs, and those of the cluster that are named.
// If one of them cannot be published, nothing is.
func Publish(ctx context.Context, client *kube.Client, name string, crds []*rules.CRD, names []string, options Options) (*plan.Plan, error) {
	p := newPlanner(client, options)
	onKCP, err := p.open(ctx, nil)
	if err == nil && onKCP {
		err = notOnKCP("has its own way to publish", "use `kubectl kcp crd snapshot`")
	}
	if err != nil {
		return nil, err
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	found, err := findAll(ctx, client.CRDs(), names, p.Concurrency)
	if err != nil {
		return nil, err
	}
	var problems plan.Problems
	for i, crd := range found {
		if crd == nil {
			problems.Add(plan.Failf(reason.NotFound, "there is no CRD %s", names[i]).Thenf("see `kubectl get crds`"))
			continue
		}
		if webhook := rules.Webhook(crd); webhook != nil && webhook.Service != nil {
			webhook.CABundle = nil // It signs for this cluster's Service, and no other's.
		}
		crds = append(crds, crd)
	}
	for _, crd := range crds {
		if marks := rules.InstallersMarks(crd); len(marks) > 0 {
			p.plan.Warn("these keys say which tool installed a CRD, and are not published: " + strings.Join(marks, ", "))
		}
	}
	schemas, err := schemasFor(crds)
	if problems.Add(err); len(problems) > 0 {
		return nil, problems
	}

	export := &kcp.Export{ObjectMeta: metav1.ObjectMeta{Name: name}}
	live, err := p.exports.Find(ctx, "", name)
	if err != nil {
		return nil, err
	}
	if live != nil {
		export.Spec, export.Spec.Resources = live.Spec, nil
	}
	for _, schema := range schemas {
		export.Spec.Resources = append(export.Spec.Resources, kcp.ResourceOf(schema.Name))
	}
	p.storeSchemas(ctx, schemas)
	p.storeExport(ctx, export, false)
	if slices.ContainsFunc(slices.Concat(p.schemaTasks, p.exportTasks), func(t *plan.Task) bool { return t.Problem != nil }) {
		p.schemaTasks = slices.DeleteFunc(p.schemaTasks, (*plan.Task).Runnable)
	} else {
		p.pruning = p.planPruning(ctx, rules.OwnSchema, "", p.exportTasks)
	}
	return p.finish(), nil
}

func schemasFor(crds []*rules.CRD) ([]*kcp.Schema, error) {
	var (
		schemas   []*kcp.Schema
		resources []rules.Resource
		problems  plan.Problems
	)
	slices.SortStableFunc(crds, func(a, b *rules.CRD) int { return cmp.Compare(a.Name, b.Name) })
	for i, crd := range crds {
		schema, err := rules.SchemaOf(crd)
		switch {
		case err != nil:
			problems.Add(plan.Failf(reason.APIResourceSchemaInvalid, "CRD %s: %w", crd.Name, err).Thenf("use x-kubernetes-preserve-unknown-fields in its schema"))
		case crd.Name != crd.Spec.Names.Plural+"."+crd.Spec.Group:
			problems.Add(plan.Failf(reason.APIResourceSchemaInvalid, "CRD %q is not named PLURAL.GROUP", crd.Name).Thenf("fix the CRD"))
		case i > 0 && crds[i-1].Name == crd.Name:
			problems.Add(plan.Failf(reason.APIResourceSchemaInvalid, "CRD %s is given both in a file and by --crd", crd.Name).Thenf("leave out one of the two"))
		default:
			schemas, resources = append(schemas, schema), append(resources, rules.Resource{Group: schema.Spec.Group, Names: schema.Spec.Names})
		}
	}
	for _, clash := range rules.Conflicts(rules.Owner{}, false, resources, nil) {
		problems.Add(plan.Failf(reason.NamingConflicts, "%s", clash.Message).Thenf("rename one of the two, since no cluster could bind both"))
	}
	return schemas, problems.Err()
}
