package bundle_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

func TestPodTrouble(t *testing.T) {
	const initializing = "containerStatuses: [{name: main, state: {waiting: {reason: PodInitializing}}}]"
	for _, row := range []struct{ status, want string }{
		{podReady + ", " + containerIs(runningFor(0)), ""},
		{"phase: Failed, " + containerIs("state: {terminated: {exitCode: 137}}"), ""},
		{"phase: Pending", "it is pending"},
		{`phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no free ports}]`, "Unschedulable: no free ports"},
		{waitingWith("ErrImageNeverPull"), "container main cannot pull the image localhost/main:v1: ErrImageNeverPull"},
		{waitingWith("CreateContainerConfigError, message: no Secret"), "container main waits with CreateContainerConfigError: no Secret"},
		{containerIs("state: {running: {}}"), "container main runs, and is not ready"},
		{containerIs("state: {terminated: {exitCode: 0, reason: Completed}}"), "container main ends with status 0 (Completed)"},
		{containerIs(`state: {terminated: {exitCode: 2, reason: Error, message: "a\npanic: b\nc"}}`), "container main ends with status 2 (Error): panic: b"},
		{initializing + ", initContainerStatuses: [{name: setup, state: {terminated: {exitCode: 0}}}]", "container main waits with PodInitializing"},
		{initializing + ", initContainerStatuses: [{name: setup, state: {waiting: {reason: ErrImagePull}}}]", "container setup cannot pull the image localhost/setup: ErrImagePull"},
	} {
		pod := apiserver.Parse(`{apiVersion: v1, kind: Pod, spec: {initContainers: [{name: setup, image: localhost/setup}], containers: [{name: main}]}, status: {%s}}`, row.status)
		testenv.Equal(t, row.status, bundle.PodTrouble(testenv.As[corev1.Pod](t, pod)), row.want)
	}
}
