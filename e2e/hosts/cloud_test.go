//go:build e2e

package hosts

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/sshd"
)

// cloudFile is the guide's, and one more line that leads the cloud controller to the fake.
const cloudFile = `name: lab
kubernetesVersion: v1.34.3
hetzner:
  location: nbg1
  allowSSHFrom: [` + lab.Gateway + `]
  controlPlanes: {count: 3, serverType: %s}
  workers:
  - {name: web, count: %d, serverType: cx23}
%saddons: {hcloud-ccm: {env: {HCLOUD_ENDPOINT: %q}}}
`

// whileReading reads the Secret before every second until work is done, and fails the test for each read that fails.
func (u user) whileReading(work func()) {
	ctx, stop := context.WithCancel(u.T.Context())
	var reader sync.WaitGroup
	reads := 0
	reader.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			reads++
			if read := u.Try("get secret before --request-timeout=30s -o jsonpath={.data.word}"); read.Stdout != "a2VwdA==" {
				u.T.Errorf("read %d has failed: %s", reads, read.Stderr)
			}
		}, time.Second)
	})
	defer func() {
		stop()
		reader.Wait()
		u.T.Logf("%d reads", reads)
	}()
	work()
}

func TestFromATokenToAClusterAndBack(t *testing.T) {
	slow(t)
	apply := apply + useManifests(t)
	account, cloud := lab.EmptyProject(t)
	u := user{account}
	cloud.Project.AddPlacementGroup("lab-of-someone-else")
	before := cloud.Project.Summary()
	write := func(serverType string, workers int, more string) {
		u.Write("cluster.yaml", fmt.Sprintf(cloudFile, serverType, workers, more, cloud.Endpoint))
	}
	planes := func(numbers ...int) (names []string) {
		for _, n := range numbers {
			names = append(names, fmt.Sprint("lab-control-plane-", n))
		}
		return names
	}

	u.Step("a token and a file give three control planes and a worker", func(t *testing.T) {
		write("cx23", 1, "")
		u.Change(apply).Exits(0)
		u.useCluster()
		nodes := append(planes(1, 2, 3), "lab-web-1")
		u.takePods(nodes...)
		u.carryTraffic(nodes...)
		u.Settled(apply)
		u.becomesHealthy()
		u.Kubectl("create secret generic before --from-literal=word=kept")

		testenv.Contains(t, u.On("lab-web-1", "cloud-init status; ip -details link show flannel.1"), "status: done", "dev eth1")
		hostKey := strings.Fields(u.On("lab-web-1", "cat /etc/ssh/ssh_host_*_key.pub"))
		testenv.Lacks(t, u.On("lab-web-1", "cat /var/lib/cloud/instance/user-data.txt"), hostKey[1])
		public := u.status(0).Hetzner.Servers[0].PublicIP
		testenv.Equal(t, "curl's status at the public address", u.TryOn("lab-web-1", fmt.Sprintf("curl -skm 2 https://%s:6443", public)).Status, 28)
	})

	u.Step("the workers are scaled to none", func(t *testing.T) {
		write("cx23", 0, "")
		u.Change(apply).Exits(1).Has("Server lab-web-1 failed NeedsDeleteServers")
		u.Change(apply + " --delete-servers").Exits(0)
		u.hasNodes(strings.Join(planes(1, 2, 3), " "))
		testenv.Lacks(t, strings.Join(cloud.Project.Summary(), " "), "lab-web")
	})

	u.Step("the control planes get another type while a client reads", func(t *testing.T) {
		write("cx33", 0, "")
		u.whileReading(func() { u.Change(apply + " --delete-servers").Exits(0) })
		u.hasNodes(strings.Join(planes(4, 5, 6), " "))
		testenv.Equal(t, "the targets", cloud.Project.Targets("lab-api"), planes(4, 5, 6))
		testenv.Equal(t, "etcd's members", strings.Count(u.etcdMembers(planes(4)[0]), "peerURLs"), 3)
		testenv.Lacks(t, strings.Join(cloud.Project.Servers(), " "), "cx23")
	})

	u.Step("a worker, a port and an administrator are added", func(t *testing.T) {
		colleague := sshd.NewKey(t, "ed25519", "")
		write("cx33", 1, fmt.Sprintf("  sshKeys: [%q]\n  openPorts: [{port: 6443}]\n", colleague+".pub"))
		u.Change(apply).Exits(0)
		u.carryTraffic(planes(6)[0], "lab-web-1")
		public := u.status(0).Hetzner.Servers[0].PublicIP
		u.On("lab-web-1", fmt.Sprintf("curl -skm 5 https://%s:6443", public))
		u.Start(u.Program("ssh", "-F", "none", "-i", colleague, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
			"-o", "IdentitiesOnly=yes", "root@"+public.String(), "true"))().Exits(0)
		u.Settled(apply)
		u.Settled(upgrade)
	})

	u.Step("a destroy leaves the project as it began", func(t *testing.T) {
		u.Change("cluster destroy -f cluster.yaml").Exits(0)
		testenv.Equal(t, "the project", cloud.Project.Summary(), before)
		testenv.Equal(t, "containers", u.Start(u.Program("podman", "ps", "--all", "--quiet"))().Exits(0).Stdout, "")
	})
}
