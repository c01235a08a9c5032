package migrate

import (
	"cmp"
	"context"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// planRetag works out how the Machine's server gets the new UID. uidExists says that the object with that UID is there already.
func (mv *move) planRetag(ctx context.Context, uidExists bool) error {
	legacy, successor := mv.old.object(), mv.successor.object()
	object := cmp.Or(successor, legacy)
	provisioned := len(mv.nodes) > 0 || slices.ContainsFunc([]*kube.Object{legacy, successor}, func(o *kube.Object) bool {
		return o != nil && (nodeRef(o) != "" || slices.Contains(o.GetFinalizers(), machine.DeleteFinalizer))
	})
	provider := machine.ProviderOf(object.Object)
	instruction, known := provider.Retag("", "")
	switch {
	case !known:
		return plan.Failf(reason.UnknownProvider, "it is not known how servers of the provider %q are found", provider.Name).
			Thenf("fix its cloudProvider if that is a typo; otherwise move this Machine by hand")
	case provider.Name == machine.Hetzner:
		return mv.findServer(ctx, object, provisioned)
	default:
		// Nobody can have set a tag to a UID that does not exist yet.
		mv.byHand = instruction != "" && provisioned && (!mv.AssumeRetagged || !uidExists)
		return nil
	}
}

func (mv *move) findServer(ctx context.Context, object *kube.Object, provisioned bool) (err error) {
	if mv.project, err = mv.migration.project(ctx, object); err != nil {
		return err
	}
	servers, err := mv.project.Servers(ctx)
	if err != nil {
		return err
	}
	labelled := servers.Labelled(machine.HetznerUIDLabel, string(mv.legacyUID))
	if object.GetUID() != mv.legacyUID {
		labelled = slices.Concat(labelled, servers.Labelled(machine.HetznerUIDLabel, string(object.GetUID())))
	}
	if len(labelled) > 1 {
		return plan.Failf(reason.ServerAmbiguous, "%s and %s are both labelled as its server", labelled[0], labelled[1]).
			Thenf("remove the label %s from the wrong one, then %s", machine.HetznerUIDLabel, plan.RunAgain)
	}
	if len(labelled) == 1 {
		mv.server = labelled[0]
		return nil
	}

	// Servers from before machine-controller 0.9.3 have no label.
	name := serverName(object)
	server := servers.Named(name)
	switch {
	case !provisioned:
		mv.serverless = server == nil
		return nil
	case server == nil:
		return plan.Failf(reason.ServerNotFound, "%s has no server with its UID or the name %s", mv.project, name).
			Thenf("check that this is the right token; if the server is gone for good, remove the Machine's finalizers and delete it")
	case server.Labels[machine.HetznerUIDLabel] != "":
		return mv.foreign(server, "is labelled with another Machine's UID")
	case !slices.ContainsFunc(mv.nodes, func(n node) bool { return server.Runs(n.typed()) }):
		return mv.foreign(server, "matches no Node of this Machine by address or provider ID")
	}
	mv.server = server
	return nil
}

// serverName returns the name that the controller gives a Machine's server.
func serverName(object *kube.Object) string {
	name, _, _ := unstructured.NestedString(object.Object, "spec", "metadata", "name")
	return cmp.Or(name, object.GetName())
}

func (mv *move) foreign(server *hetzner.Server, why string) error {
	return plan.Failf(reason.ForeignServer, "%s has its name, but %s", server, why).
		Thenf("if it is this Machine's, run `hcloud server add-label --overwrite %d %s=%s`; otherwise check the token; then %s",
			server.ID, machine.HetznerUIDLabel, shellescape.Quote(string(mv.legacyUID)), plan.RunAgain)
}

func (mv *move) retag(ctx context.Context, successor *kube.Object) error {
	uid := string(successor.GetUID())
	if mv.byHand {
		provider := machine.ProviderOf(successor.Object)
		instruction, _ := provider.Retag(string(mv.legacyUID), uid)
		return plan.Skipf(reason.RetagNeeded, "%s is held, since its server in %s does not have the new UID yet", kube.TargetOf(successor), provider.Name).
			Thenf("%s, then run `kubectl machines migrate --assume-retagged machine/%s`", instruction, mv.name)
	}
	return mv.relabel(ctx, uid, mv.legacyUID)
}

// relabel sets the UID label of the Hetzner server, provided that it has none or one of the Machine's own.
func (mv *move) relabel(ctx context.Context, value string, own ...types.UID) error {
	if mv.server == nil {
		return nil
	}
	return mv.project.Relabel(ctx, mv.server, machine.HetznerUIDLabel, value, func(old string) error {
		if old != "" && !slices.Contains(own, types.UID(old)) {
			return mv.foreign(mv.server, "was just labelled with another Machine's UID")
		}
		return mv.client.StillLocked()
	})
}
