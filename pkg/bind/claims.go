package bind

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Answers say which of an export's claims the user accepts, and which not.
type Answers map[schema.GroupResource]kcp.ClaimState

func (a Answers) resources() []schema.GroupResource {
	return slices.SortedFunc(maps.Keys(a), func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) })
}

func resourceOf(key kcp.ClaimKey) schema.GroupResource {
	return schema.GroupResource{Group: key.Group, Resource: key.Resource}
}

// decisionOn answers exactly what a claim asks.
func decisionOn(claim kcp.Claim, state kcp.ClaimState) kcp.Decision {
	selector := cmp.Or(claim.DefaultSelector, &kcp.Selector{MatchAll: true})
	return kcp.Decision{Claim: kcp.Claim{ClaimKey: claim.ClaimKey, Verbs: claim.Verbs}, Selector: *selector, State: state}
}

// withAnswers returns the wanted binding with the answers from the command line.
func (b *binder) withAnswers() *kcp.Binding {
	var claims []kcp.Claim
	if b.identity != "" {
		claims = b.offer.export.object.Spec.PermissionClaims
	}
	binding := *b.wanted
	binding.Spec.PermissionClaims = answer(binding.Spec.PermissionClaims, claims, b.answers)
	return &binding
}

// answer sets the state of claims. A new answer is for exactly what the export asks.
func answer(decisions []kcp.Decision, claims []kcp.Claim, answers Answers) []kcp.Decision {
	decisions = slices.Clone(decisions)
	for _, resource := range answers.resources() {
		about := func(claim kcp.Claim) bool { return resourceOf(claim.ClaimKey) == resource }
		claim := kcp.Claim{ClaimKey: kcp.ClaimKey{Group: resource.Group, Resource: resource.Resource}, Verbs: []string{"*"}}
		if i := slices.IndexFunc(claims, about); i >= 0 {
			claim = claims[i]
		}
		decision := decisionOn(claim, answers[resource])
		if i := slices.IndexFunc(decisions, func(d kcp.Decision) bool { return about(d.Claim) }); i >= 0 {
			decisions[i].State = decision.State
		} else {
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

func (b *binder) accepted() []kcp.Decision {
	return slices.DeleteFunc(slices.Clone(b.wanted.Spec.PermissionClaims), func(d kcp.Decision) bool { return d.State != kcp.Accepted })
}

func (b *binder) claimsValid() kcp.Condition {
	claims := b.offer.export.object.Spec.PermissionClaims
	var unknown, different []string
	for _, decision := range b.accepted() {
		i := slices.IndexFunc(claims, func(claim kcp.Claim) bool { return claim.ClaimKey == decision.ClaimKey })
		switch {
		case i < 0:
			unknown = append(unknown, decision.String())
		case !sets.New(claims[i].Verbs...).Equal(sets.New(decision.Verbs...)),
			claims[i].DefaultSelector != nil && !rules.Same(*claims[i].DefaultSelector, decision.Selector):
			different = append(different, decision.String())
		}
	}
	switch {
	case len(unknown) > 0:
		return kcp.False(reason.InvalidPermissionClaims, kcp.SeverityError, "it accepts a claim that the export does not make, on "+plan.Listed(unknown, ", "))
	case len(different) > 0:
		return kcp.False("PermissionClaimsMismatch", kcp.SeverityWarning, "it accepts other verbs or objects than the export claims, on "+plan.Listed(different, ", "))
	default:
		return kcp.True()
	}
}

// withClaims never reports a claim as applied: real exports claim every Secret, and we grant nothing.
func (b *binder) withClaims(conditions kcp.Conditions) kcp.Conditions {
	conditions = conditions.With(kcp.PermissionClaimsValid, b.claimsValid())
	if len(b.accepted()) == 0 {
		return conditions.Without(kcp.PermissionClaimsApplied)
	}
	return conditions.With(kcp.PermissionClaimsApplied, kcp.False("NotGranted", kcp.SeverityInfo, "claims are recorded, and only kcp grants them"))
}
