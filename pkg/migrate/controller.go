package migrate

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const (
	controllerName = "machine-controller"
	// controllerLease is how long its lock is good for. It is renewed every two seconds.
	controllerLease = 15 * time.Second
	// quietPeriod is two missed renewals and a little more.
	quietPeriod = 5 * time.Second
)

// controller is what can be told of machine-controller from outside. It may run anywhere and
// without a lock, so a sign of life is proof and the lack of one only a hint.
type controller struct {
	client *kube.Client
	note   func(string)

	mu           sync.Mutex
	alive, gone  bool
	watchedSince time.Time
	leaseVersion string
}

// refuseRunning returns a problem if a controller, old or new, shows a sign of life.
func (c *controller) refuseRunning(ctx context.Context) error {
	sign, err := c.signOfLife(ctx)
	if err != nil || sign == "" {
		return err
	}
	return plan.Skipf(reason.ControllerRunning, "machine-controller is running: %s", sign).
		Thenf("stop it with `kubectl -n kube-system scale deployment %s --replicas=0` or wherever it runs, wait %s, then %s",
			controllerName, controllerLease, plan.RunAgain)
}

func (c *controller) signOfLife(ctx context.Context) (string, error) {
	deployment, err := c.client.Deployments().Find(ctx, metav1.NamespaceSystem, controllerName)
	if err != nil {
		return "", err
	}
	if deployment != nil && (ptr.Deref(deployment.Spec.Replicas, 1) > 0 || deployment.Status.Replicas > 0) {
		return "its Deployment has replicas", nil
	}
	lease, err := c.client.Leases().Find(ctx, metav1.NamespaceSystem, controllerName)
	if err != nil {
		return "", err
	}
	if lease != nil && fresh(*resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)) {
		return "it holds its Lease", nil
	}
	endpoints, err := c.client.Endpoints().Find(ctx, metav1.NamespaceSystem, controllerName)
	if endpoints == nil {
		return "", err
	}
	var lock resourcelock.LeaderElectionRecord
	if json.Unmarshal([]byte(endpoints.GetAnnotations()[resourcelock.LeaderElectionRecordAnnotationKey]), &lock) == nil && fresh(lock) {
		return "it holds the lock on its Endpoints", nil
	}
	return "", nil
}

func fresh(lock resourcelock.LeaderElectionRecord) bool {
	duration := max(time.Duration(lock.LeaseDurationSeconds)*time.Second, controllerLease)
	return lock.HolderIdentity != "" && time.Since(lock.RenewTime.Time) < duration
}

// awaitObserved returns the object once the controller has seen its latest change, or once it
// is clear that no controller runs.
func (c *controller) awaitObserved(ctx context.Context, api kube.API[kube.Object], object *kube.Object) (*kube.Object, error) {
	if observed(object) {
		return object, nil
	}
	known := object
	err := kube.Await(ctx, func(ctx context.Context) (done bool, err error) {
		if object, err = api.Reread(ctx, known); err != nil {
			return false, err
		}
		moved := observed(object)
		return c.absent(ctx, moved) || moved, nil
	})
	if ctx.Err() != nil {
		return nil, plan.Failf(reason.Timeout, "machine-controller runs, but has not seen the change to %s; the deployment stays paused", kube.TargetOf(known)).
			Thenf("check machine-controller's log, then %s", plan.RunAgain)
	}
	return object, err
}

func observed(object *kube.Object) bool {
	generation, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	return generation >= object.GetGeneration()
}

// absent decides, once in a run, that neither the Lease nor any observedGeneration moves.
func (c *controller) absent(ctx context.Context, generationMoved bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive = c.alive || generationMoved; c.alive || c.gone {
		return !c.alive
	}
	quiet, version := quietPeriod, c.leaseVersion
	if lease, err := c.client.Leases().Find(ctx, metav1.NamespaceSystem, controllerName); err != nil {
		quiet = controllerLease // With one sign fewer to go by, be more patient.
	} else if lease != nil {
		version = lease.ResourceVersion
	}
	switch {
	case c.watchedSince.IsZero():
		c.watchedSince, c.leaseVersion = time.Now(), version
	case version != c.leaseVersion:
		c.alive = true
	case time.Since(c.watchedSince) > quiet:
		c.gone = true
		c.note("machine-controller shows no sign of life, so there is no need to wait for it.")
	}
	return c.gone
}
