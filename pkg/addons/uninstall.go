package addons

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Uninstall plans to remove add-ons. Their namespaces and CRDs stay, and so does the shared Secret.
func Uninstall(ctx context.Context, client *kube.Client, request Request) (*plan.Plan, error) {
	r, err := newRun(ctx, client, request)
	if err != nil {
		return nil, err
	}
	jobs, err := r.jobs()
	for _, j := range slices.Backward(jobs) {
		last := &plan.Task{Step: plan.Step{Target: j.target(), Action: plan.Delete}}
		var tasks []*plan.Task
		if j.old == nil {
			j.warn("the plugin has not installed it")
		} else {
			tasks, last.Problem = j.removals(ctx)
			// The inventory goes last, as it is how a rerun finds the rest.
			last.Check = func(ctx context.Context) error {
				return client.ConfigMaps().DryRun().Delete(ctx, j.old.stored, metav1.DeleteOptions{})
			}
			last.Do = func(ctx context.Context) error {
				return client.ConfigMaps().Delete(ctx, j.old.stored, metav1.DeleteOptions{})
			}
		}
		r.plan.AddSerial("Uninstall "+j.name, append(tasks, last)...)
	}
	return &r.plan, err
}

func (j *job) removals(ctx context.Context) ([]*plan.Task, error) {
	var tasks []*plan.Task
	managers := j.client.Managers()
	for _, listed := range slices.Backward(j.old.Objects) {
		if listed.holdsData() {
			j.warn("its namespace and CRDs stay, with all that is in them")
			continue
		}
		live, err := listed.find(ctx, j.client)
		if live != nil && live.GetLabels()[bundle.Label] == j.name {
			tasks = append(tasks, bundle.Deletion(j.client, live))
			if !j.AssumeSuspended {
				err = managers.Refuse(ctx, live, kube.TargetOf(live))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	stranded, err := j.stranded(ctx, j)
	if err != nil && !slices.Contains([]string{reason.TokenRejected, reason.NoToken}, plan.ReasonOf(err)) {
		return nil, err
	} else if err != nil { // A revoked token may be the very reason to uninstall.
		j.warn("cannot tell what this strands: %v", err)
	}
	for _, text := range stranded {
		j.warn("%s", text)
	}
	return tasks, nil
}

// strands words what is left, or returns nothing if nothing is.
func strands(names []string, what string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{"this strands " + what + ": " + plan.Listed(names, ", ")}
}
