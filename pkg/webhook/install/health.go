package install

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

// Health is the state of an installed webhook.
type Health struct {
	Installed bool
	Expires   time.Time
	Faults    plan.Problems
}

// Inspect looks at the webhook. Its error is that of a read.
func Inspect(ctx context.Context, client *kube.Client) (Health, error) {
	var health Health
	all, err := objects()
	if err != nil {
		return health, err
	}
	parts := bundle.Objects{all.Find("Deployment", certs.Name)}
	for _, object := range all {
		if isHooks(object) {
			parts = append(parts, object)
		}
	}
	changes, err := bundle.Read(ctx, client, bundleName, parts, len(parts))
	if err != nil {
		return health, err
	}
	for _, change := range changes {
		health.Installed = health.Installed || change.Live != nil
	}
	if !health.Installed {
		return health, nil
	}
	store, err := readStore(ctx, client)
	if err != nil {
		return health, err
	}
	const repair = "run `kubectl machines webhook install` with the same image"
	fault := func(code, format string, args ...any) {
		health.Faults.Add(plan.Failf(code, format, args...).Thenf(repair))
	}
	ownCertificate := !hasCertDir(changes[0].Live)
	switch pair, err := store.Serving(time.Now()); {
	case !ownCertificate:
	case err != nil:
		fault(reason.BadCertificate, "the certificate in Secret %s/%s is bad: %w", certs.Namespace, certs.Name, err)
	default:
		health.Expires = pair.Leaf.NotAfter
	}
	for _, change := range changes {
		switch target := kube.TargetOf(change.Wanted); {
		case change.Live == nil:
			fault(reason.Missing, "%s is missing", target)
		case isHooks(change.Live) && ownCertificate && !trusts(change.Live, store):
			fault(reason.BadCertificate, "%s does not trust the certificate", target)
		case !isHooks(change.Live):
			health.Faults.Add(bundle.Fault(ctx, client, change.Live, repair))
		}
	}
	return health, nil
}

// hasCertDir reports whether the server runs with the user's certificate, which we cannot see. The Deployment may be nil.
func hasCertDir(live *kube.Object) bool {
	var deployment appsv1.Deployment
	if live == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &deployment) != nil {
		return false
	}
	return slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(slices.Concat(container.Command, container.Args), func(arg string) bool {
			return strings.HasPrefix(strings.TrimLeft(arg, "-"), "cert-dir")
		})
	})
}
