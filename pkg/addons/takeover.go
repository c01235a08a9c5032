package addons

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// predecessor is an object that has to be deleted to be changed, with what its successor inherits.
type predecessor struct {
	Object ref `json:"object"`
	bundle.Metadata
}

// predecessor returns the metadata of an object that an unfinished run may have deleted.
func (j *job) predecessor(object ref) (bundle.Metadata, bool) {
	if j.old != nil {
		for _, p := range j.old.Predecessors {
			if object.in([]ref{p.Object}) {
				return p.Metadata, true
			}
		}
	}
	return bundle.Metadata{}, false
}

// planRestores gives recreated objects their labels and annotations back.
func (i *installation) planRestores() {
	i.restores = map[*bundle.Change]*plan.Task{}
	for _, change := range i.changes {
		object := refOf(change.Wanted)
		metadata, found := i.predecessor(object)
		if change.Action == plan.Replace {
			metadata, found = bundle.MetadataOf(change.Live), true
		}
		if found {
			i.predecessors = append(i.predecessors, predecessor{object, metadata})
			i.restores[change] = change.Restore(metadata)
		}
	}
}

// describeTakeOver names in the plan what is kept as a setting, and each thing that is not.
func (i *installation) describeTakeOver() {
	if i.adopted != nil && len(i.adopted.kept) > 0 {
		i.warn("keeps these as settings: %s", strings.Join(i.adopted.kept, ", "))
	}
	for _, change := range i.changes {
		for _, difference := range change.Undone() {
			i.warn("in %s, the install %s", kube.TargetOf(change.Wanted), difference)
		}
	}
}

// moveSecrets returns the task that stores the secrets which the adopted workload had in clear
// text, or nil. It runs before the inventory refers to them. The Secret is the user's from then on.
func (i *installation) moveSecrets(ctx context.Context) (*plan.Task, error) {
	a := i.adopted
	if a == nil || len(a.secrets) == 0 {
		return nil, nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(a.secrets)), ", ")
	i.warn("moves %s out of clear text, into Secret %s/%s", names, a.namespace, a.secretName())
	wanted := secretObject(a.namespace, a.secretName(), a.secrets)
	live, err := i.client.Secrets().Find(ctx, wanted.Namespace, wanted.Name)
	if err != nil {
		return nil, err
	}
	return i.setKeys(ctx, live, wanted), nil
}
