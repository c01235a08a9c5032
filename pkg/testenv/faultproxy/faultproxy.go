// Package faultproxy stands between the plugin and its servers. It records requests, fails
// chosen ones, and lets a test act between any two writes.
package faultproxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Request is a request that reached the proxy.
type Request struct {
	Method, Path string
	Query        url.Values
	Body         string
}

func (r Request) String() string { return r.Method + " " + r.Path }

// IsWrite reports whether the request may change something.
func (r Request) IsWrite() bool {
	return r.Method != http.MethodGet && !r.Query.Has("dryRun") && !strings.HasSuffix(r.Path, "accessreviews")
}

// Match picks requests.
type Match func(Request) bool

// On matches real requests, not dry runs, by method and the end of the path.
func On(method, pathSuffix string) Match {
	return func(r Request) bool {
		return r.Method == method && strings.HasSuffix(r.Path, pathSuffix) && !r.Query.Has("dryRun")
	}
}

// Proxy watches any number of servers as one. The zero value is ready to use.
type Proxy struct {
	// writing is held for each write, so that a hook sees the state after exactly that one.
	writing sync.Mutex

	mu       sync.Mutex
	requests []Request
	before   []func(http.ResponseWriter, Request) (answered bool)
	after    []func(Request)
	loses    Match
}

// Serve starts a server on loopback in front of next. The caller closes it.
func (p *Proxy) Serve(next http.Handler) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.pass(w, r, Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Body: string(body)}, next)
	}))
}

func (p *Proxy) pass(w http.ResponseWriter, r *http.Request, request Request, next http.Handler) {
	p.mu.Lock()
	p.requests = append(p.requests, request)
	before, after := p.before, p.after
	lost := p.loses != nil && p.loses(request)
	p.mu.Unlock()

	hooked := request.IsWrite() && len(after) > 0
	if hooked {
		p.writing.Lock()
		defer p.writing.Unlock()
	}
	for _, hook := range before {
		if hook(w, request) {
			return
		}
	}
	if lost {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	if !hooked {
		next.ServeHTTP(w, r)
		return
	}
	// The answer is held back, so that a kill lands when the write is stored and its sender cannot know.
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r.WithContext(context.WithoutCancel(r.Context())))
	for _, hook := range after {
		hook(request)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// Fail answers matching requests with the status, and does not pass them on.
func (p *Proxy) Fail(match Match, status int) {
	p.answer(match, status, "application/json", fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"message":"injected fault"}`, status))
}

// Misroute answers matching requests with a page for 404, as an ingress does while it reloads.
func (p *Proxy) Misroute(match Match) {
	p.answer(match, http.StatusNotFound, "text/html", "<html><body><h1>404 Not Found</h1></body></html>")
}

func (p *Proxy) answer(match Match, status int, contentType, body string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.before = append(p.before, func(w http.ResponseWriter, r Request) bool {
		if !match(r) {
			return false
		}
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	})
}

// LoseAnswers passes matching requests on, and then answers them with 504. It asks about one request at a time.
func (p *Proxy) LoseAnswers(match Match) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.loses = match
}

// Before calls act once, just before the first matching request is passed on.
func (p *Proxy) Before(match Match, act func()) {
	var once sync.Once
	p.Fail(func(r Request) bool {
		if match(r) {
			once.Do(act)
		}
		return false
	}, 0)
}

// AfterWrite calls hook after each write, before its sender has the answer or another write starts.
func (p *Proxy) AfterWrite(hook func(Request)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.after = append(p.after, hook)
}

// KillAfter calls kill after the nth write from now, and refuses all later ones.
func (p *Proxy) KillAfter(n int, kill func()) {
	p.Fail(func(r Request) bool { return r.IsWrite() && n <= 0 }, http.StatusServiceUnavailable)
	p.AfterWrite(func(Request) {
		if n--; n == 0 {
			kill()
		}
	})
}

// Requests returns the recorded requests that match.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(r Request) bool { return !match(r) })
}

// Writes returns the recorded writes.
func (p *Proxy) Writes() []Request { return p.Requests(Request.IsWrite) }

// Reset forgets the requests, faults and hooks, once the write under way is done.
func (p *Proxy) Reset() {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests, p.before, p.after, p.loses = nil, nil, nil, nil
}
