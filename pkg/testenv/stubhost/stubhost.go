// Package stubhost runs the hosts' scripts in a directory, with stubs for the programs that would change this computer.
package stubhost

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

// Host is a directory that stands for a host's root.
type Host struct {
	*testing.T
	Root string
}

// GoodContainerd is the config that a new Host has. It needs no change.
const GoodContainerd = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
cni.bin_dir = "/opt/cni/bin"
containerd = {default_runtime_name = "runc", runtimes.runc.options.SystemdCgroup = true}
`

const realPrograms = "awk base64 cat chmod chown cp cut date env grep head install mkdir mv readlink rm sed sh sort stat sync tail touch tr"

// New returns a host that has Kubernetes v1.34.3 installed.
func New(t *testing.T) Host {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts are for Linux")
	}
	h := Host{t, t.TempDir()}
	testenv.Must(t, os.Mkdir(h.Root+"/bin", 0o700))
	h.Link(strings.Fields(realPrograms)...)
	h.Write("/proc/sys/net/ipv4/ip_forward", "1\n")
	h.Write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1\n")
	h.Write("/etc/containerd/config.toml", GoodContainerd)
	h.StubContainerd("1.7.28")
	h.Stub("ctr", "echo io.containerd.grpc.v1 cri linux/amd64 ok")
	h.Stub("kubeadm", `case $1 in version) echo v1.34.3 ;; config) echo registry.k8s.io/pause:3.10.1 ;; *) cp $3 /etc/given.yaml ;; esac`)
	h.Stub("kubelet", "echo Kubernetes v1.34.3")
	h.Stub("curl", "")
	h.Stub("systemctl", "")
	return h
}

// Link gives the host more of this computer's programs.
func (h Host) Link(names ...string) {
	for _, name := range names {
		path, err := exec.LookPath(name)
		testenv.Must(h, err)
		if err := os.Symlink(path, h.Root+"/bin/"+name); !os.IsExist(err) {
			testenv.Must(h, err)
		}
	}
}

// StubContainerd gives the host a containerd with no defaults, whose dump is its file. e2e/hosts has the real ones.
func (h Host) StubContainerd(release string) {
	h.Stub("containerd", `case $1 in --version) echo containerd example.com/containerd v`+release+` abc ;; *) cat /etc/containerd/config.toml ;; esac`)
}

var rooted = regexp.MustCompile(`([ =>"'(])/(etc|proc|root|var|run)/`)

func (h Host) inRoot(code string) string { return rooted.ReplaceAllString(code, "${1}"+h.Root+"/$2/") }

// Write writes a file of the host.
func (h Host) Write(path, content string) {
	testenv.Must(h, os.MkdirAll(filepath.Dir(h.Root+path), 0o700))
	testenv.Must(h, os.WriteFile(h.Root+path, []byte(content), 0o700))
}

// Read returns a file of the host.
func (h Host) Read(path string) string {
	return strings.ReplaceAll(testenv.ReadFile(h, h.Root+path), h.Root, "")
}

// Stub gives the host a program that logs its arguments, and then runs the shell code.
func (h Host) Stub(name, code string) {
	h.Write("/bin/"+name, "#!/bin/sh\necho "+name+` "$@" >>`+h.Root+"/calls\n"+h.inRoot(code))
}

// Try runs a script, and returns the calls of stubs, followed by what it printed.
func (h Host) Try(script string) (calls string, err error) {
	h.Write("/calls", "")
	shell := exec.CommandContext(h.Context(), "sh", "-euc", h.inRoot(h.unpacked(script)))
	shell.Env = []string{"PATH=" + h.Root + "/bin"}
	output, err := shell.CombinedOutput()
	return h.Read("/calls") + strings.ReplaceAll(string(output), h.Root, ""), err
}

// unpacked returns the text inside compressed user data, whose paths would else be this computer's own.
func (h Host) unpacked(script string) string {
	unpack, isPacked := strings.CutSuffix(script, "eval \"$script\"\n")
	if !isPacked {
		return script
	}
	text, err := exec.CommandContext(h.Context(), "sh", "-c", unpack+`printf %s "$script"`).Output()
	testenv.Must(h, err)
	return string(text)
}

// Succeeds is Try for a script that has to succeed.
func (h Host) Succeeds(script string) (calls string) {
	h.Helper()
	calls, err := h.Try(script)
	if err != nil {
		h.Fatalf("%v\n%s", err, calls)
	}
	return calls
}

// Fails is Try for a script that has to fail.
func (h Host) Fails(script string) (calls string) {
	h.Helper()
	calls, err := h.Try(script)
	if err == nil {
		h.Fatalf("it succeeded:\n%s", calls)
	}
	return calls
}
