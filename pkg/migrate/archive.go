package migrate

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// Archive is what some backups hold. The zero value holds nothing.
type Archive struct {
	// objects has each object as every migration found it, the earliest first.
	objects map[types.UID][]version
	// legacy has the UIDs of the legacy Machines by name. A name has several after an undo and another migration.
	legacy map[string][]types.UID
	crd    stored
	// unlabelled has the IDs of the Hetzner servers that had no UID label.
	unlabelled map[int64]bool
	retypes    bool
	warnings   []string

	// live has the UID of each object that the cluster was seen to have, unless the archive is empty.
	live map[plan.Target]types.UID
}

// version is an object as one migration found it.
type version struct {
	raw    stored
	target plan.Target
	// generation and resourceVersion tell which of two versions came first. A Node has no generation.
	generation, resourceVersion int64
	rules                       *machine.Rules
	guessed                     bool
}

func (a *Archive) add(object *kube.Object, raw stored, rules *machine.Rules, guessed bool) {
	if object.GetKind() == "CustomResourceDefinition" {
		a.crd = raw
		return
	}
	uid := object.GetUID()
	if machine.KindOf(object.Object) == machine.LegacyKind() && a.objects[uid] == nil {
		a.legacy[object.GetName()] = append(a.legacy[object.GetName()], uid)
	}
	resourceVersion, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64) // Without a number, the order of the files decides.
	a.objects[uid] = append(a.objects[uid], version{
		raw: raw, target: kube.TargetOf(object), generation: object.GetGeneration(), resourceVersion: resourceVersion, rules: rules, guessed: guessed,
	})
	slices.SortStableFunc(a.objects[uid], func(x, y version) int {
		return cmp.Or(cmp.Compare(x.generation, y.generation), cmp.Compare(x.resourceVersion, y.resourceVersion))
	})
	// A run whose flags we do not know may have changed types.
	a.retypes = a.retypes || guessed || len(rules.ServerTypes) > 0
}

// history returns the saved versions of an object, the earliest first.
func (a *Archive) history(object *kube.Object) []machine.Saved {
	var history []machine.Saved
	for _, v := range a.objects[object.GetUID()] {
		history = append(history, machine.Saved{Object: v.raw.object().Object, Rules: *v.rules, Guessed: v.guessed})
	}
	return history
}

// earliest returns the first saved version of an object, or nil.
func (a *Archive) earliest(uid types.UID) *kube.Object {
	if len(a.objects[uid]) == 0 {
		return nil
	}
	return a.objects[uid][0].raw.object()
}

// original returns the saved legacy Machine with that UID, or else the last one of the name.
func (a *Archive) original(name string, uid types.UID) *kube.Object {
	if slices.Contains(a.legacy[name], uid) {
		return a.earliest(uid)
	}
	return a.earliest(slices.MaxFunc(a.legacy[name], func(x, y types.UID) int {
		return cmp.Compare(a.objects[x][0].resourceVersion, a.objects[y][0].resourceVersion)
	}))
}

// tickOff records that the cluster has an object.
func (a *Archive) tickOff(object *kube.Object) {
	if a.live != nil {
		a.live[kube.TargetOf(object)] = object.GetUID()
	}
}
