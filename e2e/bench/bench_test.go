//go:build e2e

// Package bench measures the built programs against baselines in the same run. It reports
// figures beside their targets, and fails only if the work itself does.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const rounds = 3

// newEnv returns a control plane of the benchmark's own, which the plugin reaches with no proxy.
func newEnv(b *testing.B) *testenv.Env {
	b.Helper()
	suite := &testenv.Suite{}
	b.Cleanup(suite.Stop)
	e := suite.New(b)
	e.Vars["KUBECONFIG"] = e.Kubeconfig
	return e
}

// cost is what a run took.
type cost struct {
	time      time.Duration
	megabytes float64
}

// best keeps the shortest time, and the most memory.
func (c cost) best(other cost) cost {
	if c.time == 0 {
		return other
	}
	return cost{min(c.time, other.time), max(c.megabytes, other.megabytes)}
}

func timed(work func()) cost {
	start := time.Now()
	work()
	return cost{time: time.Since(start)}
}

// measure runs a command that has to succeed.
func measure(e *testenv.Env, command *exec.Cmd) cost {
	e.T.Helper()
	return measureExit(e, command, 0)
}

func measureExit(e *testenv.Env, command *exec.Cmd, status int) cost {
	e.T.Helper()
	start, wait := time.Now(), e.Start(command)
	peak := make(chan float64)
	go func() {
		var last float64
		for now := 1.0; now > 0; time.Sleep(10 * time.Millisecond) {
			last, now = now, peakMegabytes(command.Process.Pid)
		}
		peak <- last
	}()
	wait().Exits(status)
	return cost{time: time.Since(start), megabytes: <-peak}
}

// peakMegabytes returns 0 for a process that has ended. The figure from wait4 will not do: it
// counts the memory of the parent, which the child shares until it starts its program.
func peakMegabytes(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// inParallel calls work for each number below n, sixteen at a time.
func inParallel(b *testing.B, n int, work func(int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return work(i) })
	}
	testenv.Must(b, group.Wait())
}

// awaitIdle gives what the set-up has started a minute to end.
func awaitIdle() {
	idle := func() (seconds float64) {
		uptime, _ := os.ReadFile("/proc/uptime")
		_, _ = fmt.Sscan(string(uptime), new(float64), &seconds)
		return seconds / float64(runtime.NumCPU())
	}
	for range 60 {
		before := idle()
		if time.Sleep(time.Second); idle()-before > 0.75 || before == 0 {
			return
		}
	}
}

func figure(what string, value, target float64) {
	verdict := "holds"
	if value > target {
		verdict = "MISSED"
	}
	fmt.Printf("%-78s %7.2f   target %g: %s\n", what, value, target, verdict)
}

func ratio(what string, ours, baseline cost, target float64) {
	figure(fmt.Sprintf("%s (%.3gs / %.3gs)", what, ours.time.Seconds(), baseline.time.Seconds()), ours.time.Seconds()/baseline.time.Seconds(), target)
}
