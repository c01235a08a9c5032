package restore

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// DrillPolicy names the admission policy, and its binding, that keep the cloud's controllers out of a drill.
const DrillPolicy = "kubectl-machines-drill"

// cloudImages matches those of the controllers that hold a cloud token, and would delete or detach what the real cluster uses.
const cloudImages = "cloud-controller-manager|hcloud-csi-driver|cluster-autoscaler|machine-controller|cluster-api|karpenter"

// isolate refuses their pods. Scaling them down would last only until a GitOps controller has noticed.
// A backup of a drill has the policy too, so an ordinary restore deletes it.
func (f Fitting) isolate(ctx context.Context, client *kube.Client) error {
	policy, binding := drillPolicy()
	policies := kube.For[kube.Object](client, policy.GroupVersionKind(), "validatingadmissionpolicies")
	bindings := kube.For[kube.Object](client, binding.GroupVersionKind(), "validatingadmissionpolicybindings")
	if !f.Isolated {
		if err := deleteAll(ctx, bindings, []metav1.Object{binding}); err != nil {
			return err
		}
		return deleteAll(ctx, policies, []metav1.Object{policy})
	}
	if _, err := policies.Apply(ctx, policy); err != nil {
		return err
	}
	_, err := bindings.Apply(ctx, binding)
	return err
}

func drillPolicy() (*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding) {
	newPods := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	policy := &admissionv1.ValidatingAdmissionPolicy{Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: newPods}}},
		Validations: []admissionv1.Validation{{
			Expression: fmt.Sprintf("!object.spec.containers.exists(c, c.image.matches(%q))", cloudImages),
			Message:    "this cluster is a drill, in which no controller may reach the cloud",
		}},
	}}
	policy.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"))
	policy.Name = DrillPolicy

	binding := &admissionv1.ValidatingAdmissionPolicyBinding{Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        DrillPolicy,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	binding.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"))
	binding.Name = DrillPolicy
	return policy, binding
}
