package bind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Verdict is how much consent the change of a CRD needs. Scripts read these words in JSON.
type Verdict string

// The verdicts.
const (
	// Safe changes cannot make anything invalid that was valid.
	Safe Verdict = "Safe"
	// Stricter changes refuse some objects, but none that is stored.
	Stricter Verdict = "Stricter"
	// Breaking changes remove a field, or make a stored object invalid.
	Breaking Verdict = "Breaking"
	// Impossible changes are refused by the API server.
	Impossible Verdict = "Impossible"
	// Unknown stands for a change whose objects could not be read.
	Unknown Verdict = "Unknown"
)

// Flag returns the flag that permits a change, or "".
func (v Verdict) Flag() string {
	return map[Verdict]string{Stricter: "--allow-stricter", Breaking: "--allow-breaking"}[v]
}

func (o Options) allows(verdict Verdict) bool {
	return verdict == Safe || verdict == Stricter && o.AllowStricter || verdict.Flag() != "" && o.AllowBreaking
}

// How many changes and objects of one CRD are named. `bind diff -o json` has them all.
const (
	namedInARefusal = 5
	namedInAPlan    = 20
)

// judge gives the change of an existing CRD its verdict. It lists objects only if the schema could hurt them.
func (p *planner) judge(ctx context.Context, r *resource) (err error) {
	r.upgrade = compat.Compare(r.live, r.wanted)
	if len(r.upgrade.Impossible) > 0 {
		r.verdict = Impossible
		return plan.Failf(reason.ImpossibleChange, "%s: %s, which Kubernetes does not allow", r.live.Name, strings.Join(r.upgrade.Impossible, "; ")).
			Thenf("have it published under another plural, and move the objects over")
	}
	r.survey, err = surveyObjects(ctx, p.client, r, survey{})
	switch {
	case err != nil:
		r.verdict = Unknown
	case len(r.upgrade.Breaking)+len(r.survey.affected) > 0:
		r.verdict = Breaking
	case len(r.upgrade.Stricter) > 0:
		r.verdict = Stricter
	}
	return err
}

// warnOfUpgrade tells of what needs no flag, but may still surprise.
func (p *planner) warnOfUpgrade(r *resource) {
	for _, version := range r.upgrade.Unserved {
		p.plan.Warn(fmt.Sprintf("clients can no longer use version %s of %s", version, r.live.Name))
	}
	if added := r.upgrade.NewDefaults; len(added) > 0 {
		p.plan.Warn("objects of " + r.live.Name + " that lack these fields will show a default:" + quoted(first(added, namedInARefusal, "default")))
	}
}

// refuseWithoutConsent returns one problem for all CRDs whose verdict needs a flag that was not given.
func (p *planner) refuseWithoutConsent(b *binder) error {
	var refused []*resource
	worst := Stricter
	for _, r := range b.resources {
		if r.verdict.Flag() == "" || p.allows(r.verdict) {
			continue
		}
		refused = append(refused, r)
		if r.verdict == Breaking {
			worst = Breaking
		}
	}
	if len(refused) == 0 {
		return nil
	}
	slices.SortStableFunc(refused, func(a, b *resource) int { return cmp.Compare(len(b.survey.affected), len(a.survey.affected)) })
	var lines []string
	for i, r := range refused {
		lines = append(lines, r.live.Name+": "+r.headline())
		if i < namedInARefusal {
			lines = append(lines, indented(r.findings(namedInARefusal))...)
		}
	}
	next := "add --allow-stricter, which cannot lose data"
	if worst == Breaking {
		next = "fix those objects, or add --allow-breaking, which first saves every object of the CRDs that break"
		if slices.ContainsFunc(refused, func(r *resource) bool { return len(r.upgrade.Breaking) > 0 }) {
			next = "add --allow-breaking, which first saves every object of the CRDs that break"
		}
	}
	if b.live != nil {
		next += "; `kubectl machines bind diff " + b.live.Name + " -o json` lists every change and object"
	}
	// Both verdicts have the reason that scripts know from the first release.
	return plan.Failf(reason.BreakingChange, "the upgrade needs %s%s", worst.Flag(), quoted(lines)).Thenf("%s", next)
}

// headline says in a few words what the change means for the stored objects.
func (r *resource) headline() string {
	verdict := strings.ToLower(string(r.verdict))
	switch checked, affected := r.survey.checked, len(r.survey.affected); {
	case checked == nil:
		return verdict
	case *checked == 0:
		return verdict + "; it has no objects"
	case affected == 0:
		return fmt.Sprintf("%s; it hurts none of %s", verdict, plan.Count(*checked, "stored object"))
	default:
		return fmt.Sprintf("%s; it hurts %d of %s", verdict, affected, plan.Count(*checked, "stored object"))
	}
}

// risks returns the changes that the verdict rests on, worst first.
func (r *resource) risks() []string {
	return slices.Concat(r.upgrade.Impossible, r.upgrade.Breaking, r.upgrade.Stricter)
}

// findings returns a line for each of the first few changes and hurt objects.
func (r *resource) findings(most int) []string {
	objects := make([]string, len(r.survey.affected))
	for i := range min(len(objects), most) {
		objects[i] = r.survey.affected[i].describe(r.wanted.Spec.Names.Kind)
	}
	return slices.Concat(first(r.risks(), most, "change"), first(objects, most, "object"))
}

// first returns the first few lines, each cut to a readable length, and counts the rest.
func first(lines []string, most int, noun string) []string {
	const longest = 240
	var kept []string
	for _, line := range lines[:min(len(lines), most)] {
		if short := fmt.Sprintf("%.*s", longest, line); short != line {
			line = short + "..."
		}
		kept = append(kept, line)
	}
	if len(lines) > most {
		kept = append(kept, "and "+plan.Count(len(lines)-most, "more "+noun))
	}
	return kept
}

func indented(lines []string) []string {
	result := make([]string, len(lines))
	for i, line := range lines {
		result[i] = "  " + line
	}
	return result
}

// quoted returns lines to append to a message.
func quoted(lines []string) string {
	return strings.Join(slices.Concat([]string{""}, lines), plan.Quoted)
}

// confirmVerdict checks the objects again just before a stricter schema is written,
// since any time may have passed at the prompt.
func (b *binder) confirmVerdict(ctx context.Context, r *resource) error {
	if r.verdict != Stricter {
		return nil
	}
	plan.Doing(ctx, "checking the objects of "+r.live.Name)
	again, err := surveyObjects(ctx, b.client, r, r.survey)
	if err != nil || len(again.affected) == 0 {
		return err
	}
	return plan.Failf(reason.Conflict, "an object of %s was written after the plan was made, and the change would hurt it: %s",
		r.live.Name, again.affected[0].describe(r.live.Spec.Names.Kind)).Thenf(plan.RunAgain)
}
