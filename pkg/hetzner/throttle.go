package hetzner

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

var errRateLimited = errors.New("the rate limit did not lift before --timeout (429 rate_limit_exceeded)")

// throttle waits out the rate limit. hcloud-go would retry five times, in silence and from every
// goroutine at once. RateLimit-Reset is no help: it tells when the whole hour's allowance is back.
type throttle struct {
	requests *atomic.Int64
	note     func(string)
	// refill is the pace at which Hetzner gives requests back.
	refill *rate.Limiter
	// limited is set from a 429 until the allowance has recovered a little.
	limited atomic.Bool
	remind  rate.Sometimes
}

func newThrottle(requests *atomic.Int64, note func(string)) *throttle {
	return &throttle{requests: requests, note: note, refill: rate.NewLimiter(1, 1), remind: rate.Sometimes{Interval: 30 * time.Second}}
}

func (t *throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	for {
		if t.limited.Load() {
			t.remind.Do(func() {
				t.note(fmt.Sprintf("Hetzner's rate limit is used up (%d requests were ours). Waiting: it refills at one a second.", t.requests.Load()))
			})
			if t.refill.Wait(request.Context()) != nil {
				return nil, errRateLimited
			}
		}
		response, err := t.send(request)
		if err != nil {
			return nil, err
		}
		refused := response.StatusCode == http.StatusTooManyRequests
		t.limited.Store(refused || response.Header.Get("RateLimit-Remaining") == "0")
		if !refused {
			return response, nil
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

func (t *throttle) send(request *http.Request) (*http.Response, error) {
	attempt := request.Clone(request.Context())
	if request.GetBody != nil {
		var err error
		if attempt.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	t.requests.Add(1)
	response, err := http.DefaultTransport.RoundTrip(attempt)
	if err != nil && request.Context().Err() != nil && t.limited.Load() {
		return nil, errRateLimited
	}
	return response, err
}
