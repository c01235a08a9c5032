package bind

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// What a mirror remembers of its origin.
const (
	originAnnotation  = "kubectl-machines.dev/origin"
	clusterAnnotation = "kubectl-machines.dev/provider-cluster"
	contextAnnotation = "kubectl-machines.dev/provider-context"
)

// provider is the cluster that an alias stands for in this run.
type provider struct {
	*catalog
	context string
	// cluster is the UID of its kube-system namespace.
	cluster string
	err     error
}

// provider connects once for each alias. The empty alias is this cluster.
func (p *planner) provider(ctx context.Context, alias, hint string) *provider {
	if known := p.providers[alias]; known != nil {
		return known
	}
	found := &provider{catalog: p.catalog}
	p.providers[alias] = found
	if alias == "" {
		found.cluster, found.err = clusterID(ctx, p.client)
		return found
	}
	var client *kube.Client
	if client, found.context, found.err = p.Connect(ctx, alias, hint); found.err == nil {
		found.cluster, found.err = clusterID(ctx, client)
	}
	if found.err != nil {
		found.err = fmt.Errorf("provider %s: %w", alias, found.err)
	} else if found.cluster != p.provider(ctx, "", "").cluster {
		found.catalog = newCatalog(client, p.Concurrency)
	}
	return found
}

// clusterID is empty for a kcp workspace, which has no kube-system. The identity then pins it alone.
func clusterID(ctx context.Context, client *kube.Client) (string, error) {
	namespace, err := client.Namespaces().Metadata().Find(ctx, "", metav1.NamespaceSystem)
	if namespace == nil {
		return "", err
	}
	return string(namespace.UID), nil
}

// findOffer reads the binding's export where it is published, and checks that it is the one bound before.
func (p *planner) findOffer(ctx context.Context, b *binder) (err error) {
	ref := b.wanted.Spec.Reference.Export
	if ref.Name == "" {
		return exportFault(plan.Failf(reason.APIExportInvalidReference, "it names no export").Thenf("create it again with spec.reference.export.name"))
	}
	hint := ""
	if ref.Path != "" {
		if b.mirror, err = p.exports.Find(ctx, "", rules.LocalExport(ref)); err != nil {
			return err
		}
		if b.mirror != nil {
			hint = b.mirror.Annotations[contextAnnotation]
		}
	}
	if b.provider = p.provider(ctx, ref.Path, hint); b.provider.err != nil {
		return b.provider.err
	}
	if pinned := b.pinnedCluster(); ref.Path != "" && pinned != "" && pinned != b.provider.cluster {
		return plan.Failf(reason.ProviderChanged, "context %q is not the cluster that %s was bound from", b.provider.context, ref).
			Thenf("name the right one with --provider-context; if the provider has moved, `kubectl machines bind remove %s` and bind it again", b.wanted.Name)
	}
	allowed, err := b.provider.client.Can(ctx, authorizationv1.ResourceAttributes{Verb: "bind", Group: kcp.Group, Resource: "apiexports", Name: ref.Name})
	if err == nil && !allowed && b.live == nil {
		err = plan.Failf(reason.Forbidden, "you lack the verb bind on APIExport %s", ref).Thenf("ask its provider for a Role with that verb on apiexports.apis.kcp.io")
	}
	if err != nil {
		return err
	}

	b.offer, err = b.provider.offer(ctx, ref)
	switch {
	case hasReason(err, reason.DependencyFailed), hasReason(err, reason.APIExportNotFound) && b.needsExport && b.live == nil:
		return err
	case err != nil && ref.Path != "" && !hasReason(err, reason.APIExportNotFound, reason.MissingIdentityHash, reason.SchemaNotFound, reason.APIExportInvalid):
		return fmt.Errorf("provider %s: %w", ref.Path, err) // It says nothing about the binding.
	case err != nil:
		return exportFault(err)
	}
	b.identity = b.offer.export.object.Status.IdentityHash
	if pinned := b.pinnedIdentity(); pinned != "" && pinned != b.identity {
		return b.identityChanged()
	}
	return nil
}

func (b *binder) pinnedCluster() string {
	if b.mirror != nil {
		return b.mirror.Annotations[clusterAnnotation]
	}
	return b.oldStatus().APIExportClusterName
}

func (b *binder) pinnedIdentity() string {
	if bound := b.oldStatus().BoundResources; len(bound) > 0 {
		return bound[0].Schema.IdentityHash
	}
	if b.mirror != nil {
		return b.mirror.Status.IdentityHash
	}
	return ""
}

func (b *binder) identityChanged() error {
	return plan.Failf(reason.IdentityChanged, "APIExport %s has another identity than the one that was bound", b.wanted.Spec.Reference.Export).
		Thenf("if you trust the new one, `kubectl machines bind remove %s`, which keeps the data, and bind it with --adopt", b.wanted.Name)
}

// mirror plans to copy a remote offer into this cluster, for the webhook to read. Schemas are
// renamed after their content, since two providers may use one name. The Secret stays behind.
func (p *planner) mirror(ctx context.Context, b *binder) *offer {
	ref, origin := b.wanted.Spec.Reference.Export, b.offer.export.object
	export := &kcp.Export{
		ObjectMeta: metav1.ObjectMeta{Name: rules.LocalExport(ref), Annotations: map[string]string{
			rules.MirrorAnnotation: ref.String(), clusterAnnotation: b.provider.cluster,
		}},
		Spec:   kcp.ExportSpec{PermissionClaims: origin.Spec.PermissionClaims},
		Status: kcp.ExportStatus{IdentityHash: b.identity},
	}
	if b.mirror == nil { // Context names differ between users, so only the first is kept.
		export.Annotations[contextAnnotation] = b.provider.context
	}
	if p.Adopt && b.mirror != nil && slices.ContainsFunc(b.resources, func(r *resource) bool { return r.live != nil && !r.held }) { // The webhook sees the mirror change before the CRDs do.
		export.Annotations[rules.AdoptAnnotation] = "true"
	}
	var schemas []*kcp.Schema
	for _, source := range b.offer.schemas {
		schema := &kcp.Schema{Spec: source.object.Spec, ObjectMeta: metav1.ObjectMeta{
			Name:        rules.ContentName(rules.MirroredSchema, source.object),
			Annotations: map[string]string{rules.MirrorAnnotation: ref.String(), originAnnotation: source.object.Name},
		}}
		for _, key := range []string{rules.Approval, rules.ExtrasAnnotation} {
			if value := source.object.Annotations[key]; value != "" {
				schema.Annotations[key] = value
			}
		}
		schemas, export.Spec.Resources = append(schemas, schema), append(export.Spec.Resources, kcp.ResourceOf(schema.Name))
	}
	p.storeSchemas(ctx, schemas)
	mirrored := &offer{export: p.knownExports[export.Name]}
	if mirrored.export == nil {
		mirrored.export = p.storeExport(ctx, export, true)
		mirrored.export.task.Detail = fmt.Sprintf("a mirror of %s, from context %q", ref, cmp.Or(b.provider.context, "none"))
	}
	for _, schema := range schemas {
		mirrored.schemas = append(mirrored.schemas, p.knownSchemas[schema.Name])
	}
	return mirrored
}
