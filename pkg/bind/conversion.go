package bind

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// addressOf names a conversion webhook's URL or Service. It is empty if there is no webhook.
func addressOf(webhook *apiextensionsv1.WebhookClientConfig) string {
	switch {
	case webhook == nil:
		return ""
	case webhook.Service != nil:
		return "Service " + webhook.Service.Namespace + "/" + webhook.Service.Name
	default:
		return ptr.Deref(webhook.URL, "")
	}
}

// keepInjected gives the wanted CRD what a controller has filled in on the live one's webhook.
// cert-manager sets the CA, and webhooks built on Knative, such as Tekton's, set the CA and the path.
func keepInjected(wanted, live *rules.CRD) {
	ours, theirs := rules.Webhook(wanted), rules.Webhook(live)
	if ours == nil || theirs == nil {
		return
	}
	same := addressOf(ours) == addressOf(theirs)
	if rules.InjectsCA(live) && len(theirs.CABundle) > 0 || same && len(ours.CABundle) == 0 {
		ours.CABundle = theirs.CABundle
	}
	if same && ours.Service != nil && ours.Service.Path == nil {
		ours.Service.Path = theirs.Service.Path
	}
}

// refuseWebhook returns what keeps the CRD from having its conversion webhook.
func (p *planner) refuseWebhook(ctx context.Context, r *resource) error {
	webhook, name := rules.Webhook(r.wanted), r.wanted.Name
	if webhook == nil {
		return nil
	}
	address := addressOf(webhook)
	isNew := address != addressOf(rules.Webhook(r.live))
	if isNew {
		p.plan.Warn(fmt.Sprintf("the API server will send objects of %s to %s, and cannot read them in other versions while that is down", name, address))
	}
	if webhook.Service != nil {
		return p.refuseAbsentService(ctx, name, webhook.Service)
	}
	if isNew && !p.AllowConversionURL {
		return plan.Failf(reason.ConversionURL, "%s has its objects converted at %s", name, address).
			Thenf("add --allow-conversion-url if you trust that address")
	}
	return nil
}

func (p *planner) refuseAbsentService(ctx context.Context, crd string, ref *apiextensionsv1.ServiceReference) error {
	api := kube.For[corev1.Service](p.client, corev1.SchemeGroupVersion.WithKind("Service"), "services")
	service, err := api.Find(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	fault := "which this cluster lacks"
	if service != nil {
		hasPort := slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == *ref.Port })
		if hasPort || service.Spec.Type == corev1.ServiceTypeExternalName {
			return nil
		}
		fault = fmt.Sprint("which has no port ", *ref.Port)
	}
	return plan.Failf(reason.ConversionServiceMissing, "%s has its objects converted by %s, %s", crd, api.Target(ref.Namespace, ref.Name), fault).
		Thenf("install the project's webhook and its Service in this cluster, then %s", plan.RunAgain)
}
