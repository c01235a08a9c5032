package encryption_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/encryption"
	"github.com/kubectl-machines/kubectl-machines/pkg/host"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/stubhost"
)

// serve starts an API server with a config, on an etcd that others share.
func serve(t *testing.T, store stubhost.Etcd, config encryption.Config) *kube.Client {
	t.Helper()
	server, err := apiserver.Start(t.Context(), "etcd-servers="+store.URL, "encryption-provider-config="+testenv.WriteFile(t, "config.yaml", config.Text()))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, server.Stop()) })
	client, err := kube.Connect(t.Context(), server.Config, func(string) {})
	testenv.Must(t, err)
	return client
}

func create(t *testing.T, client *kube.Client, format string, args ...any) {
	t.Helper()
	object := apiserver.Parse(format, args...)
	_, err := client.Objects(object.GroupVersionKind()).Create(t.Context(), object)
	testenv.Must(t, err)
}

func TestARealAPIServerReadsEverythingWithTheNewKeyAlone(t *testing.T) {
	h := stubhost.New(t)
	store, on := h.StartEtcd(), h.Handle()
	text := file(
		group("secrets, nodes", provider("aescbc", "a"), identity),
		group("leases.coordination.k8s.io, widgets.example.com", provider("secretbox", "b")))
	rotation := rotationOf(t, text)
	added, promoted, finished := rotation.Configs[0], rotation.Configs[1], rotation.Configs[2]
	readStored := func() encryption.Stored {
		stored, err := encryption.ReadStored(t.Context(), on, host.ControlPlane{}, promoted)
		testenv.Must(t, err)
		return stored
	}

	// An API server keeps writing a Lease of its own, so the one with the old key has to stop.
	t.Run("with the old key", func(t *testing.T) {
		client := serve(t, store, added)
		for i := range 250 {
			create(t, client, `{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: s%d}, immutable: %t, stringData: {word: kept}}`, i, i%2 == 0)
		}
		create(t, client, `{apiVersion: v1, kind: Node, metadata: {name: stored-under-minions}}`)
		create(t, client, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: default, name: a}}`)
	})
	before := readStored()
	testenv.Must(t, before.CheckReadable(added))
	testenv.Equal(t, "with the old key dropped", plan.ReasonOf(before.CheckReadable(finished)), reason.MissingKey)
	testenv.Contains(t, fmt.Sprint(before.CheckOnly(promoted.NewKey)), "/registry/minions/stored-under-minions", "/registry/leases/default/a")

	t.Run("with both", func(t *testing.T) {
		testenv.Must(t, encryption.Rewrite(t.Context(), serve(t, store, promoted), promoted, before, 8))
	})
	testenv.Must(t, readStored().CheckOnly(promoted.NewKey))

	secrets, err := serve(t, store, finished).Secrets().List(t.Context(), corev1.NamespaceDefault, "")
	testenv.Must(t, err)
	testenv.Equal(t, "the number of Secrets", len(secrets), 250)
	for _, secret := range secrets {
		testenv.Equal(t, secret.Name, string(secret.Data["word"]), "kept")
	}
}
