//go:build e2e

// Package lab gives tests the lab's hosts, and the built plugin as kubectl runs it.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// Image is the one that tests may run.
const Image = "docker.io/library/busybox:lab"

// User is someone at a terminal, with a home and a kubeconfig.
type User struct{ *testenv.Env }

// Dir is the lab's work directory, and empty outside the lab.
func Dir() string {
	if os.Getenv("IN_LAB") == "" {
		return ""
	}
	return os.Getenv("LAB_DIR")
}

// NewUser has the plugin that make has built on the PATH.
func NewUser(t testing.TB) *User {
	u := &User{new(testenv.Suite).Offline(t)}
	u.Vars["HOME"], u.Vars["KUBECONFIG"] = u.Home, filepath.Join(u.Home, "kubeconfig")
	u.Vars["PATH"] = filepath.Join(apiserver.Root(), "bin") + ":" + os.Getenv("PATH")
	u.Write(".ssh/config", fmt.Sprintf("Include %q\n", filepath.Join(Dir(), "ssh_config")))
	return u
}

// Lab runs lab.sh.
func (u *User) Lab(args ...string) {
	u.T.Helper()
	u.Start(exec.CommandContext(u.T.Context(), filepath.Join(apiserver.Root(), "e2e", "lab", "lab.sh"), args...))().Exits(0)
}

// Step is a subtest that the later ones build on.
func (u *User) Step(name string, run func(t *testing.T)) {
	parent := u.T.(*testing.T)
	passed := parent.Run(name, func(t *testing.T) {
		u.T = t
		run(t)
	})
	if u.T = parent; !passed {
		parent.FailNow()
	}
}

// Write makes a file in the home.
func (u *User) Write(name, content string) {
	u.T.Helper()
	path := filepath.Join(u.Home, name)
	testenv.Must(u.T, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Must(u.T, os.WriteFile(path, []byte(content), 0o600))
}

// Program returns a command to run in the home.
func (u *User) Program(name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(u.T.Context(), name, args...)
	command.Dir, command.Env, command.Stdin = u.Home, os.Environ(), strings.NewReader(u.Stdin)
	for name, value := range u.Vars {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}

// Try runs kubectl with the words of the line, and then the other arguments.
func (u *User) Try(line string, more ...string) testenv.Output {
	u.T.Helper()
	return u.Start(u.Program("kubectl", append(strings.Fields(line), more...)...))()
}

// Kubectl is Try for what has to succeed.
func (u *User) Kubectl(line string, more ...string) string {
	u.T.Helper()
	return strings.TrimSpace(u.Try(line, more...).Exits(0).Stdout)
}

// Create applies YAML.
func (u *User) Create(format string, args ...any) {
	u.T.Helper()
	u.Write("objects.yaml", fmt.Sprintf(format, args...))
	u.Kubectl("apply -f objects.yaml")
}

// Change runs a changing command of the plugin, and answers yes.
func (u *User) Change(line string, more ...string) testenv.Output {
	u.T.Helper()
	start := time.Now()
	defer func() { u.T.Logf("%s: %s", line, time.Since(start).Round(time.Second)) }()
	return u.Try("machines "+line, append(more, "--yes", "-o", "json")...)
}

// Settled fails the test unless the command has nothing to do.
func (u *User) Settled(line string) {
	u.T.Helper()
	u.Try("machines " + line).Exits(0).Says("Nothing to do.")
}

// Interrupt starts a changing command, and kills it once the moment has come. It calls also at that moment too.
func (u *User) Interrupt(line string, moment func(stderr string) bool, also ...func()) {
	u.T.Helper()
	var stderr testenv.Buffer
	command := u.Program("kubectl", strings.Fields("machines "+line+" --yes")...)
	command.Stderr = &stderr
	testenv.Must(u.T, command.Start())
	ended := make(chan bool, 1)
	go func() { ended <- command.Wait() == nil }()
	u.Until("the moment to kill "+line, func() bool { return len(ended) > 0 || moment(stderr.String()) })
	if len(ended) > 0 {
		u.T.Fatalf("%s ended before it could be killed:\n%s", line, stderr.String())
	}
	testenv.Must(u.T, command.Process.Kill())
	for _, act := range also {
		act()
	}
	<-ended
}

// TryOn runs shell code on a host as root, without SSH.
func (u *User) TryOn(host, script string) testenv.Output {
	return u.Start(u.Program("podman", "exec", "-i", host, "sh", "-ec", script))()
}

// On is TryOn for what has to succeed.
func (u *User) On(host, script string) string {
	u.T.Helper()
	return strings.TrimSpace(u.TryOn(host, script).Exits(0).Stdout)
}

// Until waits for longer than a busy machine needs.
func (u *User) Until(what string, holds func() bool) {
	u.T.Helper()
	if err := wait.PollUntilContextTimeout(u.T.Context(), 250*time.Millisecond, 8*time.Minute, true, wait.ConditionFunc(func() (bool, error) { return holds(), nil }).WithContext()); err != nil {
		u.T.Fatalf("waiting until %s: %v", what, err)
	}
}

// WriteCluster writes cluster.yaml for preloaded hosts and the lab's own pod network, unless the settings say otherwise.
// Settings are lines, and each host is the inside of a YAML map.
func (u *User) WriteCluster(settings string, hosts ...string) {
	u.WriteDefaultCluster(withDefaults(settings, "packages: preinstalled", "network: {cni: none}"), hosts...)
}

// WriteDefaultCluster is like WriteCluster, but adds only the name and the version.
func (u *User) WriteDefaultCluster(settings string, hosts ...string) {
	settings = withDefaults(settings, "name: lab", "kubernetesVersion: v1.34.3")
	u.Write("cluster.yaml", settings+"\nhosts:\n- {"+strings.Join(hosts, "}\n- {")+"}\n")
}

// withDefaults adds each of the lines whose key the settings lack.
func withDefaults(settings string, lines ...string) string {
	for _, line := range lines {
		key, _, _ := strings.Cut(line, " ")
		if !strings.Contains("\n"+settings, "\n"+key) {
			settings = line + "\n" + settings
		}
	}
	return settings
}
