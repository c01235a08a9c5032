//go:build e2e

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Connections says how a Reader connects.
type Connections bool

// The two kinds of client.
const (
	NewConnections Connections = false
	KeptConnection Connections = true
)

// Reader is a client that reads one Secret ten times a second, with a timeout of 10 s and no retry.
type Reader struct {
	client *http.Client
	url    string
	stop   context.CancelFunc
	reads  sync.WaitGroup

	mu       sync.Mutex
	sent     int
	failures []string
}

// StartReader reads a Secret of the default namespace through the user's kubeconfig, until Stop.
func (u *User) StartReader(secret string, connections Connections) *Reader {
	u.T.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", u.Vars["KUBECONFIG"])
	testenv.Must(u.T, err)
	credentials, err := rest.TLSConfigFor(config)
	testenv.Must(u.T, err)
	keeps := connections == KeptConnection
	transport := &http.Transport{TLSClientConfig: credentials, DisableKeepAlives: !keeps, ForceAttemptHTTP2: keeps}
	ctx, stop := context.WithCancel(u.T.Context())
	r := &Reader{
		client: &http.Client{Transport: transport, Timeout: 10 * time.Second},
		url:    config.Host + "/api/v1/namespaces/default/secrets/" + secret,
		stop:   stop,
	}
	r.reads.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			r.reads.Go(func() { r.note(r.read(context.WithoutCancel(ctx))) })
		}
	})
	return r
}

func (r *Reader) read(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %.200s", response.Status, body)
	}
	return err
}

func (r *Reader) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent++
	if err != nil {
		r.failures = append(r.failures, time.Now().Format(time.TimeOnly)+" "+err.Error())
	}
}

// Stop waits for the requests that are under way, and returns how many were sent and which have failed.
func (r *Reader) Stop() (sent int, failures []string) {
	r.stop()
	r.reads.Wait()
	r.client.CloseIdleConnections()
	return r.sent, r.failures
}
