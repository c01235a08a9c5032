package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/report"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// Output is how a run of the plugin ended.
type Output struct {
	Stdout, Stderr string
	Status         int

	t testing.TB
}

// Buffer is a stream that a test may read while a program writes to it.
type Buffer struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.String()
}

// Run runs the plugin inside the test's process, where coverage and the race detector see it.
func (e *Env) Run(args ...string) Output {
	e.T.Chdir(e.Home)
	defer e.T.Setenv("HOME", os.Getenv("HOME")) // Builds and downloads have their caches there.
	e.T.Setenv("HOME", e.Home)
	for name, value := range e.Vars {
		e.T.Setenv(name, value)
	}
	var stdout, stderr Buffer
	status := cmd.Run(e.T.Context(), args, genericiooptions.IOStreams{In: strings.NewReader(e.Stdin), Out: &stdout, ErrOut: &stderr})
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Status: status, t: e.T}
}

// Apply runs a changing command with --yes and -o json.
func (e *Env) Apply(args ...string) Output { return e.Run(append(args, "--yes", "-o", "json")...) }

// Settled fails the test unless the command succeeds and writes nothing.
func (e *Env) Settled(args ...string) {
	e.T.Helper()
	e.Proxy.Reset()
	e.Apply(args...).Exits(0)
	if writes := e.Proxy.Writes(); len(writes) > 0 {
		e.T.Errorf("a further run wrote: %v", writes)
	}
}

// Program builds one of the programs in cmd, once, and returns its path.
func (s *Suite) Program(t testing.TB, name string) string {
	t.Helper()
	if s.programs == "" {
		dir, err := os.MkdirTemp("", "programs-") //nolint:usetesting // It outlives the test.
		Must(t, err)
		s.programs = dir
	}
	path := filepath.Join(s.programs, name)
	if _, err := os.Stat(path); err != nil {
		build := exec.CommandContext(t.Context(), "go", "build", "-o", path, "./cmd/"+name)
		build.Dir = apiserver.Root()
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // As it is released, and as make has cached it.
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", name, err, output)
		}
	}
	return path
}

// Command returns the built plugin, to run from a home of its own.
func (e *Env) Command(args ...string) *exec.Cmd {
	command := exec.CommandContext(e.T.Context(), e.suite.Program(e.T, "kubectl-machines"), args...)
	command.Dir = e.T.TempDir()
	command.Env = []string{"HOME=" + command.Dir, "PATH=" + os.Getenv("PATH")}
	for name, value := range e.Vars {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}

// Start starts a command, and returns the function that waits for it.
func (e *Env) Start(command *exec.Cmd) (wait func() Output) {
	e.T.Helper()
	var stdout, stderr Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	Must(e.T, command.Start())
	return sync.OnceValue(func() Output {
		_ = command.Wait() // The status tells.
		return Output{Stdout: stdout.String(), Stderr: stderr.String(), Status: command.ProcessState.ExitCode(), t: e.T}
	})
}

// KillAfter runs the built plugin and kills it after its nth write. It returns false if the run
// finished with fewer. It then removes the dead run's Lease, to spare each rerun the wait.
func (e *Env) KillAfter(n int, args ...string) bool {
	e.T.Helper()
	command := e.Command(append(args, "--yes")...)
	started := make(chan struct{})
	e.Proxy.KillAfter(n, func() {
		<-started
		_ = command.Process.Kill()
	})
	wait := e.Start(command)
	close(started)
	output := wait()
	e.Proxy.Reset()
	e.Delete(Lease())
	if output.Status == -1 {
		return true
	}
	output.Exits(0)
	return false
}

// Exits ends the test unless the run had the exit status.
func (o Output) Exits(status int) Output {
	o.t.Helper()
	if o.Status != status {
		o.t.Fatalf("exit status %d, want %d\n%s\n%s", o.Status, status, o.Stderr, o.Stdout)
	}
	return o
}

// Says fails the test unless stderr has every part.
func (o Output) Says(parts ...string) Output {
	o.t.Helper()
	Contains(o.t, o.Stderr, parts...)
	return o
}

// Results returns what -o json printed.
func (o Output) Results() []plan.Result {
	o.t.Helper()
	var document report.Document
	if err := json.Unmarshal([]byte(o.Stdout), &document); err != nil {
		o.t.Fatalf("stdout is not one JSON document: %v\n%s\n%s", err, o.Stdout, o.Stderr)
	}
	return document.Results
}

// Has fails the test unless some result reads like "Machine kube-system/a failed BothKeys".
// The reason is left out for a step that went well.
func (o Output) Has(summaries ...string) Output {
	o.t.Helper()
	var all strings.Builder
	for _, result := range o.Results() {
		all.WriteString("\n" + strings.TrimSpace(fmt.Sprint(result.Target, " ", result.Outcome, " ", result.Reason)) + "\n")
		if !result.Outcome.OK() && (result.Message == "" || result.Next == "") {
			o.t.Errorf("%s lacks its cause or next action: %+v", result.Target, result)
		}
	}
	for _, summary := range summaries {
		if !strings.Contains(all.String(), "\n"+summary+"\n") {
			o.t.Errorf("no result is %q:%s\n%s", summary, strings.ReplaceAll(all.String(), "\n\n", "\n"), o.Stderr)
		}
	}
	return o
}
