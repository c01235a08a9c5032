//go:build e2e

package lab

import (
	"fmt"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"
)

// The kinds of host.
const (
	// Preloaded has containerd 1.6, Kubernetes 1.34.3 and its images.
	Preloaded = "preloaded"
	// Bare has none of that. Its apt offers containerd 1.6.
	Bare = "bare"
	// Containerd17 is a bare host with Debian's containerd 1.7 and its config, and the CNI plugins.
	Containerd17 = "containerd-1.7"
	// Containerd2 is the same with containerd 2.1 or later.
	Containerd2 = "containerd-2"
)

const (
	// Gateway is the address at which hosts and pods reach a test's own servers.
	Gateway = "172.30.0.1"
	// Mirror has the same packages as pkgs.k8s.io.
	Mirror = "https://packages.lab/kubernetes"
)

// Address is that of nodeN on eth0, which has the default route.
func Address(n int) string { return fmt.Sprintf("172.30.0.%d", 10+n) }

// PrivateAddress is that of nodeN on eth1.
func PrivateAddress(n int) string { return fmt.Sprintf("10.0.0.%d", 10+n) }

// Hosts replaces all hosts with node1 to nodeN, which have the lab's own pod network.
// The last of the kinds holds for the remaining hosts. With none, all are Preloaded.
func Hosts(t testing.TB, n int, kinds ...string) *User {
	t.Helper()
	u := newLabUser(t)
	u.Lab("rm")
	u.Lab(append([]string{"up", strconv.Itoa(n)}, kinds...)...)
	return u
}

// HostsWithoutCNI is like Hosts, but leaves the pod network to an add-on.
func HostsWithoutCNI(t testing.TB, n int, kinds ...string) *User {
	t.Helper()
	t.Setenv("LAB_POD_NETWORK", "off")
	defer t.Setenv("LAB_POD_NETWORK", "on")
	return Hosts(t, n, kinds...)
}

// newLabUser skips the test outside the lab.
func newLabUser(t testing.TB) *User {
	t.Helper()
	if Dir() == "" {
		t.Skip("needs the lab, as e2e/lab/README.md says")
	}
	u := NewUser(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the lab at the end:\n", u.describe())
		}
	})
	return u
}

// describe returns what tells a fault of the plugin from a full disk or a pod that cannot start. The hosts are gone after the test.
func (u *User) describe() string {
	const ask = `df -h "$LAB_DIR"
ask() { kubectl --request-timeout=10s "$@"; }
ask get nodes && ask get pods -A -o wide && ask get events -A --field-selector type=Warning --sort-by=lastTimestamp | tail -n 25`
	command := exec.Command("sh", "-c", ask) //nolint:noctx // The test's context has ended.
	command.Env = u.Program("sh").Env
	output, _ := command.CombinedOutput() // The output tells.
	return string(output)
}

// StartAfterReboots does a machine's firmware's part until the test ends: a host that reboots only stops.
func (u *User) StartAfterReboots() {
	ctx := u.T.Context()
	const startStopped = `for host in $(podman ps --all --quiet --filter status=exited); do podman start "$host"; done`
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
			_ = exec.CommandContext(ctx, "sh", "-c", startStopped).Run() // The next round tries again.
		}
	})
	u.T.Cleanup(watcher.Wait)
}
