//go:build e2e

package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/apiserver"
)

// oldRelease returns the plugin that made containerd 2 run the CNI's files as image verifiers. hack/e2e.sh builds it.
func oldRelease(t *testing.T) string {
	program := filepath.Join(apiserver.Root(), "bin", "0d759a9", "kubectl-machines")
	if _, err := os.Stat(program); err != nil {
		t.Skip("runs through make e2e, in a clone that has commit 0d759a9")
	}
	return program
}

// containers returns the processes of a host's containers. Any restart changes them.
func (u user) containers(host string) string { return u.On(host, "ctr -n k8s.io tasks list | sort") }

func TestAClusterOfTheOldRelease(t *testing.T) {
	slow(t)
	old := oldRelease(t)
	u := user{lab.Hosts(t, 2, lab.Preloaded, lab.Containerd2)}
	const first = "address: node1, roles: [control-plane]"
	applyOld := func(hosts ...string) {
		u.WriteCluster("packages: install", hosts...)
		u.Start(u.Program(old, strings.Fields(apply+" --yes")...))().Exits(0)
	}

	u.Step("it is recognized, and an apply restarts nothing", func(t *testing.T) {
		applyOld(first)
		u.useCluster()
		u.becomesHealthy()
		files, containers := u.fingerprint("node1"), u.containers("node1")
		u.Settled(apply)
		u.Settled(upgrade)
		testenv.Equal(t, "the files and services", u.fingerprint("node1"), files)
		testenv.Equal(t, "the containers", u.containers("node1"), containers)
	})

	u.Step("the old release joins a worker that cannot pull", func(*testing.T) {
		u.dropContainerdConfig("node2")
		applyOld(first, "address: node2")
		u.Until("a pull fails", func() bool {
			return strings.Contains(u.Kubectl("get events -A -o jsonpath={.items[*].message}"), "verifier LICENSE")
		})
		testenv.Equal(u.T, "the images", u.On("node2", "ctr -n k8s.io images list -q"), "")
	})

	u.Step("one apply repairs it, and restarts only its containerd", func(t *testing.T) {
		const kubelet = "systemctl show -p InvocationID kubelet"
		controlPlaneBefore, kubeletBefore := u.fingerprint("node1"), u.On("node2", kubelet)
		u.Change(apply).Exits(0).Says("containerd")
		testenv.Equal(t, "the control plane", u.fingerprint("node1"), controlPlaneBefore)
		testenv.Equal(t, "the worker's kubelet", u.On("node2", kubelet), kubeletBefore)
		u.carryTraffic("node1", "node2")
		u.Settled(apply)
	})

	u.Step("its worker is known when the control plane is gone", func(t *testing.T) {
		u.Lab("rm", "node1")
		u.refused(apply, "node2", "Do not reset node2")
		testenv.Equal(t, "the worker", u.status(1).Hosts[1].State, "Joined")
		u.Lab("up", "2")
		u.refused(apply, "node1 node2", "the control plane of the cluster lab is gone", "cluster restore")
	})
}
