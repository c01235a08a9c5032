package backup_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
	"github.com/kubectl-machines/kubectl-machines/pkg/testenv/archives"
)

func verify(t *testing.T, location, identity string) (backup.Contents, error) {
	archive, err := backup.Open(location, clusterfile.S3{}, identity)
	if err != nil {
		return backup.Contents{}, err
	}
	return archive.Verify(t.Context())
}

func small() backup.Contents {
	return backup.Contents{
		Index: backup.Index{Format: 1, Cluster: "prod", Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Nodes: []string{"cp1"}},
		Files: map[string]backup.File{"/etc/kubernetes/pki/ca.key": {Mode: 0o600, Data: []byte("a key")}},
	}
}

func TestAnArchiveReadsBack(t *testing.T) {
	path, identity := archives.Write(t, small())
	contents, err := verify(t, path, identity)
	testenv.Must(t, err)
	testenv.Equal(t, "the index", contents.Index, small().Index)
	testenv.Equal(t, "the files", contents.Files, small().Files)

	other, _ := archives.NewIdentity(t)
	_, err = verify(t, path, other)
	refused(t, err, reason.WrongIdentity, path, other)
	_, err = verify(t, identity, identity)
	refused(t, err, reason.DamagedArchive, "is not an archive")
	_, err = verify(t, path+".absent", identity)
	refused(t, err, reason.Unreadable, ".absent")
	_, err = verify(t, t.TempDir(), identity)
	refused(t, err, reason.Unreadable, "directory")

	archive, err := backup.Open(path, clusterfile.S3{}, identity)
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	plain, err := archive.Decrypt(ctx)
	testenv.Must(t, err)
	cancel()
	_, err = io.ReadAll(plain)
	refused(t, err, reason.Interrupted)
	testenv.Must(t, plain.Close())
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	path, identity := archives.Write(t, small())
	whole := testenv.ReadFile(t, path)
	_, err := verify(t, testenv.WriteFile(t, "longer", whole+"\n"), identity)
	refused(t, err, reason.DamagedArchive)
	for i := range len(whole) {
		_, err = verify(t, testenv.WriteFile(t, "cut", whole[:i]), identity)
		refused(t, err, reason.DamagedArchive)

		changed := []byte(whole)
		changed[i] ^= 1
		_, err = verify(t, testenv.WriteFile(t, "changed", string(changed)), identity)
		// A changed header cannot be told from one for another key.
		if err == nil || plan.ReasonOf(err) != reason.WrongIdentity {
			refused(t, err, reason.DamagedArchive)
		}
	}
}

func TestWhatAnArchiveMayNotHold(t *testing.T) {
	const index, key, database = 0, 1, 2
	type members = []archives.Member
	with := func(name string, kind byte, size int) func(members) members {
		return func(m members) members {
			return append(m, archives.Member{Header: tar.Header{Name: name, Typeflag: kind, Linkname: "/etc"}, Data: make([]byte, size)})
		}
	}
	without := func(i int) func(members) members {
		return func(m members) members { return slices.Delete(m, i, i+1) }
	}
	changing := func(i int) func(members) members {
		return func(m members) members {
			m[i].Data[0]++
			return m
		}
	}
	many := func(m members) members {
		for i := range 2000 {
			m = with(fmt.Sprint("files/", i), tar.TypeReg, 0)(m)
		}
		return m
	}
	for cause, edit := range map[string]func(members) members{
		`"files/../etc/passwd" has no plain relative path`: with("files/../etc/passwd", tar.TypeReg, 1),
		`"/etc/passwd" has no plain relative path`:         with("/etc/passwd", tar.TypeReg, 1),
		`"../" has no plain relative path`:                 with("../", tar.TypeDir, 0),
		`"files/link" is not a regular file`:               with("files/link", tar.TypeSymlink, 0),
		`"files/hard" is not a regular file`:               with("files/hard", tar.TypeLink, 0),
		`"etcd.db" twice`:                                  with("etcd.db", tar.TypeReg, 64),
		`"index.json" twice`:                               with("index.json", tar.TypeReg, 2),
		`unknown member "extra"`:                           with("extra", tar.TypeReg, 1),
		`"files/unlisted" does not match`:                  with("files/unlisted", tar.TypeReg, 1),
		"more than 32 MiB":                                 with("files/large", tar.TypeReg, 32<<20),
		"more than 2000 files":                             many,
		"has no index.json":                                without(index),
		"has no etcd.db":                                   without(database),
		`lacks "files/etc/kubernetes/pki/ca.key"`:          without(key),
		"states no format":                                 changing(index),
		`ca.key" does not match its checksum`:              changing(key),
		"does not match the hash that etcd gave it":        changing(database),
	} {
		path, identity := archives.Encrypt(t, archives.Tar(t, edit(archives.Members(t, small()))))
		_, err := verify(t, path, identity)
		refused(t, err, reason.DamagedArchive, cause)
	}

	twice := archives.Tar(t, archives.Members(t, small()))
	path, identity := archives.Encrypt(t, bytes.Repeat(twice, 2))
	_, err := verify(t, path, identity)
	refused(t, err, reason.DamagedArchive, "follows its last member")

	later := with("new", tar.TypeReg, 1)(archives.Members(t, small()))
	later[index].Data = []byte(`{"format": 2, "nodes": {"of": "another type"}}`)
	path, identity = archives.Encrypt(t, archives.Tar(t, later))
	_, err = verify(t, path, identity)
	refused(t, err, reason.UnknownFormat, "later release")
}

