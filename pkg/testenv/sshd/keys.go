package sshd

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// NewKey makes a key pair, and returns the private key's path. The options are those of ssh-keygen.
func NewKey(t testing.TB, kind, passphrase string, options ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "id_"+kind)
	run(t, nil, "ssh-keygen", append([]string{"-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", path}, options...)...)
	return path
}

// PublicKey returns the type and the text of a key pair's public half.
func PublicKey(t testing.TB, key string) string {
	t.Helper()
	return strings.Join(strings.Fields(testenv.ReadFile(t, key+".pub"))[:2], " ")
}

// Certify signs a key, and returns the path of the certificate, which is not beside the key.
// The options are those of ssh-keygen.
func Certify(t testing.TB, authority, key string, options ...string) string {
	t.Helper()
	public := testenv.WriteFile(t, "key.pub", PublicKey(t, key))
	run(t, nil, "ssh-keygen", append(append([]string{"-q", "-s", authority, "-I", "test"}, options...), public)...)
	return strings.TrimSuffix(public, ".pub") + "-cert.pub"
}

// Agent is a real ssh-agent.
type Agent struct {
	Socket string
	t      testing.TB
}

// StartAgent starts an agent with the given variables added to its environment.
func StartAgent(t testing.TB, variables ...string) *Agent {
	t.Helper()
	a := &Agent{Socket: filepath.Join(t.TempDir(), "a"), t: t}
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-s", "-D", "-a", a.Socket)
	agent.Env = append(os.Environ(), variables...)
	output, err := agent.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	_, err = bufio.NewReader(output).ReadString('\n') // It prints its socket once it listens.
	testenv.Must(t, err)
	return a
}

// Add runs ssh-add.
func (a *Agent) Add(args ...string) {
	a.t.Helper()
	run(a.t, []string{"SSH_AUTH_SOCK=" + a.Socket}, "ssh-add", args...)
}

// WriteScript writes a shell script that can be run at once. A child process writes it, since a file
// that we had open could still be open in another test's fork, and would then be "text file busy".
func WriteScript(t testing.TB, path, script string) {
	t.Helper()
	run(t, nil, "sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0"`, path, script)
}

func run(t testing.TB, variables []string, name string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), name, args...)
	command.Env = append(os.Environ(), variables...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}
