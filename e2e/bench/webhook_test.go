//go:build e2e

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
	mc "github.com/kubectl-machines/kubectl-machines/pkg/testenv/machinecontroller"
)

func review(operation string, object, old *apiserver.Object) []byte {
	encoded, _ := object.MarshalJSON()
	before := []byte("null")
	if old != nil {
		before, _ = old.MarshalJSON()
	}
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","name":%q,"operation":%q,"object":%s,"oldObject":%s}}`, object.GetName(), operation, encoded, before)
}

// p99 sends 500 reviews a second to each URL in turn, so that both meet the same noise. It does not wait for answers.
func p99(b *testing.B, client *http.Client, body []byte, urls ...string) []cost {
	const each = 5000
	times := make([][]time.Duration, len(urls))
	var mu sync.Mutex
	var sent sync.WaitGroup
	tick := time.NewTicker(time.Second / 500)
	defer tick.Stop()
	for i := range each * len(urls) {
		<-tick.C
		sent.Go(func() {
			which := i / 250 % len(urls)
			request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, urls[which], bytes.NewReader(body))
			request.Header.Set("Content-Type", "application/json")
			start := time.Now()
			response, err := client.Do(request)
			if err != nil {
				b.Error(err)
				return
			}
			answer, _ := io.ReadAll(response.Body)
			took := time.Since(start)
			if _ = response.Body.Close(); !strings.Contains(string(answer), `"allowed":true`) && !strings.Contains(string(answer), "immutable") {
				b.Errorf("%s", answer)
			}
			mu.Lock()
			defer mu.Unlock()
			times[which] = append(times[which], took)
		})
	}
	sent.Wait()
	costs := make([]cost, len(urls))
	for i := range times {
		slices.Sort(times[i])
		costs[i].time = times[i][len(times[i])*99/100]
	}
	return costs
}

// fastestReview is the time for a Machine whose spec differs at that depth.
func fastestReview(b *testing.B, client *http.Client, url string, depth int) (fastest cost) {
	nested := func(leaf string) string {
		return `{"spec":{"providerConfig":` + strings.Repeat(`{"a":`, depth) + leaf + strings.Repeat("}", depth+2)
	}
	body := fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"UPDATE","object":%s,"oldObject":%s}}`, nested("1"), nested("2"))
	for range 20 {
		fastest = fastest.best(timed(func() {
			request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, url, strings.NewReader(body))
			request.Header.Set("Content-Type", "application/json")
			response, err := client.Do(request)
			testenv.Must(b, err)
			answer, _ := io.ReadAll(response.Body)
			testenv.Must(b, response.Body.Close())
			testenv.Contains(b, string(answer), "immutable")
		}))
	}
	return fastest
}

func BenchmarkWebhook(b *testing.B) {
	e := newEnv(b)
	crowd(b, e)
	e.Apply("webhook", "install", "--image", "localhost/webhook:bench", "--timeout=1s") // No pod runs, so no hook is registered.
	server := e.StartWebhook()
	client := server.Client(e.WebhookStore().Bundle())
	awaitIdle()
	for path, body := range map[string][]byte{
		"/machines/intent": review("UPDATE", apiserver.With(mc.Machine("a"), "spec.versions.kubelet", "1.35.0"), mc.Machine("a")),
		"/crds":            review("CREATE", crd("crowd1.example.com", 5000, 5), nil),
	} {
		costs := p99(b, client, body, server.URL(path), server.URL("/baseline"))
		ratio("p99 of "+path+", to a handler that allows everything", costs[0], costs[1], 2)
	}
	figure("MB of the webhook with 1,000 large CRDs", peakMegabytes(server.Process.Pid), 64)
	shallow, deep := fastestReview(b, client, server.URL("/machines/intent"), 900), fastestReview(b, client, server.URL("/machines/intent"), 9000)
	ratio("a review that is nested 9,000 deep, to ten that are nested 900 deep", deep, cost{time: 10 * shallow.time}, 1.5)
}
