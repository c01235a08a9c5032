package webhook_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// The API server keeps its HTTP/1.1 connections, and does not send a review again if one is closed under it.
func TestAStoppingServerAnswersAndKeepsNoConnection(t *testing.T) {
	c := newCluster(t)
	server := c.StartWebhook("--shutdown-delay=1h")
	client := server.Client(c.WebhookStore().Bundle())
	keepsConnection := func(path string) bool {
		const review = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"a"}}`
		answer, err := c.post(client, server.URL(path), review)
		testenv.Must(t, err)
		testenv.Contains(t, answer.text, `"uid":"a"`)
		return !answer.closes
	}
	testenv.Equal(t, "a running server keeps the connection", keepsConnection("/crds"), true)

	testenv.Must(t, server.Process.Signal(syscall.SIGTERM))
	c.Eventually("the connection is given up", func() bool { return !keepsConnection("/crds") })
	for path := range strings.FieldsSeq("/machines/intent /machines/strip /machines/authority /deployments/intent /deployments/authority /bindings /exports") {
		testenv.Equal(t, path+" keeps a new connection", keepsConnection(path), false)
	}
}

func TestTheServerEndsAfterItsDelay(t *testing.T) {
	newCluster(t).StartWebhook("--shutdown-delay=100ms").Stop().Exits(0)
}
