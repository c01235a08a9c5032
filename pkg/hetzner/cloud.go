// Package hetzner is the way to the Hetzner Cloud API, within its rate limit.
package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/kubectl-machines/kubectl-machines/pkg/once"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const tokenAlphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

// Token is an API token and where it came from. Only the source is ever shown.
type Token struct {
	Secret string
	Source string
	// endpoint is that of the hcloud CLI's context, if the token came from one.
	endpoint string
}

func (t Token) String() string { return t.Source }

// Cloud hands out one Project for each token, so that a project is listed once in a run.
type Cloud struct {
	patience time.Duration
	note     func(string)
	requests atomic.Int64

	mu       sync.Mutex
	projects map[string]*Project
	// userToken looks for the user's own token once, also when there is none.
	userToken func() (Token, error)
}

// NewCloud returns a Cloud whose calls each take at most patience. Waits are told to note.
func NewCloud(patience time.Duration, note func(string)) *Cloud {
	return &Cloud{patience: patience, note: note, projects: map[string]*Project{}, userToken: sync.OnceValues(userToken)}
}

// Requests returns how many requests were sent, retries included.
func (c *Cloud) Requests() int64 { return c.requests.Load() }

// Project returns the project of a token. An empty token stands for the user's own.
func (c *Cloud) Project(token Token) (*Project, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A Secret made with echo ends in a newline.
	key := strings.TrimSpace(token.Secret)
	if project, ok := c.projects[key]; ok {
		return project, nil
	}
	if key == "" {
		var err error
		if token, err = c.userToken(); err != nil {
			return nil, err
		}
	}
	secret := strings.TrimSpace(token.Secret)
	if i := strings.IndexFunc(secret, func(r rune) bool { return !strings.ContainsRune(tokenAlphabet, r) }); i >= 0 {
		return nil, plan.Failf(reason.TokenRejected, "the token in %s has a stray character at position %d", token.Source, i+1).Thenf("copy it again, with no quotes or line breaks")
	}
	options := []hcloud.ClientOption{
		hcloud.WithToken(secret),
		hcloud.WithEndpoint(cmp.Or(os.Getenv("HCLOUD_ENDPOINT"), token.endpoint, hcloud.Endpoint)),
		hcloud.WithApplication("kubectl-machines", ""),
		hcloud.WithHTTPClient(&http.Client{Transport: newThrottle(&c.requests, c.note)}),
	}
	project := &Project{
		token: secret, source: token.Source, patience: c.patience,
		client: hcloud.NewClient(options...), writer: hcloud.NewClient(append(options, hcloud.WithRetryOpts(hcloud.RetryOpts{}))...),
	}
	project.cloud = c
	project.seen.Store(&snapshot{})
	c.projects[key] = project
	return project, nil
}

// forget starts a new snapshot for every token, since two tokens may be for one project.
func (c *Cloud) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, project := range c.projects {
		project.seen.Store(&snapshot{})
	}
}

// Project is the part of the cloud that one token can see.
type Project struct {
	// writer does not retry, since whether that is safe depends on the write.
	client, writer *hcloud.Client
	token, source  string
	patience       time.Duration
	cloud          *Cloud

	seen        atomic.Pointer[snapshot]
	prices      once.Value[Prices]
	watch       actionWatch
	serverTypes once.Value[[]*hcloud.ServerType]
}

// snapshot has the reads whose answers our own writes can change. Inventory starts a new one.
type snapshot struct {
	servers  once.Value[*Servers]
	networks once.Map[*Network]
}

func (p *Project) String() string { return "the Hetzner project of " + p.source }

// listOnce returns a listing of the project, which is asked for once in a run.
func listOnce[T any](ctx context.Context, p *Project, known *once.Value[T], attempt string, list func(context.Context) (T, error)) (T, error) {
	return known.Get(func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, p.patience)
		defer cancel()
		listed, err := list(ctx)
		if err != nil {
			return listed, p.explain(attempt, err)
		}
		return listed, nil
	})
}

func (p *Project) explain(attempt string, err error) error {
	problem := func(code string, cause error, next string) error {
		return plan.Failf(code, "%s in %s: %w", attempt, p, cause).Thenf("%s, then %s", next, plan.RunAgain)
	}
	switch {
	case errors.Is(err, errRateLimited):
		return problem(reason.RateLimited, errRateLimited, "wait for the limit to refill at one request a second, or raise --timeout")
	case hcloud.IsError(err, hcloud.ErrorCodeUnauthorized):
		return problem(reason.TokenRejected, fmt.Errorf("401: %w", err), "put a valid token in "+p.source)
	case hcloud.IsError(err, hcloud.ErrorCodeForbidden, "token_readonly"):
		return problem(reason.TokenRejected, fmt.Errorf("403: %w", err), "put a token with read and write access in "+p.source)
	case hcloud.IsError(err, hcloud.ErrorCodeResourceLimitExceeded):
		return problem(reason.QuotaExceeded, fmt.Errorf("%w%s", err, exceededLimits(err)), "ask for a higher limit in Hetzner's console, under Limits")
	case hcloud.IsError(err, hcloud.ErrorCodeProtected):
		return problem(reason.Protected, err, "turn its protection off")
	case hcloud.IsError(err, hcloud.ErrorCodeResourceInUse):
		return problem(reason.InUse, err, "wait a minute")
	default:
		return problem(reason.CloudError, err, "check Hetzner's status and your connection")
	}
}
