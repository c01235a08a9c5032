package webhook

import (
	"net/http"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func FuzzHooks(f *testing.F) {
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"spec": {"resources": [{"name": "a", "group": "b.c", "schema": "s"}]}, "status": {"allowed": true}}`))
	}))
	defer cluster.Close()
	api, err := newAPI(&rest.Config{Host: cluster.URL})
	if err != nil {
		f.Fatal(err)
	}
	hooks := newServer(api, newMetrics(nil)).hooks()
	f.Add([]byte(`{"spec": {"taints": [{"key": "a"}, 1], "providerID": {}}}`), []byte(`{"spec": {"taints": [null, []], "metadata": {"name": []}}}`))
	f.Add([]byte(`{"spec": {"reference": {"export": {"name": "../x"}}, "names": {"plural": "a"}}}`), []byte(`null`))
	f.Fuzz(func(t *testing.T, object, old []byte) {
		for path, hook := range hooks {
			for _, operation := range []admissionv1.Operation{admissionv1.Create, admissionv1.Update} {
				request := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: operation}}
				request.Object.Raw, request.OldObject.Raw = object, old
				// The handler itself, since the webhook around it recovers from a panic.
				if response := hook.Handler.Handle(t.Context(), request); !response.Allowed && response.Result.Message == "" {
					t.Errorf("%s refuses with no reason", path)
				}
			}
		}
	})
}
