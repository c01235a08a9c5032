// Package archives writes small backup archives for tests, whole or with chosen faults.
package archives

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"filippo.io/age"

	"github.com/kubectl-machines/kubectl-machines/pkg/backup"
)

// Member is an entry of a tar file. Tar fills in its size.
type Member struct {
	tar.Header
	Data []byte
}

// Write returns the paths of a valid archive with that index and those files, and of its identity.
// Its database is no real one, but ends with its hash as a snapshot does.
func Write(t testing.TB, contents backup.Contents) (archive, identity string) {
	t.Helper()
	return Encrypt(t, Tar(t, Members(t, contents)))
}

// Members returns those of a valid archive: the index, the files in the order of their paths, and the database.
func Members(t testing.TB, contents backup.Contents) []Member {
	t.Helper()
	member := func(name string, mode int64, data []byte) Member {
		return Member{Header: tar.Header{Name: name, Mode: mode, Typeflag: tar.TypeReg}, Data: data}
	}
	index := backup.StoredIndex{Index: contents.Index, Checksums: map[string]string{}}
	index.Format = cmp.Or(index.Format, backup.Format)
	var members []Member
	for _, path := range slices.Sorted(maps.Keys(contents.Files)) {
		file := contents.Files[path]
		members = append(members, member("files"+path, int64(file.Mode), file.Data))
		index.Checksums["files"+path] = fmt.Sprintf("%x", sha256.Sum256(file.Data))
	}
	database := bytes.Repeat([]byte("etcd"), 1024)
	hash := sha256.Sum256(database)
	members = append(members, member(backup.DatabaseName, 0o600, append(database, hash[:]...)))
	index.Checksums[backup.DatabaseName] = fmt.Sprintf("%x", hash)
	text, err := json.Marshal(index)
	must(t, err)
	return slices.Insert(members, 0, member("index.json", 0o600, text))
}

// Tar returns a tar file.
func Tar(t testing.TB, members []Member) []byte {
	t.Helper()
	var file bytes.Buffer
	writer := tar.NewWriter(&file)
	for _, member := range members {
		member.Size = int64(len(member.Data))
		must(t, writer.WriteHeader(&member.Header))
		_, err := writer.Write(member.Data)
		must(t, err)
	}
	must(t, writer.Close())
	return file.Bytes()
}

// NewIdentity returns the path of a new identity, and its public key.
func NewIdentity(t testing.TB) (path string, recipient *age.X25519Recipient) {
	t.Helper()
	key, err := age.GenerateX25519Identity() //nolint:staticcheck // Debian 12's age has no post-quantum keys.
	must(t, err)
	path = filepath.Join(t.TempDir(), "identity.txt")
	must(t, os.WriteFile(path, []byte(key.String()+"\n"), 0o600))
	return path, key.Recipient()
}

// Encrypt compresses a tar file and encrypts it, to a new identity and to the others. It returns the paths of the result and of that identity.
func Encrypt(t testing.TB, tarFile []byte, others ...age.Recipient) (archive, identity string) {
	t.Helper()
	identity, recipient := NewIdentity(t)
	var file bytes.Buffer
	encrypted, err := age.Encrypt(&file, append(others, recipient)...)
	must(t, err)
	compressed := gzip.NewWriter(encrypted)
	_, err = compressed.Write(tarFile)
	must(t, cmp.Or(err, compressed.Close(), encrypted.Close()))
	archive = filepath.Join(t.TempDir(), "test.tar.gz.age")
	must(t, os.WriteFile(archive, file.Bytes(), 0o600))
	return archive, identity
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
