package bind

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machines/kubectl-machines/manifests"
	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// open finds out what kind of cluster this is, and plans to install those of our CRDs that it lacks.
func (p *planner) open(ctx context.Context, bindings []*kcp.Binding) (onKCP bool, err error) {
	if onKCP, err = p.detectKCP(ctx, bindings); onKCP || err != nil {
		return onKCP, err
	}
	served := map[string][]metav1.APIResource{}
	for _, version := range []string{"v1alpha1", "v1alpha2"} {
		if served[version], err = p.client.Resources(ctx, schema.GroupVersion{Group: kcp.Group, Version: version}); err != nil {
			return false, err
		}
	}
	for _, plural := range []string{"apiresourceschemas", "apiexports", "apibindings"} {
		crd := &rules.CRD{}
		text, err := manifests.Files.ReadFile("crds/" + plural + ".yaml")
		if err == nil {
			err = yaml.UnmarshalStrict(text, crd)
		}
		if err != nil {
			return false, err
		}
		version := crd.Spec.Versions[0].Name
		switch present, alsoOld := lists(served[version], plural), version != "v1alpha1" && lists(served["v1alpha1"], plural); {
		case present && alsoOld:
			p.plan.Warn("this cluster has kcp's own CRDs, which serve v1alpha1 with no conversion: any write through v1alpha1 erases fields, and none of kcp's rules is enforced")
		case alsoOld:
			return false, plan.Failf(reason.OldAPI, "CRD %s serves only v1alpha1", crd.Name).
				Thenf("save its objects with kubectl, delete the CRD, and give the saved files to `kubectl machines bind apply`")
		case !present:
			p.installing = append(p.installing, p.install(crd))
		}
	}
	return false, nil
}

func lists(resources []metav1.APIResource, plural string) bool {
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == plural })
}

func (p *planner) install(crd *rules.CRD) *plan.Task {
	create := func(ctx context.Context, api kube.API[rules.CRD]) error {
		if _, err := api.Create(ctx, crd); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}
	return &plan.Task{
		Step:  plan.Step{Target: p.client.CRDs().Target("", crd.Name), Action: plan.Install},
		Check: func(ctx context.Context) error { return create(ctx, p.client.CRDs().DryRun()) },
		Do: func(ctx context.Context) error {
			if err := create(ctx, p.client.CRDs()); err != nil {
				return err
			}
			return awaitDiscovery(ctx, p.client, []*rules.CRD{crd})
		},
	}
}

// awaitDiscovery waits until clients can find every served version of the CRDs.
func awaitDiscovery(ctx context.Context, client *kube.Client, crds []*rules.CRD) error {
	wanted := map[schema.GroupVersion][]string{}
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if gv := (schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}); version.Served {
				wanted[gv] = append(wanted[gv], crd.Spec.Names.Plural)
			}
		}
	}
	for gv, plurals := range wanted {
		err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
			resources, err := client.Resources(ctx, gv)
			plurals = slices.DeleteFunc(plurals, func(plural string) bool { return lists(resources, plural) })
			return len(plurals) == 0, err
		})
		if err != nil {
			return plan.Failf(reason.WaitingForEstablished, "%s of %s is not in discovery yet: %w", plan.Listed(plurals, ", "), gv, err).Thenf(plan.RunAgain)
		}
	}
	return nil
}
