package webhook

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// halfMigratedLabel is on a deployment while migrate has it paused.
const halfMigratedLabel = "kubectl-machines.dev/was-paused"

// unpausesHalfMigrated reports whether the update would let machine-controller see a template that differs from its set's.
// The condition in manifests/webhook/hooks.yaml keeps migrate's own unpause from coming here.
func unpausesHalfMigrated(r review[machineObject]) bool {
	return r.old != nil && r.old.Metadata.Labels[halfMigratedLabel] != "" && r.old.Spec["paused"] == true && r.object.Spec["paused"] != true
}

// unpauseIntent requires that the user asks for this very unpause to pass.
func unpauseIntent(_ context.Context, r review[machineObject]) (admission.Response, error) {
	switch {
	case !unpausesHalfMigrated(r):
	case r.old.annotated():
		return deny("MachineDeployment %s is half migrated, and has the annotation %s stored, so it does not show that you mean to unpause it. "+
			"Remove it, then send it together with the change", r.Name, machine.BypassAnnotation)
	case r.object.Metadata.Annotations[machine.BypassAnnotation] != "true":
		return deny("MachineDeployment %s is half migrated, and unpausing it now can replace its machines. "+
			"Run the interrupted command again, or `kubectl machines migrate md/%[1]s -n %[2]s`, which finishes the job and unpauses it. "+
			`To unpause it all the same, send the annotation %s: "true" with the change, which needs the verb bypass`, r.Name, r.Namespace, machine.BypassAnnotation)
	}
	return admission.Allowed(""), nil
}

func (s *server) unpauseAuthority(ctx context.Context, r review[machineObject]) (admission.Response, error) {
	if !unpausesHalfMigrated(r) {
		return admission.Allowed(""), nil
	}
	return s.requireBypass(ctx, r, machine.KindDeployment, "spec.paused")
}
