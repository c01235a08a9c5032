package migrate

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// waitsForServer reports whether a Machine has no server yet, and would get another server type.
// Hetzner is asked too, since a Machine shows no sign of its server until that has started.
func (m *migration) waitsForServer(ctx context.Context, object *kube.Object) (bool, error) {
	if !m.course.changesTypes() || !m.course.concerns(object) || showsServer(object) || terminating(object) || held(object) {
		return false, nil
	}
	if change, err := m.course.change(object, true); err == nil && change.ServerType == "" {
		return false, nil
	}
	if _, err := m.course.change(object, false); err != nil {
		return false, err
	}
	project, err := m.project(ctx, object)
	if err != nil {
		return false, err
	}
	servers, err := project.Servers(ctx)
	if err != nil {
		return false, err
	}
	labelled := servers.Labelled(machine.HetznerUIDLabel, string(object.GetUID()))
	return len(labelled) == 0 && servers.Named(serverName(object)) == nil, nil
}

// refuseServed is the last look before a Machine gets another server type.
func (m *migration) refuseServed(ctx context.Context, object *kube.Object) error {
	project, err := m.projectOf(ctx, object)
	if err != nil {
		return err
	}
	exists, err := project.HasServer(ctx, serverName(object))
	if exists || showsServer(object) {
		return plan.Skipf(reason.Conflict, "it got a server after the plan was made, so it keeps its server type").Thenf(plan.RunAgain)
	}
	return err
}

// showsServer reports whether the controller has recorded a server or a Node on the Machine.
func showsServer(object *kube.Object) bool {
	providerID, _, _ := unstructured.NestedString(object.Object, "spec", "providerID")
	addresses, _, _ := unstructured.NestedSlice(object.Object, "status", "addresses")
	return nodeRef(object) != "" || providerID != "" || len(addresses) > 0
}
