package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// A 404 alone does not show that something is absent: an ingress in front of the API server answers so while it
// reloads. The evidence is a Status that names an object, or a discovery document that lacks the resource.
// Without it, an error of this package is not one for which apierrors.IsNotFound is true.

// discoveryLag is how long discovery may go on listing a CRD that has been deleted.
const discoveryLag = 3 * time.Second

// Resources asks discovery what a group and version serve. Every user may ask, and unlike a
// forbidden list the answer tells absent from unknown.
func (c *Client) Resources(ctx context.Context, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	attempt := "discover " + gv.String()
	var list metav1.APIResourceList
	answered, err := outlastLag(ctx, func() (bool, error) {
		err := c.readDocument(ctx, groupPath(gv), &list)
		if apierrors.IsNotFound(err) {
			return c.lacks(ctx, gv)
		}
		return true, err
	})
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, explain(attempt, err)
	case !answered:
		return nil, misrouted(attempt)
	default:
		return list.APIResources, nil
	}
}

// lacks asks the list of all groups, since the API server's own 404 for a missing one is plain text.
func (c *Client) lacks(ctx context.Context, gv schema.GroupVersion) (bool, error) {
	var all metav1.APIGroupList
	if err := c.readDocument(ctx, "/apis", &all); err != nil || gv.Group == "" || len(all.Groups) == 0 {
		return false, err
	}
	return !slices.ContainsFunc(all.Groups, func(group metav1.APIGroup) bool {
		return slices.ContainsFunc(group.Versions, func(version metav1.GroupVersionForDiscovery) bool { return version.GroupVersion == gv.String() })
	}), nil
}

func (c *Client) readDocument(ctx context.Context, path string, document runtime.Object) error {
	raw, err := read(c.rest.Get().AbsPath(path).Do(ctx))
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, document)
}

// outlastLag asks again until there is an answer or an error, for as long as discovery may be behind.
func outlastLag(ctx context.Context, ask func() (answered bool, err error)) (bool, error) {
	for start := time.Now(); ; {
		answered, err := ask()
		if answered || err != nil || time.Since(start) > discoveryLag {
			return answered, err
		}
		if err := Sleep(ctx, 200*time.Millisecond); err != nil {
			return false, err
		}
	}
}

// failure is explain for a request about this resource. It lets a 404 stand only with evidence.
func (a API[T]) failure(ctx context.Context, attempt string, err error) error {
	if !apierrors.IsNotFound(err) || namesAnObject(err) {
		return explain(attempt, err)
	}
	absent, unknown := outlastLag(ctx, func() (bool, error) {
		served, err := a.Served(ctx)
		return !served && err == nil, err
	})
	if !absent {
		return cmp.Or(unknown, misrouted(attempt))
	}
	return explain(attempt, err)
}

// namesAnObject tells the server's own Status from one that client-go has made up for another answer.
func namesAnObject(err error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](err)
	return status != nil && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}

func misrouted(attempt string) error {
	return plan.Failf(reason.Unreachable, "%s: the answer was a 404 that does not show that anything is absent, as from a proxy", attempt).
		Thenf("check the proxy or ingress in front of the API server, then %s", plan.RunAgain)
}

// Clientset is for libraries that need one, such as kubectl's drain. Those take any 404 for absence, so one that is
// not the API server's own reaches them as a 502. That suits the built-in groups, which are always served.
func (c *Client) Clientset() (*kubernetes.Clientset, error) {
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return own404s{next} })
	return kubernetes.NewForConfig(config)
}

type own404s struct{ next http.RoundTripper }

func (t own404s) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusNotFound && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/") {
		response.StatusCode = http.StatusBadGateway
	}
	return response, err
}
