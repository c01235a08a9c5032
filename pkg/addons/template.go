package addons

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machines/kubectl-machines/pkg/addressing"
	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Template returns the add-ons' objects. The client may be nil. Only withToken makes it look for a token.
func Template(ctx context.Context, client *kube.Client, request Request, withToken bool, warn func(string)) (bundle.Objects, error) {
	r, err := newRun(ctx, client, request)
	if err != nil {
		return nil, err
	}
	jobs, err := r.jobs()
	if err != nil {
		return nil, err
	}
	var (
		all      bundle.Objects
		shared   labels.Set
		problems plan.Problems
	)
	for _, j := range jobs {
		objects, err := j.objects(ctx)
		problems.Add(err)
		if j.tokenUser != "" {
			shared = labels.Merge(labels.Merge(shared, j.shared), labels.Set{tokenKey: ""})
		}
		all = append(all, objects...)
		j.accept()
	}
	for _, warning := range r.plan.Warnings {
		warn(warning)
	}
	if shared != nil && withToken {
		project, err := r.project(ctx)
		if err != nil {
			return nil, err
		}
		shared[tokenKey] = project.Token()
	}
	if shared != nil {
		all = slices.Insert(all, 0, bundle.ObjectOf(sharedObject(shared)))
	}
	return all, problems.Err()
}

// Preflight checks what can be checked for a cluster that does not exist yet.
// It returns what the add-ons will need of the Nodes' addresses.
func Preflight(ctx context.Context, request Request) (addressing.Rules, error) {
	r, err := newRun(ctx, nil, request)
	if err != nil {
		return addressing.Rules{}, err
	}
	jobs, err := r.jobs()
	var problems plan.Problems
	problems.Add(err)
	for _, j := range jobs {
		objects, err := j.objects(ctx)
		if err == nil && j.tokenUser != "" {
			err = j.checkOutside(ctx, objects)
		}
		problems.Add(err)
		j.accept()
	}
	if request.Warn != nil {
		for _, warning := range r.plan.Warnings {
			request.Warn(warning)
		}
	}
	if len(problems) > 0 {
		return r.cniRules(), problems
	}
	rules := r.rules(ctx)
	return rules, rules.Unknown
}
