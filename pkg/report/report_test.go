package report_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func step(name string) plan.Step {
	return plan.Step{Target: plan.Target{Group: "g", Kind: "Machine", Namespace: "ns", Name: name}, Action: plan.Convert, Detail: "a to b"}
}

func TestALongPlanIsSummarisedAndHidesNoProblem(t *testing.T) {
	var tasks []*plan.Task
	for i := range 10_000 {
		tasks = append(tasks, &plan.Task{Step: step(fmt.Sprint(i)), Do: func(context.Context) error { return nil }})
	}
	tasks[9000].Problem = plan.Failf("Bad", "it is bad")
	streams, _, _, stderr := genericiooptions.NewTestIOStreams()
	report.New(streams).Plan(&plan.Plan{Stages: []plan.Stage{{Name: "Machines", Tasks: tasks}}})
	testenv.Contains(t, stderr.String(), "Machines (10000)", "and 9979 more of kind Machine to convert", "cannot convert Machine ns/9000: it is bad")
	testenv.Equal(t, "lines", strings.Count(stderr.String(), "\n"), 25)
}

func TestTheJSONResultKeepsItsForm(t *testing.T) {
	streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
	result := step("a").Stopped(plan.Skipf("Held", "it is held").Thenf("let go"))
	result.Verified = new(false)
	testenv.Must(t, report.New(streams).Results(report.JSON, plan.DryRunServer, []plan.Result{result}))
	testenv.Equal(t, "stdout", strings.Join(strings.Fields(stdout.String()), " "), `{ "kind": "Result", "apiVersion": "kubectl-machines.dev/v1alpha1", `+
		`"dryRun": true, "results": [ { "target": { "group": "g", "kind": "Machine", "namespace": "ns", "name": "a" }, `+
		`"action": "convert", "outcome": "skipped", "reason": "Held", "message": "it is held", "next": "let go", "verified": false } ] }`)
}

func TestTextFromOutsideCannotDriveTheTerminal(t *testing.T) {
	streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
	testenv.Must(t, report.New(streams).Results("", plan.DryRunClient, []plan.Result{step("a\x1b[2J\n\u202e").Ended(plan.Planned)}))
	testenv.Equal(t, "stdout", stdout.String(), `Machine ns/a\x1b[2J\n\u202e converted: a to b (dry run)`+"\n")
}

func TestPipedProgressIsPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		streams, _, _, stderr := genericiooptions.NewTestIOStreams()
		reporter := report.New(streams)
		reporter.Begin("Machines", 6)
		for range 6 {
			time.Sleep(time.Second)
			reporter.Advance(plan.Target{})
		}
		reporter.End()
		testenv.Equal(t, "stderr", stderr.String(), "Machines: 2/6\nMachines: 4/6\nMachines: 6/6\n")
	})
}
