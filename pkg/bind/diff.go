package bind

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Difference is what a sync would do to one CRD. Scripts read it as JSON.
type Difference struct {
	CRD     string      `json:"crd"`
	Binding string      `json:"binding"`
	Action  plan.Action `json:"action"`
	Verdict Verdict     `json:"verdict"`
	// Flag is the one that the sync needs.
	Flag string `json:"flag,omitempty"`
	// Changes are those that matter to stored objects, worst first.
	Changes []string `json:"changes"`
	// Checked counts the stored objects. It is absent if they were not listed.
	Checked  *int       `json:"checked,omitempty"`
	Affected []Affected `json:"affected"`

	// Summary has a headline, and the first few changes and objects.
	Summary []string `json:"-"`
	// Live and Wanted are the parts of the CRD that a sync sets. Live is nil if the CRD is absent.
	Live   *rules.CRD `json:"-"`
	Wanted *rules.CRD `json:"-"`
}

// Diff returns what Sync would do to CRDs. The plan holds its problems and warnings, and is not for running.
func Diff(ctx context.Context, client *kube.Client, names []string, options Options) ([]Difference, *plan.Plan, error) {
	options.AllowBreaking, options.AllowConversionURL, options.AssumeSuspended = true, true, true
	p := newPlanner(client, options)
	onKCP, err := p.open(ctx, nil)
	if err == nil && onKCP {
		err = notOnKCP("keeps no CRDs in a workspace", "see `kubectl get apibindings`")
	}
	if err == nil {
		err = p.sync(ctx, names)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("compare the bindings: %w", err)
	}
	var differences []Difference
	for _, b := range p.judged {
		for _, r := range b.resources {
			if r.changes() {
				differences = append(differences, r.difference(b.wanted.Name))
			}
		}
	}
	return differences, p.finish(), nil
}

func (r *resource) difference(binding string) Difference {
	d := Difference{
		CRD: r.wanted.Name, Binding: binding, Action: plan.Update, Verdict: r.verdict, Flag: r.verdict.Flag(),
		Changes:  append([]string{}, slices.Concat(r.risks(), r.upgrade.OldDefaults, r.upgrade.NewDefaults)...),
		Checked:  r.survey.checked,
		Affected: append([]Affected{}, r.survey.affected...),
		Live:     r.ours(r.live),
		Wanted:   r.ours(r.wanted),
	}
	headline := r.headline()
	if r.live == nil {
		d.Action, headline = plan.Create, "new"
	}
	if d.Flag != "" {
		headline += "; it needs " + d.Flag
	}
	d.Summary = append([]string{d.CRD + ": " + headline}, indented(r.findings(namedInARefusal))...)
	return d
}

// ours returns the part of the live or the wanted CRD that a sync sets.
func (r *resource) ours(crd *rules.CRD) *rules.CRD {
	if crd == nil {
		return nil
	}
	keys := rules.KeysOf(r.wanted).With(rules.Published(crd)).With(rules.Keys{Annotations: []string{backupAnnotation}})
	named, _ := keys.Split(crd)
	return &rules.CRD{ObjectMeta: named, Spec: crd.Spec}
}
