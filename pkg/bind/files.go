package bind

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Objects are what users' files hold, in the versions that we store.
type Objects struct {
	Schemas  []*kcp.Schema
	Exports  []*kcp.Export
	Bindings []*kcp.Binding
	// Unusable has a failed task for each thing that could not be read.
	Unusable []*plan.Task
}

// ReadObjects reads kcp's own files.
func ReadObjects(paths []string, stdin io.Reader) (Objects, error) {
	var objects Objects
	refuse := func(target plan.Target, err error) {
		objects.Unusable = append(objects.Unusable, &plan.Task{Step: plan.Step{Target: target, Action: plan.Read}, Problem: err})
	}
	var items []manifest.Item
	for _, path := range paths {
		read, problems := manifest.Items([]string{path}, stdin)
		if items = append(items, read...); len(problems) > 0 {
			refuse(plan.Target{Kind: "File", Name: path}, problems)
		}
	}
	if len(items) == 0 && len(objects.Unusable) == 0 {
		return objects, plan.Failf(reason.InvalidFile, "the files hold no objects").Thenf("check the paths")
	}

	byTarget := map[plan.Target][]manifest.Item{}
	for _, item := range items {
		byTarget[targetOf(item)] = append(byTarget[targetOf(item)], item)
	}
	for _, item := range items {
		target := targetOf(item)
		copies := byTarget[target]
		if delete(byTarget, target); len(copies) == 0 {
			continue
		}
		err := refuseDiffering(copies)
		if err == nil {
			err = objects.add(item, target)
		}
		if err != nil {
			refuse(target, err)
		}
	}
	return objects, nil
}

func targetOf(item manifest.Item) plan.Target {
	group, _, _ := strings.Cut(strings.ToLower(item.Text("apiVersion")), "/")
	target := plan.Target{Group: group, Kind: cmp.Or(item.Text("kind"), "Object"), Name: cmp.Or(item.Text("metadata", "name"), item.Where)}
	for _, kind := range []string{kcp.SchemaKind, kcp.ExportKind, kcp.BindingKind, "CustomResourceDefinition"} {
		if strings.EqualFold(kind, target.Kind) {
			target.Kind = kind
		}
	}
	return target
}

func refuseDiffering(copies []manifest.Item) error {
	for _, other := range copies[1:] {
		if !rules.Same(copies[0].Object, other.Object) {
			return plan.Failf(reason.InvalidFile, "%s and %s give %s different content", copies[0].Where, other.Where, targetOf(other)).Thenf("remove one of the two")
		}
	}
	return nil
}

func (o *Objects) add(item manifest.Item, target plan.Target) error {
	switch strings.ToLower(item.Text("apiVersion")) + " " + target.Kind {
	case kcp.V1alpha1 + " " + kcp.SchemaKind:
		return decode(item, &o.Schemas, withNames)
	case kcp.V1alpha1 + " " + kcp.ExportKind:
		return decode(item, &o.Exports, (*kcp.OldExport).Upgrade)
	case kcp.V1alpha1 + " " + kcp.BindingKind:
		return decode(item, &o.Bindings, (*kcp.OldBinding).Upgrade)
	case kcp.V1alpha2 + " " + kcp.ExportKind:
		return decode(item, &o.Exports, func(e *kcp.Export) (*kcp.Export, error) {
			return &kcp.Export{ObjectMeta: e.ObjectMeta, Spec: e.Spec}, nil
		})
	case kcp.V1alpha2 + " " + kcp.BindingKind:
		return decode(item, &o.Bindings, func(b *kcp.Binding) (*kcp.Binding, error) {
			return &kcp.Binding{ObjectMeta: b.ObjectMeta, Spec: b.Spec}, nil
		})
	default:
		return plan.Failf(reason.UnknownKind, "%s: %s of %q is not a schema, an export or a binding of %s", item.Where, target.Kind, item.Text("apiVersion"), kcp.Group).
			Thenf("give CRDs to `kubectl machines bind publish`, and anything else to kubectl")
	}
}

// withNames fills in the singular and the list kind, which a schema has to spell out.
func withNames(schema *kcp.Schema) (*kcp.Schema, error) {
	schema.Spec.Names, schema.Spec.Scope = rules.CRDOf(schema).Spec.Names, cmp.Or(scopeOf(schema.Spec.Scope), schema.Spec.Scope)
	return schema, nil
}

