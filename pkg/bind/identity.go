package bind

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/apis/kcp"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Where kcp keeps an identity.
const (
	identityNamespace = "kcp-system"
	identityKey       = "key"
)

// identity is the Secret behind an export's hash. A mirror has none, so nil does nothing.
type identity struct {
	client *kube.Client
	ref    kcp.SecretRef
	hash   string
	// fresh is the key of a Secret that has yet to be made.
	fresh []byte
}

// findIdentity reads the export's Secret. It outlives the export, so publishing again keeps the identity.
func findIdentity(ctx context.Context, client *kube.Client, live, wanted *kcp.Export) (*identity, error) {
	standard := kcp.SecretRef{Namespace: identityNamespace, Name: wanted.Name}
	id := &identity{client: client, ref: standard}
	for _, export := range []*kcp.Export{live, wanted} {
		if export != nil && export.Spec.Identity != nil && export.Spec.Identity.SecretRef != nil {
			id.ref = *export.Spec.Identity.SecretRef
		}
	}
	if id.ref.Namespace == "" || id.ref.Name == "" {
		return nil, badExport("spec.identity.secretRef needs both a namespace and a name")
	}
	secret, err := client.Secrets().Find(ctx, id.ref.Namespace, id.ref.Name)
	if err != nil {
		return nil, err
	}
	var key []byte
	pinned := live != nil && live.Status.IdentityHash != ""
	switch {
	case secret != nil:
		key = secret.Data[identityKey]
	case !pinned && id.ref == standard:
		id.fresh = []byte(rand.Text() + rand.Text())
		key = id.fresh
	}
	id.hash = fmt.Sprintf("%x", sha256.Sum256(key))
	switch target := id.target(); {
	case len(key) == 0:
		return nil, plan.Failf(reason.IdentityVerificationFailed, "its identity is gone: there is no %s with a key %q", target, identityKey).
			Thenf("restore that Secret, or delete the export and publish it under a new identity")
	case pinned && id.hash != live.Status.IdentityHash:
		return nil, plan.Failf(reason.IdentityVerificationFailed, "%s does not match the export's identity hash", target).
			Thenf("restore that Secret, or delete the export and publish it under a new identity")
	default:
		return id, nil
	}
}

func (id *identity) target() plan.Target {
	return id.client.Secrets().Target(id.ref.Namespace, id.ref.Name)
}

func (id *identity) steps() []plan.Step {
	if id == nil || id.fresh == nil {
		return nil
	}
	return []plan.Step{{Target: id.target(), Action: plan.Create, Detail: "the export's identity"}}
}

func (id *identity) store(ctx context.Context) error {
	if id == nil || id.fresh == nil {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: id.ref.Namespace, Name: id.ref.Name}, Data: map[string][]byte{identityKey: id.fresh}}
	_, err := id.client.Secrets().Create(ctx, secret)
	if apierrors.IsNotFound(err) {
		_, err = id.client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: id.ref.Namespace}})
		if err == nil || apierrors.IsAlreadyExists(err) {
			_, err = id.client.Secrets().Create(ctx, secret)
		}
	}
	return err
}
