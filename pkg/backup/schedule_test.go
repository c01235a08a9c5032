package backup_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/archives"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/s3server"
)

// rarely has no period that begins while a test runs.
const rarely = "2001,2002,2003,2004,2199-01-01 00:00"

// scheduledFile returns a cluster file that keeps two archives, and the identity that reads them.
func scheduledFile(t *testing.T, to string, s3 clusterfile.S3) (*clusterfile.Cluster, string) {
	needs(t, "age", "systemd-analyze")
	identity, recipient := archives.NewIdentity(t)
	settings := &clusterfile.Backups{Recipients: []string{recipient.String()}, To: to, S3: s3, Schedule: rarely, Keep: new(2)}
	return &clusterfile.Cluster{Name: "prod", Backups: settings}, identity
}

func (c *controlPlane) install(file *clusterfile.Cluster, others ...backup.Installed) error {
	schedule, err := backup.NewSchedule(file, others)
	testenv.Must(c, err)
	_, err = c.Run(c.Context(), schedule.Install(clusterfile.Packages{Preinstalled: true}))
	return err
}

func (c *controlPlane) installed() backup.Installed {
	c.Helper()
	installed, err := backup.ObserveSchedule(c.Context(), c)
	testenv.Must(c, err)
	return installed
}

// folder returns the one for the cluster's scheduled archives.
func (c *controlPlane) folder() string {
	hashes, err := pki.CAHashes([]byte(testenv.ReadFile(c, c.root+"/etc/kubernetes/pki/ca.crt")))
	testenv.Must(c, err)
	return "scheduled-" + strings.TrimPrefix(hashes[0], "sha256:")[:8] + "/"
}

