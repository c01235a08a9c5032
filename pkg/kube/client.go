// Package kube is the way to the API server: paged lists, guarded writes and the run's Lease.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// FieldManager does not start with "kubectl", since Flux takes over the fields of such managers.
const FieldManager = "machines-plugin"

// Client talks to one cluster, as the user.
type Client struct {
	// Config is for libraries that bring their own client.
	Config *rest.Config

	rest rest.Interface
	// lease is set while this client holds the run's Lease.
	lease atomic.Pointer[lease]
}

// Connect returns a client for a server that has answered once. The server's warnings go to warn.
func Connect(ctx context.Context, config *rest.Config, warn func(string)) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // --concurrency bounds the load, and the server has its own fair queues.
	config.WarningHandlerWithContext = warningHandler(warn)
	if config.Timeout == 0 {
		config.Timeout = time.Minute // The server gives up then too.
	}
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if err := client.Get().AbsPath("/api").Do(ctx).Error(); err != nil {
		return nil, plan.Failf(reason.Unreachable, "reach the cluster at %s: %w", config.Host, err).
			Thenf("check --kubeconfig and --context, and that `kubectl version` works")
	}
	return &Client{Config: config, rest: client}, nil
}

type warningHandler func(string)

func (warn warningHandler) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	// Nothing the user can fix: old controllers lock an Endpoints object, and name their finalizers so.
	if !strings.HasPrefix(text, "v1 Endpoints is deprecated") && !strings.Contains(text, "prefer a domain-qualified finalizer name") {
		warn(text)
	}
}

func groupPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

// read prefers Error to Raw's error, because only Error decodes the server's Status.
func read(result rest.Result) ([]byte, error) {
	raw, _ := result.Raw()
	return raw, result.Error()
}

// Denied reports whether an admission webhook or policy refused a write.
func Denied(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (strings.Contains(status.Error(), "denied the request") || strings.Contains(status.Error(), "denied request"))
}

// explain adds what was attempted and what the user can do. The cause stays visible to apierrors.
func explain(attempt string, err error) error {
	problem := func(code, next string) error {
		return plan.Failf(code, "%s: %w", attempt, err).Thenf("%s, then %s", next, plan.RunAgain)
	}
	_, network := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s: %w", attempt, err)
	case Denied(err):
		return problem(reason.Denied, "fix what the admission check names")
	case apierrors.IsForbidden(err):
		return problem(reason.Forbidden, "ask an administrator for that permission (`kubectl auth can-i --list` shows yours)")
	case apierrors.IsUnauthorized(err):
		return problem(reason.Unauthorized, "renew your credentials")
	case apierrors.IsNotFound(err):
		return problem(reason.NotFound, "check that it exists")
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return problem(reason.Conflict, "let the other writer finish")
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return problem(reason.Invalid, "fix what the server names")
	case strings.Contains(err.Error(), "database space exceeded"):
		return problem(reason.EtcdFull, "etcd has the alarm NOSPACE: free space with `kubectl machines cluster defragment`")
	case network:
		return problem(reason.Unreachable, "check the connection to the cluster")
	default:
		return problem(reason.ServerError, "check the API server and its webhooks")
	}
}

// UnlessPassing returns nil for an error that a wait should outlast, such as that of a server that is restarting.
func UnlessPassing(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return err
	}
	return nil
}

// Ready returns an error unless the API server says that it can serve.
func (c *Client) Ready(ctx context.Context) error {
	err := c.rest.Get().AbsPath("/readyz").Do(ctx).Error()
	if apierrors.IsInternalError(err) { // Its text lists every check, and only the failed ones matter.
		return fmt.Errorf("it is not ready %s", regexp.MustCompile(`\[-\][\w/-]+`).FindAllString(err.Error(), -1))
	}
	return err
}

// Version returns the API server's version.
func (c *Client) Version(ctx context.Context) (*version.Version, error) {
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	raw, err := read(c.rest.Get().AbsPath("/version").Do(ctx))
	if err == nil {
		err = json.Unmarshal(raw, &info)
	}
	if err != nil {
		return nil, explain("read the cluster's version", err)
	}
	return version.ParseGeneric(info.GitVersion)
}

// TargetOf returns the name by which plans and results know an object.
func TargetOf(object *Object) plan.Target {
	kind := object.GroupVersionKind()
	return plan.Target{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}
