package migrate

import (
	"errors"
	"net/http"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// HalfMigrated is a deployment that is paused, and whose template may differ from its set's.
type HalfMigrated struct {
	Target plan.Target
	// Certain is not set if the write that pauses it got no answer.
	Certain bool
}

// halfway keeps track of the half-migrated deployments while tasks run. The cluster cannot be asked afterwards:
// it may be out of reach, or may have yet to store a write that was cut short.
type halfway struct {
	// certain maps each deployment's plan.Target to a bool.
	certain sync.Map
}

func (h *halfway) suspect(deployment *kube.Object) {
	h.certain.LoadOrStore(kube.TargetOf(deployment), false)
}

func (h *halfway) confirm(deployment *kube.Object) { h.certain.Store(kube.TargetOf(deployment), true) }
func (h *halfway) forget(deployment *kube.Object)  { h.certain.Delete(kube.TargetOf(deployment)) }

func (h *halfway) list() []HalfMigrated {
	var all []HalfMigrated
	for target, certain := range h.certain.Range {
		all = append(all, HalfMigrated{Target: target.(plan.Target), Certain: certain.(bool)})
	}
	slices.SortFunc(all, func(a, b HalfMigrated) int { return a.Target.Compare(b.Target) })
	return all
}

// refused reports whether the server has answered that it did not make a write.
func refused(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && status.ErrStatus.Code < http.StatusInternalServerError
}
