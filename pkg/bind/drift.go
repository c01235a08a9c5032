package bind

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// boundCRD is a CRD that a binding's status lists.
type boundCRD struct {
	summary *Summary
	schema  string
}

// findDrift gives a reason to each binding that has a CRD which was deleted or edited by hand.
func (a apis) findDrift(ctx context.Context, summaries []*Summary) error {
	unseen := map[string]boundCRD{}
	for _, s := range summaries {
		for _, resource := range s.Status.BoundResources {
			unseen[resource.CRD()] = boundCRD{s, resource.Schema.Name}
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	var readErr error
	err := a.client.CRDs().Each(ctx, "", rules.BoundLabel, func(crd *rules.CRD, _ []byte) {
		if bound, listed := unseen[crd.Name]; listed {
			delete(unseen, crd.Name)
			readErr = cmp.Or(readErr, a.compareWithSchema(ctx, bound, crd))
		}
	})
	if err = cmp.Or(err, readErr); err != nil || len(unseen) == 0 {
		return err
	}

	// The rest have lost their label, or are gone.
	names, err := a.client.CRDs().Names(ctx)
	existing := sets.New(names...)
	for _, name := range slices.Sorted(maps.Keys(unseen)) {
		if existing.Has(name) {
			unseen[name].summary.edited(name)
		} else {
			unseen[name].summary.Reason, unseen[name].summary.Message = reason.CRDMissing, "CRD "+name+" is gone"
		}
	}
	return err
}

func (s *Summary) edited(crd string) {
	if s.Reason == "" {
		s.Reason, s.Message = reason.CRDEdited, "CRD "+crd+" was edited, and differs from its schema"
	}
}

// compareWithSchema finds what a sync would repair.
func (a apis) compareWithSchema(ctx context.Context, bound boundCRD, live *rules.CRD) error {
	s := bound.summary
	switch {
	case live.DeletionTimestamp != nil:
		s.Reason, s.Message = reason.CRDMissing, "CRD "+live.Name+" is being deleted"
		return nil
	case rules.OwnerOf(live).UID != s.UID:
		s.edited(live.Name)
		return nil
	case isNamedAfter(bound.schema, live):
		return nil
	}
	schema, err := a.schemas.Find(ctx, "", bound.schema)
	if err != nil {
		return err
	}
	if schema == nil {
		s.Reason, s.Message = reason.SchemaNotFound, "its "+kcp.SchemaKind+" "+bound.schema+" is gone"
		return nil
	}
	r := &resource{wanted: rules.CRDOf(schema), live: live, held: true}
	r.complete(rules.OwnerOf(live))
	if r.changes() {
		s.edited(live.Name)
	}
	return nil
}

// isNamedAfter reports whether publishing the CRD would give the schema's name, which saves reading the schema.
func isNamedAfter(schemaName string, crd *rules.CRD) bool {
	published, _ := rules.Published(crd).With(rules.Keys{Annotations: []string{rules.Approval}}).Split(crd)
	schema, err := rules.SchemaOf(&rules.CRD{ObjectMeta: published, Spec: crd.Spec})
	return err == nil && rules.HasContent(schemaName, schema)
}
