package webhook

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func machineEdit(old, updated string) admission.Request {
	request := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Operation: admissionv1.Update}}
	request.OldObject.Raw = []byte(`{"spec":{"providerConfig":` + old + `}}`)
	request.Object.Raw = []byte(`{"spec":{"providerConfig":` + updated + `}}`)
	return request
}

func TestAReviewUnderWayOutlivesTheShutdown(t *testing.T) {
	listening, shutDown := context.WithCancel(t.Context())
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"status": {"allowed": true}}`))
	}))
	defer cluster.Close()
	api, err := newAPI(&rest.Config{Host: cluster.URL})
	if err != nil {
		t.Fatal(err)
	}
	shutDown()
	if response := newServer(api, newMetrics(nil)).hooks()["/machines/authority"].Handle(listening, machineEdit(`{"a":1}`, `{"a":2}`)); !response.Allowed {
		t.Errorf("the answer is %v", response.Result)
	}
}

func TestADenialStaysShortHoweverDeepTheSpecIs(t *testing.T) {
	nested := func(item string) string {
		return strings.Repeat(`{"a":`, 3000) + "[" + strings.Repeat(item+",", 999) + item + "]" + strings.Repeat("}", 3000)
	}
	message := hook(newMetrics(nil), "intent", intent).Handle(t.Context(), machineEdit(nested("1"), nested("2"))).Result.Message
	if !strings.Contains(message, "and 980 more") || len(message) > 8000 {
		t.Errorf("the denial has %d bytes: %.200s", len(message), message)
	}
}
