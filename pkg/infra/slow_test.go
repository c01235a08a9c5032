package infra_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/hetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/infra"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/fakehetzner"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// inMemory takes requests to the fake with no socket, so that the test's clock can jump.
type inMemory struct{ *fakehetzner.API }

func (m inMemory) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	m.ServeHTTP(answer, request)
	return answer.Result(), nil
}

// bootedHost has its private address and a host key.
type bootedHost struct {
	remote.Conn
	key ssh.PublicKey
}

func (h bootedHost) Run(context.Context, remote.Script) (string, error) {
	return "address=there\nkey=" + sshd.File(string(ssh.MarshalAuthorizedKey(h.key))), nil
}

// createSlowServers makes 30 servers that take five minutes each, with so many requests left. It returns how many it has sent.
func createSlowServers(t *testing.T, allowance float64) (requests int64, notes string) {
	api := fakehetzner.New()
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	http.DefaultTransport = inMemory{api}
	fake := api.Project("token")
	fake.SetActionTime("create_server", 5*time.Minute)
	fake.Limit(allowance, 1)
	var said testenv.Buffer
	reporter := report.New(genericiooptions.IOStreams{Out: &said, ErrOut: &said})
	const timeout = 20 * time.Minute
	cloud := hetzner.NewCloud(timeout, reporter.Note)
	project, err := cloud.Project(hetzner.Token{Secret: "token"})
	testenv.Must(t, err)

	file, err := clusterfile.Load("-", strings.NewReader("{name: prod, kubernetesVersion: v1.34.3, hetzner: {location: nbg1, "+pools(3, 27)+"}}"))
	testenv.Must(t, err)
	public, _, _ := ed25519.GenerateKey(nil)
	key, err := ssh.NewPublicKey(public)
	testenv.Must(t, err)
	state, err := infra.Observe(t.Context(), project, "prod")
	testenv.Must(t, err)
	keys, err := state.ReadKeys(file, []ssh.PublicKey{key})
	testenv.Must(t, err)
	survey, err := state.Survey(t.Context(), file, keys)
	testenv.Must(t, err)

	p := &plan.Plan{}
	foundation := survey.PlanFoundation(p, survey.Changes.Add)
	var orders, starts []*plan.Task
	for _, server := range survey.Changes.Add {
		order, start := foundation.PlanServer(server, func(context.Context, infra.Server) (remote.Conn, error) { return bootedHost{key: key}, nil })
		orders = append(orders, order)
		starts = append(starts, start)
	}
	p.Add("Create", orders...)
	p.Add("Start", starts...)
	results, err := plan.Runner{DryRun: plan.DryRunNone, Concurrency: 16, Timeout: timeout, Progress: reporter}.Run(t.Context(), p)
	testenv.Must(t, err)
	testenv.Equal(t, fmt.Sprint("success of ", results), plan.Succeeded(results), true)
	testenv.Equal(t, "servers", len(fake.Servers()), 30)
	return cloud.Requests(), said.String()
}

func TestManySlowServers(t *testing.T) {
	t.Setenv("HCLOUD_ENDPOINT", "http://127.0.0.1:1/v1")
	synctest.Test(t, func(t *testing.T) {
		if requests, _ := createSlowServers(t, 3600); requests > 450 {
			t.Errorf("it has sent %d requests", requests)
		}
		_, notes := createSlowServers(t, 20)
		testenv.Contains(t, notes, "rate limit is used up")
	})
}
