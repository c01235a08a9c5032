package backup_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/pki"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/archives"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/s3server"
)

const archiveName = "prod-20260102T030405Z.tar.gz.age"

// create makes an archive, and returns the identity that reads it.
func (c *controlPlane) create(store backup.Store) (identity string, err error) {
	identity, recipient := archives.NewIdentity(c)
	order := backup.Order{Cluster: "prod", Name: archiveName, From: c, To: store, Recipients: []age.Recipient{recipient}}
	return identity, order.Create(c.Context())
}

func newDirectory(t *testing.T) backup.Store {
	store, err := backup.NewStore(filepath.Join(t.TempDir(), "new", "[backups]"), clusterfile.S3{})
	testenv.Must(t, err)
	return store
}

func locations(t *testing.T, store backup.Store) (all []string) {
	t.Helper()
	listed, err := backup.List(t.Context(), store, "prod")
	testenv.Must(t, err)
	for _, archive := range listed {
		all = append(all, archive.Location)
	}
	return all
}

// isArchived fails the test unless the archive has all that the control plane has to give, for both our reader and stock age and tar.
func (c *controlPlane) isArchived(archive, identity string) {
	c.Helper()
	contents, err := verify(c.T, archive, identity)
	testenv.Must(c, err)
	hashes, err := pki.CAHashes([]byte(testenv.ReadFile(c, c.root+"/etc/kubernetes/pki/ca.crt")))
	testenv.Must(c, err)
	testenv.Equal(c, "the index", contents.Index, backup.Index{
		Format: 1, Cluster: "prod", Created: contents.Created, Host: "cp1", KubernetesVersion: "v1.34.3", CAHash: hashes[0],
		Endpoint: "api.example.com:6443", Revision: 3, Nodes: []string{"cp1", "web-1"}, Members: []string{"127.0.0.1"},
	})
	testenv.Equal(c, "it is new", time.Since(contents.Created) < time.Hour, true)
	testenv.Equal(c, "the files", strings.ReplaceAll(strings.Join(contents.Paths(), "\n"), c.root, ""), `/etc/kubernetes/encryption/config.yaml
/etc/kubernetes/manifests/etcd.yaml
/etc/kubernetes/manifests/kube-apiserver.yaml
/etc/kubernetes/manifests/kube-controller-manager.yaml
/etc/kubernetes/manifests/kube-scheduler.yaml
/etc/kubernetes/pki/ca.crt
/etc/kubernetes/pki/ca.key
/etc/kubernetes/pki/etcd/ca.crt
/etc/kubernetes/pki/etcd/healthcheck-client.crt
/etc/kubernetes/pki/etcd/healthcheck-client.key
/srv/authn.yaml
`+oddName)
	testenv.Equal(c, "a file", contents.Files[c.root+oddName], backup.File{Mode: 0o600, Data: []byte("a policy")})
	testenv.Lacks(c, c.sh("ls $own"), "backup.tmp")

	needs(c, "age")
	dir := c.TempDir()
	output, err := exec.CommandContext(c.Context(), "sh", "-c", `age -d -i "$0" "$1" | tar -xz -C "$2"`, identity, archive, dir).CombinedOutput()
	testenv.Must(c, err)
	testenv.Equal(c, "what age and tar say", string(output), "")
	testenv.Equal(c, "etcd.db has the data", strings.Contains(testenv.ReadFile(c, dir+"/etcd.db"), "/registry/minions/web-1"), true)
	testenv.Equal(c, "the key", testenv.ReadFile(c, dir+"/files"+c.root+"/etc/kubernetes/encryption/config.yaml"), "the encryption key")
}

func TestABackupInADirectory(t *testing.T) {
	c, store := newControlPlane(t), newDirectory(t)
	size, err := backup.Survey(t.Context(), c)
	testenv.Must(t, err)
	testenv.Must(t, store.Check(t.Context(), size))
	testenv.Equal(t, "the list at first", locations(t, store), nil)
	refused(t, store.Check(t.Context(), 1<<60), reason.NoRoomForBackup, "MiB free")

	identity, err := c.create(store)
	testenv.Must(t, err)
	for _, other := range []string{"prod-2-20260102T030405Z.tar.gz.age", archiveName + ".1.partial", "notes.txt"} {
		testenv.Must(t, os.WriteFile(store.Location(other), nil, 0o600))
	}
	testenv.Equal(t, "the list", locations(t, store), []string{store.Location(archiveName)})
	c.isArchived(store.Location(archiveName), identity)
}

func TestABackupOnAMountOfTheHost(t *testing.T) {
	c := newControlPlane(t)
	store := backup.Mount{Host: c, HostName: "cp1", Dir: c.root + "/mnt/it's here"}
	testenv.Contains(t, fmt.Sprint(store.Check(t.Context(), 1)), "is not on a mount of its own")

	c.write("/mnt/mounted", "")
	testenv.Must(t, store.Check(t.Context(), 1))
	identity, err := c.create(store)
	testenv.Must(t, err)
	testenv.Equal(t, "the list", locations(t, store), []string{"cp1:" + store.Dir + "/" + archiveName})
	c.isArchived(store.Dir+"/"+archiveName, identity)
}

