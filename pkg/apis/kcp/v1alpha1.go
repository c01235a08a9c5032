package kcp

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// OldExport is an APIExport in v1alpha1.
type OldExport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		LatestResourceSchemas []string `json:"latestResourceSchemas,omitempty"`
		ExportTerms
		PermissionClaims []OldClaim `json:"permissionClaims,omitempty"`
	} `json:"spec"`
	Status *runtime.RawExtension `json:"status,omitempty"`
}

// OldBinding is an APIBinding in v1alpha1.
type OldBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Reference        Reference     `json:"reference"`
		PermissionClaims []OldDecision `json:"permissionClaims,omitempty"`
	} `json:"spec"`
	Status *runtime.RawExtension `json:"status,omitempty"`
}

// OldClaim is a claim in v1alpha1, which has no verbs.
type OldClaim struct {
	ClaimKey
	All              bool                   `json:"all,omitempty"`
	ResourceSelector []runtime.RawExtension `json:"resourceSelector,omitempty"`
}

// OldDecision is an answer to a claim in v1alpha1.
type OldDecision struct {
	OldClaim
	State ClaimState `json:"state"`
}

// upgrade refuses what kcp's own conversion would widen to every object.
func (c OldClaim) upgrade() (Claim, error) {
	switch {
	case len(c.ResourceSelector) > 0:
		return Claim{}, fmt.Errorf("the claim on %s has a resourceSelector, which v1alpha2 could only widen to all objects", c.ClaimKey)
	case !c.All:
		return Claim{}, fmt.Errorf("the claim on %s lacks all: true", c.ClaimKey)
	default:
		return Claim{ClaimKey: c.ClaimKey, Verbs: []string{"*"}}, nil
	}
}

// Upgrade returns the export in v1alpha2, without its status.
func (old *OldExport) Upgrade() (*Export, error) {
	export := &Export{ObjectMeta: old.ObjectMeta, Spec: ExportSpec{ExportTerms: old.Spec.ExportTerms}}
	for _, name := range old.Spec.LatestResourceSchemas {
		export.Spec.Resources = append(export.Spec.Resources, ResourceOf(name))
	}
	for _, oldClaim := range old.Spec.PermissionClaims {
		claim, err := oldClaim.upgrade()
		if err != nil {
			return nil, err
		}
		export.Spec.PermissionClaims = append(export.Spec.PermissionClaims, claim)
	}
	return export, nil
}

// Upgrade returns the binding in v1alpha2, without its status.
func (old *OldBinding) Upgrade() (*Binding, error) {
	binding := &Binding{ObjectMeta: old.ObjectMeta, Spec: BindingSpec{Reference: old.Spec.Reference}}
	for _, decision := range old.Spec.PermissionClaims {
		claim, err := decision.upgrade()
		if err != nil {
			return nil, err
		}
		binding.Spec.PermissionClaims = append(binding.Spec.PermissionClaims, Decision{Claim: claim, Selector: Selector{MatchAll: true}, State: decision.State})
	}
	return binding, nil
}

// Downgrade returns the binding in v1alpha1, for a kcp before v0.28.
func (b *Binding) Downgrade() (*OldBinding, error) {
	old := &OldBinding{TypeMeta: metav1.TypeMeta{APIVersion: V1alpha1, Kind: BindingKind}, ObjectMeta: b.ObjectMeta}
	old.Spec.Reference = b.Spec.Reference
	for _, decision := range b.Spec.PermissionClaims {
		if !decision.Selector.MatchAll || !slices.Contains(decision.Verbs, "*") {
			return nil, fmt.Errorf("the claim on %s has verbs or a selector, which v1alpha1 could only widen", decision.ClaimKey)
		}
		old.Spec.PermissionClaims = append(old.Spec.PermissionClaims, OldDecision{OldClaim{ClaimKey: decision.ClaimKey, All: true}, decision.State})
	}
	return old, nil
}

// AnyClaim holds a claim, or the answer to one, of either version. It writes back all that it has read.
type AnyClaim struct {
	OldClaim
	Verbs           []string   `json:"verbs,omitempty"`
	DefaultSelector *Selector  `json:"defaultSelector,omitempty"`
	Selector        *Selector  `json:"selector,omitempty"`
	State           ClaimState `json:"state,omitempty"`
}

// Claim returns an export's claim in v1alpha2.
func (c AnyClaim) Claim() (Claim, error) {
	if len(c.Verbs) == 0 {
		return c.upgrade()
	}
	return Claim{ClaimKey: c.ClaimKey, Verbs: c.Verbs, DefaultSelector: c.DefaultSelector}, nil
}

// In returns the answer to a claim that was read in a version, in that same version.
func (d Decision) In(version string) AnyClaim {
	if version == V1alpha1 {
		return AnyClaim{OldClaim: OldClaim{ClaimKey: d.ClaimKey, All: true}, State: d.State}
	}
	return AnyClaim{OldClaim: OldClaim{ClaimKey: d.ClaimKey}, Verbs: d.Verbs, Selector: &d.Selector, State: d.State}
}