func ofYear(cluster string, year int) string {
	return backup.Name(cluster, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
}

// bystanders are what pruning must never touch.
func bystanders(folder string) []string {
	return []string{
		ofYear("prod", 2001),
		"scheduled-00000000/" + ofYear("prod", 2001),
		folder + ofYear("prod-2", 2001),
		folder + ofYear("prod", 2001) + ".copy",
		folder + ofYear("prod", 2150),
		folder + "held/" + ofYear("prod", 2001),
	}
}

func TestAScheduleInS3(t *testing.T) {
	c := newControlPlane(t)
	server, settings := useS3(t)
	const prefix = `a b/c+d&é<'">/`
	file, identity := scheduledFile(t, "s3://backups/"+prefix, settings)
	stay := append(bystanders(c.folder()), c.folder()+ofYear("prod", 2003))
	for _, name := range append(slices.Clone(stay), c.folder()+ofYear("prod", 2001), c.folder()+ofYear("prod", 2002)) {
		server.Put(prefix+name, "old")
	}
	// The server gives three names at a time, and every request is logged.
	c.stub("curl", `echo "$*" >>`+c.root+`/calls
for word; do shift; set -- "$@" "$(printf %s "$word" | sed 's/list-type=2/&\&max-keys=3/')"; done
exec $real "$@"`)

	testenv.Must(t, c.install(file))
	installed := c.installed()
	made := strings.TrimPrefix(installed.Newest.Location, "s3://backups/"+prefix)
	want := testenv.Sorted(append(stay, made))
	has := func() []string {
		return strings.Split(strings.ReplaceAll(strings.Join(server.Keys(prefix), "\n"), prefix, ""), "\n")
	}
	testenv.Equal(t, "the bucket", has(), want)
	c.isArchived(server.Download(prefix+made), identity)
	testenv.Contains(t, testenv.ReadFile(t, c.root+"/calls"), "continuation-token=")
	testenv.Lacks(t, c.sh("cat "+c.root+"/calls $own/schedule/backup.sh $own/schedule/settings.json /etc/systemd/system/*"), s3server.AccessKey, "test/secret")
	testenv.Equal(t, "modes", c.sh("stat -c %a $own/schedule $own/schedule/s3-keys"), "700\n600")

	c.sh("sh " + backup.RunnerPath + " in-turn")
	testenv.Equal(t, "the bucket after a second run in one period", has(), want)

	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	testenv.Contains(t, fmt.Sprint(c.install(file, installed)), "status 403 SignatureDoesNotMatch")
	c.sh("sh " + backup.RunnerPath)

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err := backup.NewSchedule(file, nil)
	refused(t, err, reason.NoS3Keys, "no keys")
	file.Backups.Keep = new(5)
	testenv.Must(t, c.install(file, installed))
	testenv.Equal(t, "keep, with the host's own keys", *c.installed().Keep, 5)

	c.stub("curl", `echo curl 7.81.0`)
	testenv.Contains(t, fmt.Sprint(c.install(file, installed)), "needs curl 7.87")
}

func TestAScheduleOnAMount(t *testing.T) {
	c := newControlPlane(t)
	dir := c.root + "/mnt/it's here/"
	file, identity := scheduledFile(t, dir, clusterfile.S3{})
	testenv.Contains(t, fmt.Sprint(c.install(file)), "is not on a mount of its own")
	testenv.Equal(t, "what a refused schedule leaves", c.sh("ls $own"), "")

	oldest := c.folder() + ofYear("prod", 2001)
	stay := append(bystanders(c.folder()), c.folder()+ofYear("prod", 2002))
	for _, name := range append(slices.Clone(stay), oldest) {
		c.write("/mnt/it's here/"+name, "old")
	}
	has := func() []string {
		return strings.Split(c.sh(fmt.Sprintf(`find %q -type f -printf '%%P\n' | sort`, dir)), "\n")
	}
	testenv.Must(t, c.install(file))
	installed := c.installed()
	made := c.folder() + path.Base(installed.Newest.Location)
	testenv.Equal(t, "the directory", has(), testenv.Sorted(append(slices.Clone(stay), made)))
	c.isArchived(dir+made, identity)
	testenv.Must(t, backup.CheckOverdue([]backup.Installed{installed}, time.Now()))
	refused(t, backup.CheckOverdue([]backup.Installed{installed}, time.Date(2199, 1, 1, 1, 0, 1, 0, time.UTC)), reason.BackupOverdue, "2199-01-01T00:00:00Z")

	// Another archive is due, and two more than are kept.
	testenv.Must(t, os.Rename(dir+made, dir+c.folder()+ofYear("prod", 2003)))
	c.write("/mnt/it's here/"+oldest, "old")
	before := has()
	c.write("/var/lib/kubectl-machines/restore.json", "{}")
	c.sh("sh " + backup.RunnerPath + "; rm $own/restore.json")
	testenv.Equal(t, "the directory during a restore", has(), before)

	c.stub("gzip", "head -c 100; exit 1")
	_, err := c.try("sh " + backup.RunnerPath + " in-turn")
	testenv.Contains(t, fmt.Sprint(err), "cannot pack")
	testenv.Equal(t, "the directory after a failure", has(), before)
	refused(t, c.installed().CheckLastRun(), reason.ScheduleFailing, "cannot pack")

	testenv.Must(t, os.Remove(filepath.Join(c.root, "bin", "gzip")))
	c.sh("sh " + backup.RunnerPath + " in-turn")
	testenv.Must(t, c.installed().CheckLastRun())
	testenv.Equal(t, "files after the next success", len(has()), len(stay)+1)

	_, err = c.Run(t.Context(), backup.Unschedule())
	testenv.Must(t, err)
	testenv.Lacks(t, c.sh("ls $own /etc/systemd/system/"), "schedule", "kubectl-machines-backup")
}

func TestAScheduleThatSystemdRejects(t *testing.T) {
	c := newControlPlane(t)
	file, _ := scheduledFile(t, c.root+"/mnt", clusterfile.S3{})
	for schedule, cause := range map[string]string{"dialy": "Failed to parse calendar", "2001-01-01": "has no time left"} {
		file.Backups.Schedule = schedule
		testenv.Contains(t, fmt.Sprint(c.install(file)), cause)
	}
}

func TestAScheduleIsInUTCUnlessItNamesAZone(t *testing.T) {
	for written, want := range map[string]string{
		"daily":                    "daily UTC",
		"Mon..Fri 03:30":           "Mon..Fri 03:30 UTC",
		"03:30 UTC":                "03:30 UTC",
		"weekly Europe/Berlin":     "weekly Europe/Berlin",
		"Sun *-*-* 00/6:00:00 CET": "Sun *-*-* 00/6:00:00 CET",
	} {
		testenv.Contains(t, backup.Schedule{Backups: clusterfile.Backups{Schedule: written}}.String(), `"`+want+`"`)
	}
}
