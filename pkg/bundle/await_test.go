package bundle_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machines/kubectl-machines/pkg/bundle"
	"github.com/kubectl-machines/kubectl-machines/pkg/kube"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

var suite testenv.Suite

func TestMain(m *testing.M) { suite.Main(m) }

const (
	probe     = "readinessProbe: {tcpSocket: {port: 80}}"
	available = "replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1"
	overdue   = `conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]`
	podReady  = `phase: Running, conditions: [{type: Ready, status: "True"}]`
)

// scene is one workload, whose controller and kubelets the test plays. It also is the plan's
// Progress, and the client's transport, where it serves the containers' log.
type scene struct {
	*testenv.Env
	client    *kube.Client
	workload  *kube.Object
	container string

	next               http.RoundTripper
	log                string
	podLists, logReads atomic.Int32

	mu   sync.Mutex
	said []string
}

func newScene(t *testing.T, kind, container string) *scene {
	s := &scene{Env: suite.New(t), container: "{name: main, image: localhost/main:v1, " + container + "}"}
	config := rest.CopyConfig(s.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		s.next = next
		return s
	})
	var err error
	s.client, err = kube.Connect(t.Context(), config, func(string) {})
	testenv.Must(t, err)
	s.workload = s.Create(apiserver.Parse(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: default, name: %s},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [%s]}}}}`,
		kind, strings.ToLower(t.Name()[:min(len(t.Name()), 50)]), s.container))
	return s
}

func (s *scene) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/log") {
		s.logReads.Add(1)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(s.log))}, nil
	}
	if strings.HasSuffix(request.URL.Path, "/pods") {
		s.podLists.Add(1)
	}
	return s.next.RoundTrip(request)
}

func (*scene) Planned(*plan.Plan)  {}
func (*scene) Begin(string, int)   {}
func (*scene) Started(plan.Step)   {}
func (*scene) Advance(plan.Target) {}
func (*scene) End()                {}

func (s *scene) Doing(_ plan.Target, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if text != "" {
		s.said = append(s.said, text)
	}
}

func (s *scene) lines() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.said)
}

func (s *scene) setStatus(object *kube.Object, status string) *kube.Object {
	s.T.Helper()
	live := apiserver.With(s.Get(object), "status", "{"+status+"}")
	testenv.Must(s.T, s.Client.Status().Update(s.T.Context(), live))
	return live
}

func (s *scene) report(status string) {
	s.T.Helper()
	s.workload = s.setStatus(s.workload, "observedGeneration: 1, "+status)
}

func (s *scene) pod(node, status string) *kube.Object {
	s.T.Helper()
	return s.setStatus(s.Create(apiserver.Parse(`{apiVersion: v1, kind: Pod,
  metadata: {namespace: default, name: %s-%s, labels: {app: %[1]s, pod-template-generation: "1"}}, spec: {nodeName: %[2]s, containers: [%s]}}`,
		s.workload.GetName(), node, s.container)), status)
}

// await starts a wait, and returns the function that gives its failure, or "".
func (s *scene) await(timeout time.Duration) (result func() string) {
	failure, workload := make(chan string, 1), s.workload
	var p plan.Plan
	p.Add("Wait", &plan.Task{Do: func(ctx context.Context) error {
		text := ""
		if err := bundle.Await(ctx, s.client, workload); err != nil {
			text = err.Error()
		}
		failure <- text
		return nil
	}})
	go func() {
		_, _ = plan.Runner{DryRun: plan.DryRunNone, Concurrency: 1, Timeout: timeout, Progress: s}.Run(s.T.Context(), &p)
	}()
	return func() string { return <-failure }
}

func (s *scene) fault() string {
	return fmt.Sprint(bundle.Fault(s.T.Context(), s.client, s.workload, "repair it"))
}

func ago(duration time.Duration) string {
	return fmt.Sprintf("%q", time.Now().Add(-duration).Format(time.RFC3339))
}

func containerIs(fields string) string {
	return "containerStatuses: [{name: main, image: localhost/main:v1, imageID: '', restartCount: 0, " + fields + "}]"
}

func runningFor(duration time.Duration) string {
	return "ready: true, state: {running: {startedAt: " + ago(duration) + "}}"
}

func crashedAfter(duration time.Duration) string {
	return "lastState: {terminated: {exitCode: 1, reason: Error, startedAt: " + ago(time.Hour+duration) + ", finishedAt: " + ago(time.Hour) + "}}"
}

func waitingWith(reason string) string {
	return "phase: Pending, " + containerIs("ready: false, state: {waiting: {reason: "+reason+"}}")
}

func TestAProbedWorkloadNeedsNoSettling(t *testing.T) {
	s := newScene(t, "Deployment", probe)
	s.pod("a", podReady+", "+containerIs(runningFor(0)))
	s.report(available)
	testenv.Equal(t, "the failure", s.await(5*time.Second)(), "")
	testenv.Equal(t, "the fault", s.fault(), "<nil>")
	testenv.Equal(t, "lists of pods", s.podLists.Load(), 0)
}

func TestAControllerWithNoProbeHasToStayUp(t *testing.T) {
	s := newScene(t, "Deployment", "")
	pod := s.pod("a", podReady+", "+containerIs(runningFor(0)))
	s.report(available)
	testenv.Equal(t, "the fault", s.fault(), "<nil>")
	testenv.Contains(t, s.await(time.Second)(), "timed out", "no readiness probe")

	s.setStatus(pod, podReady+", "+containerIs(runningFor(9*time.Second)))
	testenv.Equal(t, "the failure", s.await(time.Minute)(), "")
}

func TestANodesClockDoesNotHoldUpTheWait(t *testing.T) {
	s := newScene(t, "Deployment", "")
	s.pod("a", podReady+", "+containerIs(runningFor(-time.Hour)))
	s.report(available)
	testenv.Equal(t, "the failure", s.await(time.Minute)(), "")
}

func TestAControllerThatCrashesAfterItsStartIsNotReady(t *testing.T) {
	s := newScene(t, "Deployment", "")
	s.log = "I0101 starting\nF0101 proxy http://ops:hunter2@127.0.0.1:1 refused " + strings.Repeat("Tok3n678", 8) + "\ngoroutine 1\n"
	pod := s.pod("a", podReady+", "+containerIs(runningFor(15*time.Second)+", "+crashedAfter(50*time.Second)))
	s.report(available)
	const cause = "container main ends with status 1 (Error): F0101 proxy http://***@127.0.0.1:1 refused ***"
	testenv.Contains(t, s.await(5*time.Second)(), cause)
	testenv.Equal(t, "what was said", s.lines(), []string{"pod " + pod.GetName() + ": " + cause})
	testenv.Equal(t, "reads of the log, for progress and for the failure", s.logReads.Load(), 2)
	testenv.Contains(t, s.fault(), cause)
	testenv.Equal(t, "settled", bundle.Settled(t.Context(), s.client, s.workload), false)

	s.setStatus(pod, podReady+", "+containerIs(runningFor(2*time.Minute)+", "+crashedAfter(50*time.Second)))
	testenv.Equal(t, "the fault once it has recovered", s.fault(), "<nil>")
	s.setStatus(pod, podReady+", "+containerIs(runningFor(0)+", "+crashedAfter(time.Hour)))
	testenv.Equal(t, "the fault after a reboot", s.fault(), "<nil>")
}

func TestAWaitSaysEachCauseOnce(t *testing.T) {
	s := newScene(t, "Deployment", probe)
	pod := s.pod("a", waitingWith("ContainerCreating"))
	s.Create(apiserver.Parse(`{apiVersion: v1, kind: Event, metadata: {namespace: default, name: sandbox}, type: Warning, reason: FailedCreatePodSandBox,
  involvedObject: {kind: Pod, namespace: default, name: %s, uid: %s}, message: 'set up the sandbox "%s": no plugin'}`, pod.GetName(), pod.GetUID(), strings.Repeat("a", 64)))
	began, result := time.Now(), s.await(time.Minute)
	s.Eventually("the first cause", func() bool { return len(s.lines()) == 1 })
	s.setStatus(pod, waitingWith("ErrImagePull"))
	s.Eventually("the second cause", func() bool { return len(s.lines()) == 2 })
	s.setStatus(pod, waitingWith("ImagePullBackOff"))
	lists := s.podLists.Load()
	s.Eventually("another look", func() bool { return s.podLists.Load() > lists+1 })
	s.report(available)

	testenv.Equal(t, "the failure", result(), "")
	testenv.Equal(t, "what was said", s.lines(), []string{
		"pod " + pod.GetName() + ": FailedCreatePodSandBox: set up the sandbox: no plugin",
		"pod " + pod.GetName() + ": container main cannot pull the image localhost/main:v1: ErrImagePull",
	})
	if most := int32(time.Since(began) / (2 * time.Second)); s.podLists.Load() > most {
		t.Errorf("the pods were listed %d times, want at most %d", s.podLists.Load(), most)
	}
}

func TestAPassedDeadlineCounts(t *testing.T) {
	s := newScene(t, "Deployment", probe)
	result := s.await(time.Minute)
	s.Eventually("a look", func() bool { return s.podLists.Load() > 0 })
	s.report(available + ", " + overdue)
	failure := result()
	testenv.Contains(t, failure, "ProgressDeadlineExceeded")
	testenv.Lacks(t, failure, "timed out")
	testenv.Contains(t, s.fault(), "ProgressDeadlineExceeded")

	// A later run may have fixed the cause, so it waits.
	lists := s.podLists.Load()
	result = s.await(time.Minute)
	s.Eventually("a look", func() bool { return s.podLists.Load() > lists })
	s.report(available)
	testenv.Equal(t, "the failure", result(), "")
}

func TestAnUnreachableNodeDoesNotHoldUpADaemonSet(t *testing.T) {
	s := newScene(t, "DaemonSet", probe)
	s.setStatus(s.Create(testenv.Node("dead", "10.0.0.1")), "conditions: [{type: Ready, status: Unknown}]")
	s.pod("dead", "phase: Pending")
	alive := s.pod("alive", podReady+", "+containerIs(runningFor(0)))
	s.report("desiredNumberScheduled: 2, currentNumberScheduled: 2, numberMisscheduled: 0, numberReady: 1, updatedNumberScheduled: 2, numberAvailable: 1")
	testenv.Equal(t, "the failure", s.await(time.Minute)(), "")
	testenv.Equal(t, "settled", bundle.Settled(t.Context(), s.client, s.workload), true)
	testenv.Contains(t, s.fault(), "-dead: it is pending")

	s.Merge(alive, `metadata: {labels: {pod-template-generation: "0"}}`)
	testenv.Contains(t, s.await(time.Minute)(), "cannot replace its pods while Node dead is unreachable")
	s.setStatus(alive, waitingWith("ErrImagePull"))
	testenv.Contains(t, s.await(3*time.Second)(), "timed out", "cannot pull")
}