// useS3 starts a server, and gives the test its keys.
func useS3(t *testing.T) (*s3server.Server, clusterfile.S3) {
	server := s3server.Start(t, "127.0.0.1")
	for name, value := range server.Vars() {
		t.Setenv(name, value)
	}
	return server, clusterfile.S3{Endpoint: server.Endpoint, Region: "fsn1"}
}

func TestABackupInS3(t *testing.T) {
	c := newControlPlane(t)
	server, settings := useS3(t)
	store, err := backup.NewStore("s3://backups/my prod+1/", settings)
	testenv.Must(t, err)
	identity, err := c.create(store)
	testenv.Must(t, err)
	location := "s3://backups/my prod+1/" + archiveName
	server.Put("my prod+1-old/"+archiveName, "another folder's")
	testenv.Equal(t, "the list", locations(t, store), []string{location})

	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", "")
	_, err = verify(t, location, identity)
	refused(t, err, reason.InvalidSetting, "nothing says which service")
	t.Setenv("AWS_ENDPOINT_URL", server.Endpoint)
	_, err = verify(t, location, identity)
	testenv.Must(t, err)
	_, err = verify(t, location+".absent", identity)
	refused(t, err, reason.NotFound, "does not exist")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "another")
	_, err = verify(t, location, identity)
	refused(t, err, reason.StoreFailed, "signature")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err = verify(t, location, identity)
	refused(t, err, reason.NoS3Keys, "only one")
	c.isArchived(server.Download("my prod+1/"+archiveName), identity)

	c.stub("tar", `$real "$@" | head -c 20000`)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3server.SecretKey)
	store, err = backup.NewStore("s3://backups/cut", settings)
	testenv.Must(t, err)
	_, err = c.create(store)
	refused(t, err, reason.BackupFailed, "cannot be used")
	testenv.Equal(t, "what a failed backup leaves", server.Keys("cut"), nil)
}

func TestAFailedBackupLeavesNothing(t *testing.T) {
	c := newControlPlane(t)
	const key = "/etc/kubernetes/encryption/config.yaml"
	for _, fault := range []struct{ program, code, cause string }{
		{"tee", `head -c 9000 | $real "$@"`, "the snapshot is incomplete"},
		{"tee", `echo more >>` + c.root + key + `; exec $real "$@"`, "changed during each of three snapshots"},
		{"tar", `$real "$@" | sed s/authentication/AUTHENTICATION/`, "does not match its checksum"},
		{"tar", `$real "$@"; echo no more >&2; exit 2`, "no more"},
		{"stat", `echo 1`, "0 MiB free"},
		{"flock", `rm ` + c.root + key, "encryption config " + c.root + key + " is missing"},
	} {
		c.stub(fault.program, fault.code)
		store := newDirectory(t)
		_, err := c.create(store)
		testenv.Contains(t, fmt.Sprint(err), fault.cause)
		left, _ := os.ReadDir(store.Location(""))
		testenv.Equal(t, "files after: "+fault.cause, len(left), 0)
		testenv.Must(t, os.Remove(c.root+"/bin/"+fault.program))
	}
}

func TestAKeyThatChangesDuringTheSnapshotStartsItOver(t *testing.T) {
	c, store := newControlPlane(t), newDirectory(t)
	key := c.root + "/etc/kubernetes/encryption/config.yaml"
	c.stub("tee", `echo snapshot >>`+c.root+`/count; printf rotated >`+key+`; exec $real "$@"`)
	identity, err := c.create(store)
	testenv.Must(t, err)
	contents, err := verify(t, store.Location(archiveName), identity)
	testenv.Must(t, err)
	testenv.Equal(t, "the key", string(contents.Files[key].Data), "rotated")
	testenv.Equal(t, "snapshots", testenv.ReadFile(t, c.root+"/count"), "snapshot\nsnapshot\n")
}

func TestAFullEtcdIsBackedUp(t *testing.T) {
	c, store := newControlPlane(t, "--quota-backend-bytes=500000"), newDirectory(t)
	var err error
	for err == nil {
		err = c.put("/filler", strings.Repeat("x", 100000))
	}
	testenv.Contains(t, err.Error(), "database space exceeded")
	_, err = backup.Survey(t.Context(), c)
	testenv.Must(t, err)
	identity, err := c.create(store)
	testenv.Must(t, err)
	contents, err := verify(t, store.Location(archiveName), identity)
	testenv.Must(t, err)
	testenv.Equal(t, "Nodes", contents.Nodes, []string{"cp1", "web-1"})
}

func TestAMemberWithoutQuorumIsRefused(t *testing.T) {
	c := newControlPlane(t)
	c.sh(`etcd_call cluster/member/add '{"peerURLs": ["http://` + freeAddress(t) + `"]}'`)
	_, err := backup.Survey(t.Context(), c)
	refused(t, err, reason.NoQuorum, "may be stale")
}

// refused fails the test unless the error has the reason, the words, and a next action.
func refused(t *testing.T, err error, code string, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %s", code)
	}
	testenv.Equal(t, "the reason of: "+err.Error(), plan.ReasonOf(err), code)
	testenv.Contains(t, err.Error(), words...)
	testenv.Equal(t, "it has a next action", plan.NextOf(err) != "", true)
}
