package migrate

import (
	"context"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

func hasBypass(object *kube.Object) bool {
	_, has := object.GetAnnotations()[machine.BypassAnnotation]
	return has
}

func withoutBypass(object *kube.Object) (*kube.Patch, error) {
	return kube.NewPatch(object).Annotate(machine.BypassAnnotation, ""), nil
}

// bypass knows in which namespaces admission strips the bypass annotation. Elsewhere it is not
// needed, and it would be stored and let a later edit through.
type bypass struct {
	mu          sync.Mutex
	byNamespace map[string]bool
	// free and guarded are only for planning. They hold the namespaces that need no look at each
	// Machine's rights, and those that do.
	free, guarded map[string]bool
}

func (b *bypass) stripped(ctx context.Context, machines kube.API[kube.Object], sample *kube.Object) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if stripped, known := b.byNamespace[sample.GetNamespace()]; known {
		return stripped, nil
	}
	probed, err := machines.DryRun().Edit(ctx, sample, func(object *kube.Object) (*kube.Patch, error) {
		return kube.NewPatch(object).Annotate(machine.BypassAnnotation, "true"), nil
	})
	if err != nil {
		return false, err
	}
	if b.byNamespace == nil {
		b.byNamespace = map[string]bool{}
	}
	b.byNamespace[sample.GetNamespace()] = !hasBypass(probed)
	return !hasBypass(probed), nil
}

// refuseWithoutBypass finds the Machines that our webhook would not let the user change.
func (e machineEdit) refuseWithoutBypass(ctx context.Context, object *kube.Object) error {
	b, namespace := &e.bypass, object.GetNamespace()
	if b.free == nil {
		b.free, b.guarded = map[string]bool{}, map[string]bool{}
	}
	can := func(name string) (bool, error) {
		return e.client.Can(ctx, authorizationv1.ResourceAttributes{Verb: "bypass", Group: machine.Group, Resource: "machines", Namespace: namespace, Name: name})
	}
	if _, asked := b.free[namespace]; !asked {
		allowed, err := can("")
		if err != nil {
			return err
		}
		b.free[namespace] = allowed
	}
	if b.free[namespace] {
		return nil
	}
	if allowed, err := can(object.GetName()); allowed || err != nil {
		return err
	}
	if !b.guarded[namespace] {
		// A dry run shows whether anything asks for the verb, to a user who cannot read the hooks too.
		err := e.check(ctx, object)
		b.free[namespace], b.guarded[namespace] = err == nil, kube.Denied(err) && strings.Contains(err.Error(), "verb bypass")
	}
	if !b.guarded[namespace] {
		return nil
	}
	return plan.Failf(reason.Forbidden, "you lack the verb bypass on it, which the webhook requires").
		Thenf("have the ClusterRole kubectl-machines-bypass granted to you, then %s", plan.RunAgain)
}