func FuzzReadTar(f *testing.F) {
	f.Add(archives.Tar(f, archives.Members(f, small())))
	f.Add(archives.Tar(f, archives.Members(f, backup.Contents{})))
	f.Fuzz(func(t *testing.T, file []byte) {
		contents, err := backup.ReadTar(bytes.NewReader(file))
		if err != nil {
			return
		}
		if contents.Format != backup.Format || contents.DatabaseSize == 0 {
			t.Errorf("accepted: %+v", contents)
		}
		for path := range contents.Files {
			if !strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), "..") {
				t.Errorf("accepted the path %q", path)
			}
		}
	})
}

// TestFormat1 pins what users have stored. Its text may never change: a new layout needs a new number, and a test of its own.
func TestFormat1(t *testing.T) {
	database := bytes.Repeat([]byte("etcd"), 1024)
	hash := sha256.Sum256(database)
	const index = `{
"format": 1, "cluster": "prod", "created": "2026-01-02T03:04:05Z",
"host": "cp1",
"kubernetesVersion": "v1.34.3",
"caHash": "sha256:00ff",
"endpoint": "192.0.2.10:6443",
"members": ["192.0.2.11"],
"nodes": ["cp1","web-1"],
"revision": 42,
"checksums": {
"files/etc/kubernetes/pki/ca.key": "%x",
"etcd.db": "%x"
}}
`
	member := func(name string, data []byte) archives.Member {
		return archives.Member{Header: tar.Header{Name: name, Mode: 0o600, Typeflag: tar.TypeReg}, Data: data}
	}
	key := []byte("a key")
	path, identity := archives.Encrypt(t, archives.Tar(t, []archives.Member{
		member("index.json", fmt.Appendf(nil, index, sha256.Sum256(key), hash)),
		member("files/etc/kubernetes/pki/ca.key", key),
		member("etcd.db", append(database, hash[:]...)),
	}))
	contents, err := verify(t, path, identity)
	testenv.Must(t, err)
	testenv.Equal(t, "the contents", contents, backup.Contents{
		Index: backup.Index{
			Format: 1, Cluster: "prod", Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Host: "cp1", KubernetesVersion: "v1.34.3",
			CAHash: "sha256:00ff", Endpoint: "192.0.2.10:6443", Revision: 42, Nodes: []string{"cp1", "web-1"}, Members: []string{"192.0.2.11"},
		},
		Files:        map[string]backup.File{"/etc/kubernetes/pki/ca.key": {Mode: 0o600, Data: key}},
		DatabaseSize: 4096 + 32,
		DatabaseHash: fmt.Sprintf("%x", hash),
	})
	testenv.Equal(t, "its name", backup.Name("prod", contents.Created), "prod-20260102T030405Z.tar.gz.age")
}
