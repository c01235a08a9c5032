package hetzner_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/faultproxy"
)

func TestADeletionBetweenPagesHidesNoServer(t *testing.T) {
	e := new(testenv.Suite).Offline(t)
	t.Setenv("HCLOUD_ENDPOINT", e.Vars["HCLOUD_ENDPOINT"])
	fake := e.Cloud.Project("token")
	for i := range 60 {
		fake.AddServer(fmt.Sprint("s", i), "192.0.2.1", nil)
	}
	e.Proxy.Before(func(r faultproxy.Request) bool { return r.Method == http.MethodGet && r.Query.Get("page") == "2" }, func() { fake.DeleteServer("s0") })
	project, err := hetzner.NewCloud(time.Minute, func(string) {}).Project(hetzner.Token{Secret: "token"})
	testenv.Must(t, err)
	servers, err := project.Servers(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "s0 and s50", [2]bool{servers.Named("s0") != nil, servers.Named("s50") != nil}, [2]bool{false, true})
}
