package testenv

import (
	"context"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// PretendPodsRun reports every Deployment and DaemonSet as ready until the test ends. It stands
// in for their controllers and for kubelets.
func (e *Env) PretendPodsRun() {
	var running sync.WaitGroup
	e.T.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(e.T.Context(), func(ctx context.Context) {
			for _, kind := range []string{"Deployment", "DaemonSet"} {
				workloads, _ := e.List(ctx, appsv1.SchemeGroupVersion.WithKind(kind))
				for _, workload := range workloads {
					counts := "desiredNumberScheduled: 1, updatedNumberScheduled: 1, numberAvailable: 1"
					if kind == "Deployment" {
						counts = fmt.Sprintf("replicas: %d, updatedReplicas: %[1]d, readyReplicas: %[1]d, availableReplicas: %[1]d", apiserver.Field(&workload, "spec.replicas"))
					}
					if apiserver.Field(&workload, "status.observedGeneration") != workload.GetGeneration() {
						// After a conflict, the next round tries again.
						_ = e.Client.Status().Update(ctx, apiserver.With(&workload, "status", fmt.Sprintf("{observedGeneration: %d, %s}", workload.GetGeneration(), counts)))
					}
				}
			}
		}, 50*time.Millisecond)
	})
}
