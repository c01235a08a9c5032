package bind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// On kcp an accepted claim grants access, and counts only with the export's group, resource and identity hash.
// So an answer is never guessed. The claims come from the export, or, for a user who may bind it but not read it,
// from the copy that kcp puts in the binding's status.

// planClaims works out the answers, if the export's claims can be known before the binding is bound.
func (p *planner) planClaims(ctx context.Context, b *kcpBinder) error {
	if len(b.answers) == 0 {
		return nil
	}
	ref := b.wanted.Spec.Reference.Export
	claims, err := b.api.exportedClaims(ctx, ref)
	switch {
	case err != nil && !b.bound():
		p.plan.Warn(fmt.Sprintf("APIExport %s cannot be read, so this plan cannot show what its claims grant. "+
			"They are answered as kcp reports them, once it is bound. The cause: %v", ref, err))
		return nil
	case err != nil:
		claims = b.live.Status.ExportPermissionClaims
	}
	if err := b.decide(claims); err != nil {
		return err
	}
	for _, decision := range b.wanted.Spec.PermissionClaims {
		if b.answers[resourceOf(decision.ClaimKey)] == kcp.Accepted && (b.live == nil || b.claimsChange()) {
			p.plan.Warn("kcp will grant the provider of " + ref.String() + " " + describeGrant(decision))
		}
	}
	return nil
}

func describeGrant(decision kcp.Decision) string {
	objects := "all " + decision.String()
	if !decision.Selector.MatchAll {
		objects = decision.String() + " with the labels " + metav1.FormatLabelSelector(&decision.Selector.LabelSelector)
	}
	return fmt.Sprintf("the verbs %s on %s", strings.Join(decision.Verbs, ", "), objects)
}

// decide gives the wanted binding a decision for each claim that is answered.
func (b *kcpBinder) decide(claims []kcp.AnyClaim) error {
	var decisions []kcp.Decision
	for _, resource := range b.answers.resources() {
		claimed := false
		for _, exported := range claims {
			if resourceOf(exported.ClaimKey) != resource {
				continue
			}
			claim, err := exported.Claim()
			if err != nil {
				return plan.Failf(reason.InvalidPermissionClaims, "%w", err).Thenf("answer it in the binding's own spec, with `kubectl edit apibinding`")
			}
			claimed, decisions = true, append(decisions, b.keepNarrower(decisionOn(claim, b.answers[resource])))
		}
		if !claimed && b.answers[resource] == kcp.Accepted {
			return plan.Failf(reason.InvalidPermissionClaims, "APIExport %s makes no claim on %s", b.wanted.Spec.Reference.Export, resource).
				Thenf("accept only what it claims: %s", describeClaims(claims))
		}
	}
	b.wanted.Spec.PermissionClaims, b.claimsKnown = decisions, true
	return nil
}

func describeClaims(claims []kcp.AnyClaim) string {
	if len(claims) == 0 {
		return "nothing"
	}
	names := make([]string, len(claims))
	for i, claim := range claims {
		names[i] = claim.String()
	}
	return plan.Listed(names, ", ")
}

// keepNarrower keeps the verbs and selector to which the user has narrowed an earlier answer.
func (b *kcpBinder) keepNarrower(decision kcp.Decision) kcp.Decision {
	if b.live == nil {
		return decision
	}
	for _, earlier := range b.live.Spec.PermissionClaims {
		if earlier.ClaimKey != decision.ClaimKey || earlier.Selector == nil {
			continue
		}
		if !slices.Contains(earlier.Verbs, "*") {
			decision.Verbs = earlier.Verbs
		}
		if !earlier.Selector.MatchAll {
			decision.Selector = *earlier.Selector
		}
	}
	return decision
}

// answered returns the decisions that the live binding should have: its own on other resources, and the new ones.
func (b *kcpBinder) answered() []kcp.AnyClaim {
	claims := slices.DeleteFunc(slices.Clone(b.live.Spec.PermissionClaims), func(claim kcp.AnyClaim) bool {
		return b.answers[resourceOf(claim.ClaimKey)] != ""
	})
	for _, decision := range b.wanted.Spec.PermissionClaims {
		claims = append(claims, decision.In(b.api.version))
	}
	return claims
}

func (b *kcpBinder) claimsChange() bool {
	if !b.claimsKnown {
		return false
	}
	live, wanted := b.live.Spec.PermissionClaims, b.answered()
	return len(live) != len(wanted) || slices.ContainsFunc(wanted, func(claim kcp.AnyClaim) bool {
		return !slices.ContainsFunc(live, func(other kcp.AnyClaim) bool { return rules.Same(claim, other) })
	})
}

// writeClaims gives a binding that is bound the answers that it lacks.
func (b *kcpBinder) writeClaims(ctx context.Context) error {
	if len(b.answers) > 0 && !b.claimsKnown {
		if err := b.decide(b.live.Status.ExportPermissionClaims); err != nil {
			return err
		}
	}
	if !b.claimsChange() {
		return nil
	}
	wanted := b.answered()
	// A selector cannot change, so a claim that gets a narrower one is taken out first.
	keeping := slices.DeleteFunc(slices.Clone(wanted), func(claim kcp.AnyClaim) bool {
		return slices.ContainsFunc(b.live.Spec.PermissionClaims, func(earlier kcp.AnyClaim) bool {
			return earlier.ClaimKey == claim.ClaimKey && !rules.Same(earlier.Selector, claim.Selector)
		})
	})
	if len(keeping) < len(wanted) {
		if err := b.setClaims(ctx, keeping); err != nil {
			return err
		}
	}
	return b.setClaims(ctx, wanted)
}

func (b *kcpBinder) setClaims(ctx context.Context, claims []kcp.AnyClaim) error {
	edited, err := b.api.Edit(ctx, b.live, func(live *kcpBinding) (*kube.Patch, error) {
		if live.Generation != b.live.Generation {
			return nil, changedSincePlan(b.api.Target("", live.Name))
		}
		return kube.NewPatch(live).Set(append([]kcp.AnyClaim{}, claims...), "spec", "permissionClaims"), nil
	})
	if err == nil {
		b.live = edited
	}
	return err
}

// claimsApplied reports whether kcp has found the claims valid, and has applied all that are accepted.
func (b *kcpBinder) claimsApplied() bool {
	status := b.live.Status
	waits := func(claim kcp.AnyClaim) bool {
		applied := slices.ContainsFunc(status.AppliedPermissionClaims, func(other kcp.AnyClaim) bool { return other.ClaimKey == claim.ClaimKey })
		return claim.State == kcp.Accepted && !applied
	}
	return status.Conditions.Get(kcp.PermissionClaimsValid).Holds() && !slices.ContainsFunc(b.live.Spec.PermissionClaims, waits)
}
