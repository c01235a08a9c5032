package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/webhook/certs"
)

// keepEvery is also how long the API server gets to notice a new bundle.
const keepEvery = 3 * time.Second

// keeper renews the certificate in the Secret, serves it from memory, and keeps the hooks' bundles
// current. Every replica runs one: conflicts on the Secret pick the writer.
type keeper struct {
	api     api
	current atomic.Pointer[tls.Certificate]
	// injected is the bundle that all hooks had at the end of the last round.
	injected []byte
}

func (k *keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := k.current.Load(); pair != nil {
		return pair, nil
	}
	return nil, errors.New("no certificate yet")
}

func (k *keeper) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		round, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := k.round(round); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			slog.Error("cannot keep the certificate; `kubectl machines webhook install` repairs the install", "error", err)
		}
	}, keepEvery)
	return nil
}

func (k *keeper) round(ctx context.Context) error {
	const path = "/api/v1/namespaces/" + certs.Namespace + "/secrets/" + certs.Name
	injected := k.injected
	k.injected = nil
	var secret corev1.Secret
	if err := call(ctx, k.api.Get().AbsPath(path), &secret); err != nil {
		return fmt.Errorf("read Secret %s/%s: %w", certs.Namespace, certs.Name, err)
	}
	store := certs.Store(secret.Data)
	advanced, err := store.Advance(time.Now(), bytes.Equal(injected, store.Bundle()))
	if advanced != nil && err == nil {
		store, secret.Data = advanced, advanced
		body, _ := json.Marshal(secret)
		err = k.api.Put().AbsPath(path).Body(body).Do(ctx).Error()
	}
	if err != nil {
		return err
	}
	pair, err := store.Serving(time.Now())
	if err != nil {
		return err
	}
	k.current.Store(pair)

	for _, configuration := range []string{
		"mutatingwebhookconfigurations/kubectl-machines", "mutatingwebhookconfigurations/zz-kubectl-machines", "validatingwebhookconfigurations/kubectl-machines",
	} {
		if err := k.inject(ctx, "/apis/admissionregistration.k8s.io/v1/"+configuration, store.Bundle()); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("give %s its caBundle: %w", configuration, err)
		}
	}
	k.injected = store.Bundle()
	return nil
}

func (k *keeper) inject(ctx context.Context, path string, bundle []byte) error {
	var configuration struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Webhooks []struct {
			Name         string `json:"name"`
			ClientConfig struct {
				CABundle []byte `json:"caBundle"`
			} `json:"clientConfig"`
		} `json:"webhooks"`
	}
	if err := call(ctx, k.api.Get().AbsPath(path), &configuration); err != nil {
		return err
	}
	stale := false
	for i, hook := range configuration.Webhooks {
		stale = stale || !bytes.Equal(hook.ClientConfig.CABundle, bundle)
		configuration.Webhooks[i].ClientConfig.CABundle = bundle
	}
	if !stale {
		return nil
	}
	patch, _ := json.Marshal(configuration)
	return k.api.Patch(types.StrategicMergePatchType).AbsPath(path).Body(patch).Do(ctx).Error()
}