// scopeOf takes any letter case, and is empty for what is no scope.
func scopeOf(written apiextensionsv1.ResourceScope) apiextensionsv1.ResourceScope {
	return map[string]apiextensionsv1.ResourceScope{"namespaced": apiextensionsv1.NamespaceScoped, "cluster": apiextensionsv1.ClusterScoped}[strings.ToLower(string(written))]
}

// decode appends the item to the list, without what the server that it came from had added.
func decode[Written any, Stored metav1.ObjectMetaAccessor](item manifest.Item, list *[]Stored, convert func(*Written) (Stored, error)) error {
	written := new(Written)
	positions, err := item.Decode(written)
	if err != nil {
		return err
	}
	if err := refuseUnquotedNames(item.Object, "", positions); err != nil {
		return err
	}
	object, err := convert(written)
	if err != nil {
		return plan.Failf(reason.InvalidFile, "%s: %w", item.Where, err).Thenf("write the claim in v1alpha2, with verbs and a label selector")
	}
	meta := object.GetObjectMeta().(*metav1.ObjectMeta)
	if len(validation.IsDNS1123Subdomain(meta.Name)) > 0 {
		return plan.Failf(reason.InvalidFile, "%s: metadata.name %q is not a name", positions.Of("metadata.name"), meta.Name).Thenf("give one of lower-case letters, digits, dashes and dots")
	}
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	*meta = metav1.ObjectMeta{Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	*list = append(*list, object)
	return nil
}

// refuseUnquotedNames refuses what the API server would: a required field such as y or on, which YAML reads as true.
// Taking the name as typed would not do, since the field's own key has become "true".
func refuseUnquotedNames(value any, path string, positions manifest.Positions) error {
	var problems plan.Problems
	switch value := value.(type) {
	case []any:
		for i, member := range value {
			problems.Add(refuseUnquotedNames(member, fmt.Sprintf("%s[%d]", path, i), positions))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			isData := slices.Contains([]string{"default", "example", "enum"}, key) && !strings.HasSuffix(path, ".properties")
			if !isData {
				problems.Add(refuseUnquotedNames(value[key], strings.TrimPrefix(path+"."+key, "."), positions))
			}
		}
	case bool, int64, float64:
		if requiredName.MatchString(path) {
			problems.Add(plan.Failf(reason.InvalidFile, "%s: YAML reads the name of a required field as %v, not as text", positions.Of(path), value).
				Thenf(`put names such as "y", "n", "on" and "no" in quotes, both in required and in properties`))
		}
	}
	return problems.Err()
}

var requiredName = regexp.MustCompile(`(?i)\.required(\[\d+\])?$`)

// ReadCRDs reads the CRDs of files, and names the objects of other kinds, such as those of a release's bundle.
// An export is published whole, so any problem is an error.
func ReadCRDs(paths []string, stdin io.Reader) (crds []*rules.CRD, others []string, err error) {
	items, problems := manifest.Items(paths, stdin)
	seen := map[plan.Target]manifest.Item{}
	for _, item := range items {
		target := targetOf(item)
		first, repeated := seen[target]
		switch version := item.Text("apiVersion"); {
		case target.Kind != "CustomResourceDefinition":
			others = append(others, target.String())
		case repeated:
			problems.Add(refuseDiffering([]manifest.Item{first, item}))
		case !strings.EqualFold(version, "apiextensions.k8s.io/v1"):
			problems.Add(plan.Failf(reason.InvalidFile, "%s: %s is of %q, not apiextensions.k8s.io/v1", item.Where, target, version).Thenf("use the project's current CRDs"))
		default:
			seen[target] = item
			crd := &rules.CRD{}
			positions, err := item.Decode(crd)
			problems.Add(err)
			problems.Add(refuseUnquotedNames(item.Object, "", positions))
			crd.Spec.Scope = scopeOf(crd.Spec.Scope)
			if crd.Spec.Scope == "" && err == nil {
				problems.Add(plan.Failf(reason.InvalidFile, "%s: spec.scope has to be Namespaced or Cluster", positions.Of("spec.scope")).Thenf("fix the file"))
			}
			crds = append(crds, crd)
		}
	}
	if len(paths) > 0 && len(crds) == 0 && len(problems) == 0 {
		problems.Add(plan.Failf(reason.InvalidFile, "the files hold no CustomResourceDefinition").Thenf("check the paths; kcp's own files go to `kubectl machines bind apply`"))
	}
	return crds, others, problems.Err()
}
