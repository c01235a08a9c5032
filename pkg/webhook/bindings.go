package webhook

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// These hooks give early feedback. They cannot decide a race: creating the CRD does.

func (s *server) admitBinding(ctx context.Context, r review[record]) (admission.Response, error) {
	ref := r.object.Spec.Reference.Export
	name := rules.LocalExport(ref)
	allowed, err := s.api.can(ctx, r.UserInfo, authorizationv1.ResourceAttributes{Verb: "bind", Group: kcp.Group, Resource: "apiexports", Name: name})
	if err != nil {
		return admission.Response{}, err
	}
	if !allowed {
		return deny("%s lacks the verb bind on APIExport %s. An administrator can grant the ClusterRole kubectl-machines-bind", r.UserInfo.Username, name)
	}
	export, err := s.exports.find(ctx, name)
	switch {
	case err != nil:
		return admission.Response{}, err
	case export == nil && ref.Path != "":
		return deny("this cluster has no mirror of %s. Bind it with `kubectl machines bind apiexport %[1]s`", ref)
	case export == nil:
		return admission.Allowed("").WithWarnings(fmt.Sprintf("there is no APIExport %s yet", name)), nil
	}
	conflicts, err := s.conflicts(ctx, r.object, export)
	return refuseConflicts(conflicts, err)
}

// admitExport refuses only the conflicts that the update brings, so that an old one can be fixed.
func (s *server) admitExport(ctx context.Context, r review[record]) (admission.Response, error) {
	if r.old == nil {
		return admission.Allowed(""), nil
	}
	var fresh []rules.Conflict
	for _, binding := range s.bindings.having(r.object.Name) {
		before, err := s.conflicts(ctx, binding, r.old)
		if err != nil {
			return admission.Response{}, err
		}
		after, err := s.conflicts(ctx, binding, r.object)
		if err != nil {
			return admission.Response{}, err
		}
		for _, conflict := range after {
			if !slices.Contains(before, conflict) {
				conflict.Message = "for APIBinding " + binding.Name + ", " + conflict.Message
				fresh = append(fresh, conflict)
			}
		}
	}
	return refuseConflicts(fresh, nil)
}

func (s *server) admitCRD(ctx context.Context, r review[record]) (admission.Response, error) {
	wanted := r.object.Spec.Resource
	existing, err := s.existing(ctx, wanted.Group, func(binding *record) bool { return binding.Status.Phase == kcp.PhaseBound })
	// A clash with a CRD that no binding holds is the API server's to judge.
	existing = slices.DeleteFunc(existing, func(e rules.Existing) bool { return !e.Held && e.Names.Plural != wanted.Names.Plural })
	var conflicts, before []rules.Conflict
	if r.old != nil {
		before = rules.Clashes(r.old.Spec.Resource, existing)
	} else if i := slices.IndexFunc(existing, func(e rules.Existing) bool { return e.CRD() == wanted.CRD() && e.Held && e.Owner.UID == "" }); i >= 0 {
		conflicts = append(conflicts, rules.Conflict{Message: fmt.Sprintf("%s belongs to APIBinding %s, and `kubectl machines bind sync` creates it", wanted.CRD(), existing[i].Owner.Binding)})
	}
	for _, conflict := range rules.Clashes(wanted, existing) {
		if conflict.Holder != "" && !slices.Contains(before, conflict) {
			conflicts = append(conflicts, conflict)
		}
	}
	return refuseConflicts(conflicts, err)
}

func refuseConflicts(conflicts []rules.Conflict, err error) (admission.Response, error) {
	if err != nil || len(conflicts) == 0 {
		return admission.Allowed(""), err
	}
	next := "Remove or rename one of the two"
	if conflicts[0].Adoptable {
		next = fmt.Sprintf(`To take it over, bind with --adopt, or give the binding the annotation %s: "true"`, rules.AdoptAnnotation)
	}
	return deny("NamingConflicts: %s. %s", plan.Listed(rules.Messages(conflicts), "; "), next)
}

func (s *server) conflicts(ctx context.Context, binding, export *record) ([]rules.Conflict, error) {
	wanted, err := s.offered(ctx, export, "")
	if err != nil {
		return nil, err
	}
	var existing []rules.Existing
	for _, group := range groupsOf(export) {
		// A binding that waits for its first sync has asked first, unless it has already lost.
		inGroup, err := s.existing(ctx, group, func(other *record) bool {
			return other.Name != binding.Name && other.Status.Conditions.Get(kcp.BindingUpToDate).Reason != reason.NamingConflicts
		})
		if err != nil {
			return nil, err
		}
		existing = append(existing, inGroup...)
	}
	adopt := binding.Annotations[rules.AdoptAnnotation] == "true" || export.Annotations[rules.AdoptAnnotation] == "true"
	return rules.Conflicts(rules.Owner{Binding: binding.Name, Identity: export.Status.IdentityHash}, adopt, wanted, existing), nil
}

func groupsOf(export *record) []string {
	var groups []string
	for _, resource := range export.Spec.Resources {
		groups = append(groups, resource.Group)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// offered returns an export's resources, or those of one group. Of a missing schema only the plural is known.
func (s *server) offered(ctx context.Context, export *record, group string) ([]rules.Resource, error) {
	var resources []rules.Resource
	for _, resource := range export.Spec.Resources {
		if group != "" && resource.Group != group {
			continue
		}
		schema, err := s.schemas.find(ctx, resource.Schema)
		switch {
		case err != nil:
			return nil, err
		case schema == nil:
			resources = append(resources, rules.Resource{Group: resource.Group, Names: rules.Names{Plural: resource.Name}})
		default:
			resources = append(resources, schema.Spec.Resource)
		}
	}
	return resources, nil
}

// existing returns a group's CRDs, and those that the chosen bindings have yet to create.
func (s *server) existing(ctx context.Context, group string, counts func(binding *record) bool) ([]rules.Existing, error) {
	var existing []rules.Existing
	seen := map[string]bool{}
	for _, crd := range s.crds.having(group) {
		owner := rules.OwnerOf(crd)
		holder, err := s.bindings.find(ctx, owner.Binding)
		if err != nil {
			return nil, err
		}
		seen[crd.Name] = true
		existing = append(existing, rules.Existing{Resource: crd.Spec.Resource, Accepted: crd.Status.AcceptedNames, Owner: owner, Held: holder != nil && holder.UID == owner.UID})
	}
	for _, export := range s.exports.having(group) {
		bindings := s.bindings.having(export.Name)
		i := slices.IndexFunc(bindings, counts)
		if i < 0 {
			continue
		}
		resources, err := s.offered(ctx, export, group)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if !seen[resource.CRD()] {
				existing = append(existing, rules.Existing{Resource: resource, Owner: rules.Owner{Binding: bindings[i].Name}, Held: true})
			}
		}
	}
	return existing, nil
}
