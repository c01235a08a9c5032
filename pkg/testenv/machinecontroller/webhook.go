package machinecontroller

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"reflect"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

const bypass = "kubermatic.io/bypass-no-spec-mutation-requirement"

// Webhook checks and defaults Machines and deployments, but not sets.
type Webhook struct {
	// Retired is a server type that it refuses.
	Retired string
	// Tamper alters a deployment further. It is optional.
	Tamper func(deployment *apiserver.Object)
}

// Install serves the webhook and registers it. stop undoes both.
func (w Webhook) Install(ctx context.Context, server *apiserver.Server) (stop func() error, err error) {
	listener := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(w.handle)})
	configuration := apiserver.Parse(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: machinedeployments.machine-controller.kubermatic.io}
webhooks:
- name: machines.machine-controller.kubermatic.io
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: [cluster.k8s.io], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [machines, machinedeployments]}]`,
		listener.URL, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})))

	// The API server takes a moment to act on a configuration.
	await := func(ctx context.Context, active bool) error {
		return apiserver.Poll(ctx, func() (bool, error) {
			err := server.Client.Create(ctx, Deployment("probe"), client.DryRunAll)
			return (active && err != nil && strings.Contains(err.Error(), "denied")) || (!active && err == nil), nil
		})
	}
	stop = func() error {
		defer listener.Close()
		ctx := context.WithoutCancel(ctx)
		return errors.Join(server.Client.Delete(ctx, configuration), await(ctx, false))
	}
	if err := server.Client.Create(ctx, configuration); err != nil {
		return nil, err
	}
	return stop, await(ctx, true)
}

func (w Webhook) handle(_ context.Context, request admission.Request) admission.Response {
	object := apiserver.Parse("%s", request.Object.Raw)
	var err error
	switch {
	case object.GetKind() == "MachineDeployment" && object.GetDeletionTimestamp() != nil:
	case object.GetKind() == "MachineDeployment":
		if err = w.admitSpec(object, "spec.template.spec"); w.Tamper != nil {
			w.Tamper(object)
		}
	case request.Operation == admissionv1.Create:
		err = w.admitSpec(object, "spec")
	case object.GetAnnotations()[bypass] != "true" && !reflect.DeepEqual(knownSpec(object, "spec"), knownSpec(apiserver.Parse("%s", request.OldObject.Raw), "spec")):
		err = errors.New("machine.spec is immutable")
	}
	if err != nil {
		return admission.Errored(400, err)
	}
	if annotations := object.GetAnnotations(); annotations != nil {
		delete(annotations, bypass)
		object.SetAnnotations(annotations)
	}
	encoded, _ := json.Marshal(object.Object)
	return admission.PatchResponseFromRaw(request.Object.Raw, encoded)
}

// admitSpec adds defaults of each sort that upstream does: an empty text, a null and a label.
func (w Webhook) admitSpec(object *apiserver.Object, spec string) error {
	value := spec + ".providerSpec.value"
	cloud := value + ".cloudProviderSpec"
	switch system := apiserver.Field(object, value+".operatingSystem"); {
	case apiserver.Field(object, value) == nil:
		return errors.New("providerSpec.value is nil")
	case system != "ubuntu":
		return fmt.Errorf("operating system %v is not supported", system)
	case apiserver.Field(object, cloud+".serverType") == w.Retired:
		return fmt.Errorf("server type %s is not available", w.Retired)
	}
	if datacenter, _ := apiserver.Field(object, cloud+".datacenter").(string); datacenter != "" {
		location, _, _ := strings.Cut(datacenter, "-")
		apiserver.With(object, cloud+".location", location)
	}
	apiserver.With(object, cloud+".datacenter", `""`)
	apiserver.With(object, cloud+".networks", "null")
	apiserver.With(object, value+".caPublicKey", `""`)
	label := append(strings.Split(spec, "."), "metadata", "labels", "v1.machine-controller.kubermatic.io/operating-system")
	return unstructured.SetNestedField(object.Object, "ubuntu", label...)
}

// knownSpec is what upstream's types keep of a Machine spec. They do not know providerConfig.
func knownSpec(object *apiserver.Object, spec string) []any {
	var fields []any
	for _, key := range []string{"metadata.labels", "metadata.annotations", "taints", "versions", "providerSpec.value", "providerSpec.valueFrom"} {
		fields = append(fields, apiserver.Field(object, spec+"."+key))
	}
	return fields
}
