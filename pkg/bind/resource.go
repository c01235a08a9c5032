package bind

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// resource is one CRD of a binding.
type resource struct {
	// index is the resource's place in its export.
	index  int
	schema *entry[kcp.Schema]
	// live is nil while the CRD does not exist.
	wanted, live *rules.CRD
	held         bool
	// touched is set once this run has begun to change the spec.
	touched bool

	upgrade compat.Upgrade
	survey  survey
	verdict Verdict
	// savedIn is the name of the backup that has its objects.
	savedIn string
}

func (r *resource) outline() rules.Resource {
	return rules.Resource{Group: r.wanted.Spec.Group, Names: r.wanted.Spec.Names}
}

// complete gives the wanted CRD its marks, and what controllers have filled in.
func (r *resource) complete(owner rules.Owner) {
	switch {
	case r.held:
		owner = rules.OwnerOf(r.live)
	case r.live != nil:
		owner = owner.Succeeding(rules.OwnerOf(r.live))
	}
	metav1.SetMetaDataLabel(&r.wanted.ObjectMeta, rules.BoundLabel, "true")
	for key, value := range owner.Annotations() {
		if value != "" {
			metav1.SetMetaDataAnnotation(&r.wanted.ObjectMeta, key, value)
		}
	}
	keepInjected(r.wanted, r.live)
}

func (r *resource) specDiffers() bool { return !rules.Same(r.live.Spec, r.wanted.Spec) }

// changes reports whether the CRD has to be written.
func (r *resource) changes() bool { return !r.held || !r.patchTo(r.live, r.wanted.Spec).Empty() }

// pending reports whether the CRD has to be written or waited for.
func (r *resource) pending() bool { return r.changes() || !serving(r.live) }

// patchTo gives a CRD the wanted labels and annotations, and the wanted spec or one on the way to it.
func (r *resource) patchTo(live *rules.CRD, spec apiextensionsv1.CustomResourceDefinitionSpec) *kube.Patch {
	patch := mergeMetadata(kube.NewPatch(live), r.wanted)
	published := rules.Published(live)
	for _, key := range published.Labels {
		if _, kept := r.wanted.Labels[key]; !kept {
			patch.Label(key, "")
		}
	}
	for _, key := range append(published.Annotations, rules.PublishedAnnotation) {
		if _, kept := r.wanted.Annotations[key]; !kept {
			patch.Annotate(key, "")
		}
	}
	if len(spec.Versions) == len(r.wanted.Spec.Versions) {
		patch.Annotate(backupAnnotation, "")
	} else if r.savedIn != "" {
		patch.Annotate(backupAnnotation, r.savedIn)
	}
	if !rules.Same(live.Spec, spec) {
		patch.Set(spec, "spec")
	}
	return patch
}

func (r *resource) step(target plan.Target) plan.Step {
	if r.live == nil {
		return plan.Step{Target: target, Action: plan.Create}
	}
	var details []string
	if !r.held {
		details = append(details, "take it over, with its objects")
	}
	if r.specDiffers() {
		details = append(details, "to "+r.schema.object.Name)
	} else if r.held {
		details = append(details, "its labels and annotations")
	}
	if len(r.upgrade.OldDefaults) > 0 {
		details = append(details, "store every object with today's defaults first")
	}
	if len(r.upgrade.Dropped) > 0 {
		details = append(details, "rewrite every object as "+rules.StorageVersion(r.wanted))
	}
	if r.verdict != Safe {
		details = append(details, r.headline()+quoted(r.findings(namedInAPlan)))
	}
	return plan.Step{Target: target, Action: plan.Update, Detail: strings.Join(details, "; ")}
}

// serving reports whether the server has taken the CRD with all its names. Established alone
// stays true through a clash.
func serving(crd *rules.CRD) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) &&
		rules.Same(crd.Status.AcceptedNames, crd.Spec.Names) && crd.DeletionTimestamp == nil
}

// marked returns the patch that replaces a CRD's marks, provided that nobody else has.
func marked(crd *rules.CRD, owner rules.Owner) *kube.Patch {
	patch, marks := kube.NewPatch(crd).Pin(), owner.Annotations()
	for _, key := range slices.Sorted(maps.Keys(marks)) {
		patch.Annotate(key, marks[key])
	}
	if owner == (rules.Owner{}) {
		return patch.Label(rules.BoundLabel, "")
	}
	return patch.Label(rules.BoundLabel, "true")
}
