package bind

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/compat"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// mostHarms is how many fields of one object are kept.
const mostHarms = 20

// Affected is an object that an upgrade would hurt.
type Affected struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Fields    []compat.Harm `json:"fields"`
}

func (a Affected) loses() bool { return a.Fields[0].Lost }

// describe names the object and its first few fields.
func (a Affected) describe(kind string) string {
	const most = 3
	var harms []string
	for _, harm := range a.Fields[:min(len(a.Fields), most)] {
		harms = append(harms, harm.String())
	}
	if len(a.Fields) > most {
		harms = append(harms, "and more")
	}
	return fmt.Sprintf("%s %s: %s", kind, path.Join(a.Namespace, a.Name), strings.Join(harms, "; "))
}

// survey is what an upgrade means for the objects that exist.
type survey struct {
	// checked is nil if no list was needed.
	checked *int
	// affected are sorted by namespace and name.
	affected []Affected
	// unhurt has the objects that have passed, as they were listed.
	unhurt map[digest]bool
}

type digest = [sha256.Size]byte

// surveyObjects checks the stored objects against the wanted CRD, if its schema could hurt them.
// It passes over those that an earlier survey of the same upgrade has found unhurt, and that have not changed.
func surveyObjects(ctx context.Context, client *kube.Client, r *resource, earlier survey) (survey, error) {
	checkers, err := r.upgrade.Checkers()
	if len(checkers) == 0 || !mayHaveObjects(r.live) {
		return survey{}, err
	}
	checked := 0
	harms := map[types.NamespacedName][]compat.Harm{}
	unhurt := map[digest]bool{}
	for _, checker := range checkers {
		listed := 0
		err := objectsIn(client, r.live, checker.Version).EachRaw(ctx, "", "", func(raw []byte) error {
			listed++
			seen := sha256.Sum256(raw)
			if earlier.unhurt[seen] {
				return nil
			}
			object, err := kube.Decode[kube.Object](raw)
			if err != nil {
				return err
			}
			object.SetManagedFields(nil)
			found := checker.Check(ctx, object.Object)
			if len(found) == 0 {
				unhurt[seen] = true
				return nil
			}
			key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
			all := compat.Distinct(append(harms[key], found...))
			harms[key] = slices.Clone(all[:min(len(all), mostHarms)])
			return nil
		})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return survey{}, fmt.Errorf("check the objects of %s: %w", r.live.Name, err)
		}
		checked = max(checked, listed)
	}
	result := survey{checked: &checked, unhurt: unhurt}
	for _, key := range slices.SortedFunc(maps.Keys(harms), byNamespaceAndName) {
		result.affected = append(result.affected, Affected{key.Namespace, key.Name, harms[key]})
	}
	return result, nil
}

func byNamespaceAndName(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
