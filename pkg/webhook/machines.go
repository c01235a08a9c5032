package webhook

import (
	"context"
	"fmt"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubectl-machines/kubectl-machines/pkg/machine"
)

// machineObject is a Machine or a MachineDeployment.
type machineObject struct {
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec map[string]any `json:"spec"`
}

func (m *machineObject) annotated() bool {
	_, has := m.Metadata.Annotations[machine.BypassAnnotation]
	return has
}

// changes lists paths and never values, which may be tokens.
func changes(r review[machineObject]) string {
	if r.old == nil {
		return ""
	}
	return strings.Join(machine.SpecChanges(r.Name, r.old.Spec, r.object.Spec), ", ")
}

// intent requires that the user asks for this very change to pass.
func intent(_ context.Context, r review[machineObject]) (admission.Response, error) {
	switch changed := changes(r); {
	case changed == "":
	case r.old.annotated():
		return deny("Machine %s has the annotation %s stored, so it does not show that you mean to change %s. Remove it, then send it together with the change",
			r.Name, machine.BypassAnnotation, changed)
	case r.object.Metadata.Annotations[machine.BypassAnnotation] != "true":
		return deny(`the spec of Machine %s is immutable, and this changes %s. To get another server, edit its MachineDeployment. `+
			`To change only this record, send the annotation %s: "true" with the change, which needs the verb bypass`, r.Name, changed, machine.BypassAnnotation)
	}
	return admission.Allowed(""), nil
}

func strip(_ context.Context, r review[machineObject]) (admission.Response, error) {
	if !r.object.annotated() {
		return admission.Allowed(""), nil
	}
	return admission.Patched("", jsonpatch.NewOperation("remove", "/metadata/annotations/"+strings.ReplaceAll(machine.BypassAnnotation, "/", "~1"), nil)), nil
}

func (s *server) authority(ctx context.Context, r review[machineObject]) (admission.Response, error) {
	changed := changes(r)
	if changed == "" {
		return admission.Allowed(""), nil
	}
	return s.requireBypass(ctx, r, machine.KindMachine, changed)
}

// requireBypass lets a change pass if the user has the verb bypass on the object, and notes it for the audit log.
func (s *server) requireBypass(ctx context.Context, r review[machineObject], kind, changed string) (admission.Response, error) {
	response := admission.Allowed("")
	allowed, err := s.api.can(ctx, r.UserInfo, authorizationv1.ResourceAttributes{
		Verb: "bypass", Group: machine.Group, Resource: strings.ToLower(kind) + "s", Namespace: r.Namespace, Name: r.Name,
	})
	if err != nil {
		return response, err
	}
	if !allowed {
		return deny("%s lacks the verb bypass on %s %s/%s, which changing %s needs. An administrator can grant the ClusterRole kubectl-machines-bypass",
			r.UserInfo.Username, kind, r.Namespace, r.Name, changed)
	}
	if !ptr.Deref(r.DryRun, false) {
		s.metrics.bypasses.Inc()
	}
	response.AuditAnnotations = map[string]string{"bypass": fmt.Sprintf("%s changed %s", r.UserInfo.Username, changed)}
	return response, nil
}
