package machinecontroller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// Controller gives a deployment's replicas to the oldest set with its template, and makes a
// new set when there is none. It creates no Machines: a second set is the harm that tests look for.
type Controller struct {
	// DeploymentLag and SetLag are how far its view of each kind is behind.
	DeploymentLag, SetLag time.Duration
}

type view struct {
	taken             time.Time
	deployments, sets []apiserver.Object
}

// Start runs the controller until stop is called. It holds no Lease.
func (c Controller) Start(ctx context.Context, server *apiserver.Server) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var history []view
		ago := func(lag time.Duration) (view, bool) {
			i := slices.IndexFunc(history, func(v view) bool { return time.Since(v.taken) >= lag })
			return history[max(i, 0)], i >= 0
		}
		for ; ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
			deployments, deploymentsErr := server.List(ctx, Kind("MachineDeployment"))
			sets, setsErr := server.List(ctx, Kind("MachineSet"))
			if deploymentsErr != nil || setsErr != nil {
				continue
			}
			history = slices.Insert(history[:min(len(history), 100)], 0, view{time.Now(), deployments, sets})
			ofDeployments, ready := ago(c.DeploymentLag)
			if ofSets, alsoReady := ago(c.SetLag); ready && alsoReady {
				reconcile(ctx, server.Client, ofDeployments.deployments, ofSets.sets)
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// reconcile ignores errors, since the next round tries again.
func reconcile(ctx context.Context, c client.Client, deployments, sets []apiserver.Object) {
	for _, deployment := range deployments {
		own := slices.DeleteFunc(slices.Clone(sets), func(set apiserver.Object) bool { return !metav1.IsControlledBy(&set, &deployment) })
		current := CurrentSet(&deployment, own)
		if current == nil && apiserver.Field(&deployment, "spec.paused") != true {
			template, _ := json.Marshal(knownTemplate(&deployment))
			_ = c.Create(ctx, Set(&deployment, fmt.Sprint(crc32.ChecksumIEEE(template))))
		}
		if set, size := scale(&deployment, current, own); set != nil && size != replicas(set) {
			_ = c.Patch(ctx, set.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, size)))
		}
	}
	for _, object := range slices.Concat(deployments, sets) {
		if apiserver.Field(&object, "status.observedGeneration") != object.GetGeneration() {
			patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"observedGeneration":%d}}`, object.GetUID(), object.GetGeneration())
			_ = c.Status().Patch(ctx, object.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
		}
	}
}

// scale returns the set to resize, if any, and its size. A rollout never advances, since no machine gets ready.
// But while it is paused, its sets are made to add up to the replicas and the surge, as upstream's are.
func scale(deployment, current *apiserver.Object, sets []apiserver.Object) (*apiserver.Object, int64) {
	active := slices.DeleteFunc(slices.Clone(sets), func(set apiserver.Object) bool { return replicas(&set) == 0 })
	paused, rolling := apiserver.Field(deployment, "spec.paused") == true, len(active) > 1
	if !paused && !rolling {
		return current, replicas(deployment)
	}
	if !paused || !rolling {
		return nil, 0
	}
	surge, stated := apiserver.Field(deployment, "spec.strategy.rollingUpdate.maxSurge").(int64)
	if !stated {
		surge = 1
	}
	size := replicas(deployment) + surge
	for _, other := range active[1:] {
		size -= replicas(&other)
	}
	return &active[0], size
}

func replicas(object *apiserver.Object) int64 {
	count, _ := apiserver.Field(object, "spec.replicas").(int64)
	return count
}

// CurrentSet returns the oldest of the sets whose template equals the deployment's, or nil.
func CurrentSet(deployment *apiserver.Object, sets []apiserver.Object) *apiserver.Object {
	for _, set := range slices.SortedFunc(slices.Values(sets), func(a, b apiserver.Object) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	}) {
		if reflect.DeepEqual(knownTemplate(&set), knownTemplate(deployment)) {
			return &set
		}
	}
	return nil
}

func knownTemplate(object *apiserver.Object) []any {
	object = apiserver.Without(object.DeepCopy(), "spec.template.metadata.labels.machine-template-hash")
	return append(knownSpec(object, "spec.template.spec"), apiserver.Field(object, "spec.template.metadata"))
}
