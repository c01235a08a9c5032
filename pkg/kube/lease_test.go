package kube_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

func ignore(string) {}

func connect(e *testenv.Env) *kube.Client {
	client, err := kube.Connect(e.T.Context(), e.Config, ignore)
	testenv.Must(e.T, err)
	return client
}

func TestADeadRunsLeaseIsOutwaitedWhateverItsClockSaid(t *testing.T) {
	e := suite.New(t)
	e.Create(apiserver.With(testenv.Lease(), "spec", `{holderIdentity: dead, leaseDurationSeconds: 1, renewTime: "2999-01-01T00:00:00.000000Z"}`))
	var notes string
	_, unlock, err := connect(e).Lock(t.Context(), time.Nanosecond, func(note string) { notes += note })
	testenv.Must(t, err)
	testenv.Contains(t, notes, "Waiting for the run dead")
	unlock()
	testenv.Equal(t, "the Lease afterwards", e.Find(testenv.Lease()), nil)
}

func TestALiveRunKeepsItsLease(t *testing.T) {
	e := suite.New(t)
	locked, unlock, err := connect(e).Lock(t.Context(), time.Minute, ignore)
	testenv.Must(t, err)
	defer unlock()
	if _, _, err = connect(e).Lock(t.Context(), time.Nanosecond, ignore); err == nil {
		t.Fatal("two runs hold the Lease")
	}
	testenv.Contains(t, err.Error(), "still holds the Lease")
	testenv.Must(t, locked.Err())
}

func TestASupersededRunStopsWritingAndSparesItsSuccessor(t *testing.T) {
	e := suite.New(t)
	client := connect(e)
	locked, unlock, err := client.Lock(t.Context(), time.Minute, ignore)
	testenv.Must(t, err)
	successor := e.Merge(testenv.Lease(), "spec: {holderIdentity: successor}")
	defer e.Delete(successor)

	<-locked.Done()
	testenv.Contains(t, context.Cause(locked).Error(), "lost the Lease")
	if _, err := client.ConfigMaps().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "late"}}); err == nil {
		t.Error("a run wrote without its Lease")
	}
	unlock()
	e.Untouched(successor)
}
