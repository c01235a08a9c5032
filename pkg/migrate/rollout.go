package migrate

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// rollingFrom returns an old set that still has machines, or nil. A deployment that we have paused does not roll.
func (f family) rollingFrom() *kube.Object {
	for _, set := range f.old {
		if f.current != nil && !f.resumed && replicas(set) > 0 {
			return set
		}
	}
	return nil
}

// refuseRollout returns a problem during a rollout, because the controller scales the sets of a paused deployment
// until they add up to its replicas and its surge. A stuck rollout stands still, and may be paused if they do already.
func (f family) refuseRollout(stuck bool) error {
	old := f.rollingFrom()
	if old == nil {
		return nil
	}
	problem := plan.Skipf(reason.RolloutInProgress, "it is rolling out: its old MachineSet %s still has machines", old.GetName())
	if !stuck {
		return problem.Thenf("let the rollout finish, then %s; if it waits for a server type that is off sale, add --server-type OLD=NEW",
			plan.RunAgain)
	}

	total, active := int64(0), 0
	for _, set := range append([]*kube.Object{f.current}, f.old...) {
		if wanted(set) > 0 {
			total += wanted(set)
			active++
		}
	}
	surge := total - wanted(f.deployment)
	switch {
	case active == 1 && surge == 0, active > 1 && surge == maxSurge(f.deployment):
		return nil
	case active > 1 && surge >= 0:
		return plan.Skipf(reason.RolloutInProgress, "its rollout is stuck, but pausing it would make machine-controller add or remove machines").
			Thenf("set spec.strategy.rollingUpdate.maxSurge to %d, which is the surge that it has now, then %s", surge, plan.RunAgain)
	default:
		return problem.Thenf("wait until machine-controller has scaled its sets, then %s", plan.RunAgain)
	}
}

// maxSurge returns how many machines a rollout may add. A percentage is rounded up, and the default is one.
func maxSurge(deployment *kube.Object) int64 {
	value, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "strategy", "rollingUpdate", "maxSurge")
	switch value := value.(type) {
	case int64:
		return value
	case string:
		// The controller takes an invalid one for zero too.
		surge, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.FromString(value)), int(wanted(deployment)), true)
		return int64(surge)
	default:
		return 1
	}
}
