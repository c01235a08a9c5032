//go:build e2e

package hosts

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

const savedDirs = "/var/lib/kubectl-machines/backups"

// newIdentity writes a private key to the file, and returns its recipient.
func (u user) newIdentity(file string) string {
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // Debian 12's age has no post-quantum keys.
	testenv.Must(u.T, err)
	u.Write(file, identity.String()+"\n")
	return identity.Recipient().String()
}

// backUp makes an archive that key.txt opens, and returns its path.
func (u user) backUp() string {
	u.T.Helper()
	dir := u.T.TempDir()
	u.Change("backup create -f cluster.yaml --to", dir, "--recipient", u.newIdentity("key.txt")).Exits(0)
	made, _ := filepath.Glob(filepath.Join(dir, "*.age"))
	testenv.Equal(u.T, "the number of archives", len(made), 1)
	path := filepath.Join(u.Home, filepath.Base(made[0]))
	testenv.Must(u.T, os.Rename(made[0], path))
	return path
}

func restoreOf(archive string) string {
	return "cluster restore " + archive + " -f cluster.yaml --identity key.txt"
}

const keptSecrets = 50

func (u user) writeSecrets() {
	var objects strings.Builder
	for n := range keptSecrets {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: Secret, metadata: {name: kept-%02d, labels: {kept: 'yes'}}, stringData: {word: word-%[1]d}}\n", n)
	}
	u.Create("%s", objects.String())
}

func (u user) readsEverySecret() {
	u.T.Helper()
	var words []string
	for n := range keptSecrets {
		words = append(words, base64.StdEncoding.EncodeToString(fmt.Append(nil, "word-", n)))
	}
	testenv.Equal(u.T, "the Secrets", strings.Fields(u.Kubectl("get secrets -l kept -o jsonpath={.items[*].data.word}")), words)
}

func (u user) revision() int64 {
	u.T.Helper()
	text := u.Kubectl("create configmap revision -o jsonpath={.metadata.resourceVersion}")
	u.Kubectl("delete configmap revision")
	revision, err := strconv.ParseInt(text, 10, 64)
	testenv.Must(u.T, err)
	return revision
}

func (u user) hasSecret(name string) bool {
	u.T.Helper()
	return u.Kubectl("get secret --ignore-not-found -o name", name) != ""
}

// TestARollback runs in CI, and there leaves out the kills.
func TestARollback(t *testing.T) {
	u := user{lab.Hosts(t, 2)}
	u.WriteCluster("", "address: node1, roles: [control-plane]", "address: node2")
	u.Change(apply).Exits(0)
	u.useCluster()
	u.writeSecrets()
	u.carryTraffic("node1", "node2")
	archive := u.backUp()
	restore := restoreOf(archive)
	const echoContainer = "crictl ps --quiet --name echo"

	u.Step("a wrong key, a damaged archive, another cluster's and a full disk are refused", func(t *testing.T) {
		u.newIdentity("other.txt")
		u.refused(strings.Replace(restore, "key.txt", "other.txt", 1), "node1 node2", "other.txt")
		whole, err := os.ReadFile(archive)
		testenv.Must(t, err)
		altered := slices.Clone(whole)
		altered[len(whole)/2] ^= 1
		for name, content := range map[string][]byte{"cut.age": whole[:len(whole)-100], "altered.age": altered} {
			u.Write(name, string(content))
			u.refused(restoreOf(name), "node1 node2", name)
		}
		u.Write("other.yaml", "{name: other, kubernetesVersion: v1.34.3, hosts: [{address: node1, roles: [control-plane]}]}")
		u.refused(strings.Replace(restore, "cluster.yaml", "other.yaml", 1), "node1 node2", `is of the cluster "lab"`)
		u.refused(restore+" --isolated", "node1 node2", "hosts of its own")
		u.On("node1", "mkdir -p "+savedDirs+"; cd /var/lib; cp -a kubectl-machines /tmp; mount -t tmpfs -o size=1m none kubectl-machines; cp -a /tmp/kubectl-machines .")
		u.refused(restore, "node1 node2", "MB free")
		u.On("node1", "umount /var/lib/kubectl-machines")
	})

	u.Step("a pod from after the backup goes, and an earlier one runs on", func(t *testing.T) {
		u.Kubectl("create secret generic later")
		u.Kubectl("run later --image", lab.Image, "--", "sleep", "1d")
		u.Kubectl("wait --for=condition=Ready pod/later --timeout=2m")
		earlier, before := u.On("node2", echoContainer), u.revision()

		u.Change(restore).Exits(0).Has("Host node1 done")
		u.takePods("node1", "node2")
		u.readsEverySecret()
		testenv.Equal(t, "the later Secret exists", u.hasSecret("later"), false)
		testenv.Equal(t, "the revision has risen", u.revision() > before, true)
		u.Until("the later pod's container has ended", func() bool { return u.On("node2", "crictl ps --quiet --name later") == "" })
		testenv.Equal(t, "the earlier pod's container", u.On("node2", echoContainer), earlier)
		u.carryTraffic("node1", "node2")
		u.Settled(apply)
		u.status(0)
	})
	if testing.Short() {
		return
	}

	u.Step("what was set aside undoes the restore", func(t *testing.T) {
		u.Change("cluster restore -f cluster.yaml node1:" + u.On("node1", "ls -d "+savedDirs+"/before-restore-*")).Exits(0)
		testenv.Equal(t, "the later Secret exists", u.hasSecret("later"), true)
	})

	u.Step("after a key rotation, the older archive is restored through a kill at each step", func(t *testing.T) {
		u.Change("cluster rotate-key -f cluster.yaml").Exits(0)
		before := u.revision()
		steps := []string{"upload the snapshot", "unpack the snapshot", "stop the control plane", "install the data", "start etcd", "start the API server", "fit the data"}
		for i := range steps {
			// A kill may come a step late, and then the next run begins past that step.
			u.Interrupt(restore, func(stderr string) bool {
				return slices.ContainsFunc(steps[i:], func(step string) bool { return doing(step)(stderr) })
			})
		}
		u.Interrupt(restore, func(string) bool { return u.TryOn("node1", "pgrep -f '^kubeadm init --config'").Status == 0 }, u.crash("node1"))
		u.refused(apply, "node2", "stopped halfway", "cluster restore "+archive)
		u.Start(u.Program("podman", "restart", "--time=0", "node1"))().Exits(0)
		u.Lab("up", "2")
		u.Interrupt(restore, said("node2: restart the kubelet"))
		u.Kubectl("create secret generic meanwhile")
		u.Change(restore).Exits(0)

		u.readsEverySecret()
		testenv.Equal(t, "the later Secret exists", u.hasSecret("later"), false)
		testenv.Equal(t, "the Secret from between two runs exists", u.hasSecret("meanwhile"), true)
		testenv.Equal(t, "the revision has risen", u.revision() > before, true)
		u.carryTraffic("node1", "node2")
		u.becomesHealthy()
	})
}

// doing is the moment at which a step shows that as its progress.
func doing(text string) func(string) bool { return said("node1: " + text) }
