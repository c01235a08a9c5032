package bind

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machines/kubectl-machines/pkg/bind/rules"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
)

// peerLag is what Kubernetes itself allows its other API servers to see a changed CRD.
const peerLag = 5 * time.Second

// interimSpec is the wanted spec with the stored versions that it drops, which the server insists on.
func interimSpec(r *resource) apiextensionsv1.CustomResourceDefinitionSpec {
	spec := r.wanted.Spec
	spec.Versions = slices.Clone(spec.Versions)
	for _, name := range r.upgrade.Dropped {
		version, _ := rules.VersionOf(r.live, name)
		version.Storage = false
		spec.Versions = append(spec.Versions, version)
	}
	// A release that is down to one version has no webhook, but the old objects still need it.
	_, known := rules.VersionOf(r.live, rules.StorageVersion(r.wanted))
	if known && len(r.upgrade.Dropped) > 0 && rules.ConvertsByWebhook(r.live) {
		spec.Conversion = r.live.Spec.Conversion
	}
	return spec
}

// migrateStorage rewrites every object in the new storage version, and only then trims
// storedVersions. The other order leaves objects that no request can read.
func (b *binder) migrateStorage(ctx context.Context, r *resource) error {
	if err := b.setSpec(ctx, r, interimSpec(r)); err != nil {
		return err
	}
	if err := b.awaitStorageVersion(ctx, r.live); err != nil {
		return err
	}
	if err := b.rewriteObjects(ctx, r.live); err != nil {
		return err
	}

	live, err := b.client.CRDs().Status().Edit(ctx, r.live, func(live *rules.CRD) (*kube.Patch, error) {
		if live.Generation != r.live.Generation {
			return nil, changedSincePlan(b.client.CRDs().Target("", live.Name))
		}
		return kube.NewPatch(live).Set([]string{rules.StorageVersion(live)}, "status", "storedVersions"), nil
	})
	if err == nil {
		r.live = live
	}
	return err
}

// awaitStorageVersion waits until writes are stored in the CRD's storage version.
func (b *binder) awaitStorageVersion(ctx context.Context, crd *rules.CRD) error {
	if _, err := objectsOf(b.client, crd); err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(crd.Spec.Group + "/" + rules.StorageVersion(crd) + "/" + crd.Spec.Names.Kind))
	hash := base64.StdEncoding.EncodeToString(sum[:8]) // As discovery has it.
	err := kube.Await(ctx, func(ctx context.Context) (bool, error) {
		resources, err := b.client.Resources(ctx, schema.GroupVersion{Group: crd.Spec.Group, Version: rules.ServedVersion(crd)})
		return slices.ContainsFunc(resources, func(r metav1.APIResource) bool {
			return r.Name == crd.Spec.Names.Plural && r.StorageVersionHash == hash
		}), err
	})
	if err != nil {
		return fmt.Errorf("wait until %s is stored as %s: %w", crd.Name, rules.StorageVersion(crd), err)
	}
	return kube.Sleep(ctx, peerLag)
}
