package fakehetzner_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
)

func TestTheRealClientUnderstandsTheFake(t *testing.T) {
	api := fakehetzner.New()
	server := httptest.NewServer(api)
	defer server.Close()
	servers := func(token string) *hcloud.ServerClient {
		return &hcloud.NewClient(hcloud.WithEndpoint(server.URL+"/v1"), hcloud.WithToken(token), hcloud.WithRetryOpts(hcloud.RetryOpts{})).Server
	}
	project := api.Project("good")
	for i := range 120 {
		project.AddServer(fmt.Sprint("s", i), "192.0.2.1", map[string]string{"half": fmt.Sprint(i % 2)})
	}

	found, err := servers("good").AllWithOpts(t.Context(), hcloud.ServerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "half in (1),!other"}})
	testenv.Must(t, err)
	testenv.Equal(t, "servers over all pages", len(found), 60)

	_, _, err = servers("good").Update(t.Context(), found[0], hcloud.ServerUpdateOpts{Labels: map[string]string{"a": "b"}})
	testenv.Must(t, err)
	testenv.Equal(t, "labels", project.Labels("s1"), map[string]string{"a": "b"})

	project.Limit(0, 0)
	for token, code := range map[string]hcloud.ErrorCode{"bad": hcloud.ErrorCodeUnauthorized, "good": hcloud.ErrorCodeRateLimitExceeded} {
		if _, err := servers(token).All(t.Context()); !hcloud.IsError(err, code) {
			t.Errorf("token %s got %v, want %s", token, err, code)
		}
	}
}
