//go:build e2e

package hosts

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/e2e/lab"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/s3server"
)

func (u user) clusterFile() string {
	return testenv.ReadFile(u.T, filepath.Join(u.Home, "cluster.yaml"))
}

// keepsASchedule adds a schedule to a running cluster, sees it prune and fail, and takes it away again.
func (u user) keepsASchedule(apply string, controlPlanes ...string) {
	t, s3, plain := u.T, u.StartS3(), u.clusterFile()
	const section = "backups: {recipients: [%s], to: 's3://%s/lab', s3: {endpoint: %q}, schedule: minutely, keep: 2}\n"
	const keys, stranger = "/var/lib/kubectl-machines/schedule/s3-keys", "lab/other-20200102T030405Z.tar.gz.age"
	u.Write("cluster.yaml", plain+fmt.Sprintf(section, u.newIdentity("key.txt"), s3server.Bucket, s3.Endpoint))
	for _, host := range controlPlanes {
		u.On(host, "apt-get update; apt-get install --yes age") // With preinstalled packages, that is up to the user.
	}
	s3.Put(stranger, "another cluster's")
	u.Change("backup create -f cluster.yaml").Exits(0)
	said := u.Change(apply).Exits(0)
	testenv.Lacks(t, said.Stdout+said.Stderr, "secret+key")
	for _, host := range controlPlanes {
		testenv.Equal(t, "who can read the keys", u.On(host, "stat -c '%U %a' "+keys), "root 600")
	}
	u.Settled(apply)

	// An apply's own run takes no turn, so it may meet the leader's timer.
	lastOfApply := "lab-" + time.Now().UTC().Format("20060102T1504")
	minutes := map[string]string{}
	u.Until("three archives have been made, and two are left", func() bool {
		scheduled := s3.Keys("lab/scheduled-")
		for _, key := range scheduled {
			minute := strings.TrimSuffix(key, key[len(key)-len("05Z.tar.gz.age"):])
			if other, seen := minutes[minute]; seen && other != key && path.Base(minute) > lastOfApply {
				t.Fatalf("%s and %s are of the same period", other, key)
			}
			minutes[minute] = key
		}
		return len(minutes) >= 3 && len(scheduled) == 2
	})
	testenv.Equal(t, "the manual backups", len(s3.Keys("lab/lab-")), 1)
	testenv.Equal(t, "the other cluster's", s3.Keys("lab/other-"), []string{stranger})
	newest := u.status(0).Backups.Newest
	testenv.Contains(t, u.Kubectl("machines backup list -f cluster.yaml"), newest, "schedule", "command")
	u.Kubectl("machines backup verify -f cluster.yaml --identity key.txt", newest)
	unpack := u.Program("sh", "-c", `age -d -i key.txt "$0" | tar -tz`, s3.Download(strings.TrimPrefix(newest, "s3://"+s3server.Bucket+"/")))
	testenv.Contains(t, u.Start(unpack)().Exits(0).Stdout, "index.json", "etcd.db", "files/etc/kubernetes/encryption/config.yaml")

	for _, host := range controlPlanes {
		u.On(host, `echo 'user = "revoked:key"' >`+keys)
	}
	u.Until("the status tells of the failure", func() bool {
		return strings.Contains(u.Try("machines cluster status -f cluster.yaml -o json").Stdout, "ScheduleFailing")
	})
	u.status(1)

	u.Write("cluster.yaml", plain)
	u.Change(apply).Exits(0)
	u.On(controlPlanes[0], "test ! -e "+path.Dir(keys))
	u.becomesHealthy()
}

func TestASnapshotOfTheOldReleaseUndoesItsUpgrade(t *testing.T) {
	slow(t)
	old := oldRelease(t)
	u := user{lab.Hosts(t, 1, lab.Containerd17)}
	runOld := func(line string) { u.Start(u.Program(old, strings.Fields(line+" --yes")...))().Exits(0) }
	useVersion := func(version string) {
		u.WriteCluster("packages: install\nkubernetesVersion: "+version, "address: node1, roles: [control-plane, worker]")
	}
	useVersion("v1.33.4")
	runOld(apply)
	u.useCluster()
	u.writeSecrets()
	useVersion("v1.34.3")
	runOld(upgrade)
	u.Kubectl("create secret generic later")
	snapshots := strings.Fields(u.On("node1", "ls -d "+savedDirs+"/*"))

	useVersion("v1.33.4")
	u.Change("cluster restore -f cluster.yaml node1:" + slices.Max(snapshots)).Exits(0)
	u.hasVersions("v1.33.4")
	u.readsEverySecret()
	testenv.Equal(t, "the later Secret exists", u.hasSecret("later"), false)
	u.carryTraffic("node1")
	u.becomesHealthy()
}
