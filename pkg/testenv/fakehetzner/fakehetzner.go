// Package fakehetzner is a stateful stand-in for the Hetzner Cloud API, written from its
// documentation. The real hcloud-go client talks to it.
package fakehetzner

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const hourlyLimit = 3600

// API is the fake. Its endpoint is a server's URL followed by /v1.
type API struct {
	mu       sync.Mutex
	routes   *http.ServeMux
	projects map[string]*Project
	lastID   int64
}

// Project is what one token sees.
type Project struct {
	api *API
	// public has what every project has, and resources what this one has made.
	public, resources []*resource
	members           []*member
	// These keep what is particular to each kind, by ID, also after a delete.
	servers   map[int64]*server
	networks  map[int64]*network
	firewalls map[int64]*firewall
	balancers map[int64]*balancer

	actions     []*schema.Action
	actionTimes map[string]time.Duration
	failing     map[string]bool
	working     sync.WaitGroup

	machines    Machines
	firstPublic netip.Addr
	serverLimit int
	refusedType string
	// serverTypes is the project's own copy, so that a test can change it.
	serverTypes []schema.ServerType
	readOnly    bool
	// allowance is the requests left at the time counted. It grows by refill each second.
	allowance, refill float64
	counted           time.Time
}

// New returns an API with no projects.
func New() *API {
	api := &API{routes: http.NewServeMux(), projects: map[string]*Project{}, lastID: 1000}
	api.handle("GET /v1/{collection}", (*Project).list)
	api.handle("GET /v1/{collection}/{id}", withResource(get))
	api.handle("PUT /v1/{collection}/{id}", withResource(update))
	api.handle("DELETE /v1/{collection}/{id}", withResource(remove))
	api.handle("GET /v1/{collection}/{id}/actions", withResource(listActionsOf))
	api.handle("GET /v1/actions", (*Project).listActions)
	api.handle("GET /v1/server_types", (*Project).listServerTypes)
	api.handle("GET /v1/pricing", (*Project).listPrices)

	api.handle("POST /v1/ssh_keys", withBody((*Project).createKey))
	api.handle("POST /v1/networks", withBody((*Project).createNetwork))
	api.handle("POST /v1/placement_groups", withBody((*Project).createGroup))
	api.handle("POST /v1/servers", withBody((*Project).createServer))
	api.handle("POST /v1/servers/{id}/actions/poweron", asAction((*Project).powerOn))
	api.handle("POST /v1/servers/{id}/actions/attach_to_network", asAction((*Project).attachServer))
	api.handle("POST /v1/firewalls", withBody((*Project).createFirewall))
	api.handle("POST /v1/firewalls/{id}/actions/set_rules", asAction((*Project).setRules))
	api.handle("POST /v1/firewalls/{id}/actions/apply_to_resources", asAction((*Project).applyFirewall))
	api.handle("POST /v1/firewalls/{id}/actions/remove_from_resources", asAction((*Project).removeSelectors))
	api.handle("POST /v1/load_balancers", withBody((*Project).createBalancer))
	api.handle("POST /v1/load_balancers/{id}/actions/attach_to_network", asAction((*Project).attachBalancer))
	api.handle("POST /v1/load_balancers/{id}/actions/add_target", asAction((*Project).addTarget))
	api.handle("POST /v1/load_balancers/{id}/actions/remove_target", asAction((*Project).removeTarget))
	api.handle("POST /v1/load_balancers/{id}/actions/enable_public_interface", asAction(setPublic(true)))
	api.handle("POST /v1/load_balancers/{id}/actions/disable_public_interface", asAction(setPublic(false)))
	api.handle("/", func(*Project, *http.Request) answer {
		return failure(http.StatusNotFound, "not_found", "no such route")
	})
	return api
}

// Project returns the project of a token, which is valid from then on.
func (a *API) Project(token string) *Project {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.projects[token] == nil {
		a.projects[token] = newProject(a)
	}
	return a.projects[token]
}

func newProject(api *API) *Project {
	return &Project{
		api:         api,
		public:      publicResources(),
		servers:     map[int64]*server{},
		networks:    map[int64]*network{},
		firewalls:   map[int64]*firewall{},
		balancers:   map[int64]*balancer{},
		actionTimes: map[string]time.Duration{},
		failing:     map[string]bool{},
		machines:    noMachines{},
		// With no machines, a server's address is a loopback one at which nothing listens.
		firstPublic: netip.MustParseAddr("127.0.2.1"),
		serverTypes: newCatalogue(),
		allowance:   hourlyLimit,
		refill:      1,
		counted:     time.Now(),
	}
}

func (p *Project) lock() (unlock func()) {
	p.api.mu.Lock()
	return p.api.mu.Unlock
}

// Limit sets how many requests are left, and how many come back each second.
func (p *Project) Limit(left, refill float64) {
	defer p.lock()()
	p.allowance, p.refill, p.counted = left, refill, time.Now()
}

// MakeReadOnly takes the right to write from the project's token.
func (p *Project) MakeReadOnly() {
	defer p.lock()()
	p.readOnly = true
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.routes.ServeHTTP(w, r) }

type answer struct {
	status int
	body   any
}

func failure(status int, code, message string) answer {
	return answer{status, schema.ErrorResponse{Error: schema.Error{Code: code, Message: message}}}
}

func (a *API) handle(pattern string, handler func(*Project, *http.Request) answer) {
	a.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		var result answer
		switch p := a.projects[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; {
		case p == nil:
			result = failure(http.StatusUnauthorized, "unauthorized", "unable to authenticate")
		case !p.spend(w.Header()):
			result = failure(http.StatusTooManyRequests, "rate_limit_exceeded", "limit of 3600 requests per hour reached")
		case p.readOnly && r.Method != http.MethodGet:
			result = failure(http.StatusForbidden, "token_readonly", "the token is read-only")
		default:
			result = handler(p, r)
		}
		if result.body == nil {
			w.WriteHeader(result.status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(result.status)
		_ = json.NewEncoder(w).Encode(result.body)
	})
}

func (p *Project) spend(header http.Header) bool {
	now := time.Now()
	p.allowance, p.counted = min(p.allowance+now.Sub(p.counted).Seconds()*p.refill, hourlyLimit), now
	allowed := p.allowance >= 1
	if allowed {
		p.allowance--
	}
	header.Set("RateLimit-Limit", strconv.Itoa(hourlyLimit))
	header.Set("RateLimit-Remaining", strconv.Itoa(int(p.allowance)))
	header.Set("RateLimit-Reset", strconv.FormatInt(now.Unix()+hourlyLimit-int64(p.allowance), 10))
	return allowed
}

// page answers with one page of a list: 25 items unless asked, and never more than 50.
func page[T any](r *http.Request, key string, items []T) answer {
	number, _ := strconv.Atoi(r.FormValue("page"))
	size, err := strconv.Atoi(r.FormValue("per_page"))
	if err != nil || size < 1 {
		size = 25
	}
	number, size = max(number, 1), min(size, 50)
	meta := schema.MetaPagination{Page: number, PerPage: size, PreviousPage: number - 1, LastPage: max((len(items)+size-1)/size, 1), TotalEntries: len(items)}
	if number < meta.LastPage {
		meta.NextPage = number + 1
	}
	items = append([]T{}, items[min((number-1)*size, len(items)):min(number*size, len(items))]...)
	return answer{http.StatusOK, map[string]any{key: items, "meta": schema.Meta{Pagination: &meta}}}
}
