package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// What an archive may hold besides its database, all of which a reader keeps in memory. pack.sh is given the same limits.
const (
	maxFiles     = 2000
	maxFilesSize = 32 << 20
	maxIndexSize = 4 << 20
	maxNameSize  = 4096
	// maxDatabaseSize is eight times what etcd advises.
	maxDatabaseSize = 64 << 30
	// maxPadding is a hundred times what tar adds after the last member.
	maxPadding = 1 << 20
)

const (
	indexName   = "index.json"
	filesPrefix = "files/"
)

var errLaterFormat = errors.New("it is from a later release")

// StoredIndex is index.json.
type StoredIndex struct {
	Index
	// Checksums has the SHA-256 of each other member, in hex. The database's leaves out the hash that it ends with.
	Checksums map[string]string `json:"checksums"`
}

// tarReader collects the members of an archive.
type tarReader struct {
	contents  Contents
	index     *StoredIndex
	checksums map[string]string
	filesSize int64
}

// readTar reads a plain archive to the end of its stream, and checks it against its index.
func readTar(stream io.Reader) (Contents, error) {
	r := tarReader{contents: Contents{Files: map[string]File{}}, checksums: map[string]string{}}
	members := tar.NewReader(stream)
	for {
		header, err := members.Next()
		if err == io.EOF { // A wrapped EOF is a failure.
			break
		}
		if err != nil {
			return Contents{}, err
		}
		if err := r.readMember(header, members); err != nil {
			return Contents{}, err
		}
	}
	// Only the end of the stream shows that none of it is missing.
	padding, err := io.ReadAll(io.LimitReader(stream, maxPadding))
	if err != nil {
		return Contents{}, err
	}
	if len(padding) == maxPadding || len(bytes.Trim(padding, "\x00")) > 0 {
		return Contents{}, errors.New("something follows its last member")
	}
	if err := r.compareWithIndex(); err != nil {
		return Contents{}, err
	}
	r.contents.Index = r.index.Index
	return r.contents, nil
}

func (r *tarReader) readMember(header *tar.Header, content io.Reader) error {
	name := header.Name
	switch {
	case header.Typeflag == tar.TypeDir && fs.ValidPath(strings.TrimSuffix(name, "/")):
		return nil
	case !fs.ValidPath(name) || len(name) > maxNameSize:
		return fmt.Errorf("its member %.200q has no plain relative path", name)
	case header.Typeflag != tar.TypeReg:
		return fmt.Errorf("its member %.200q is not a regular file", name)
	case r.checksums[name] != "", name == indexName && r.index != nil:
		return fmt.Errorf("it has %.200q twice", name)
	case name == indexName:
		return r.readIndex(header, content)
	case name == DatabaseName:
		return r.readDatabase(header, content)
	case strings.HasPrefix(name, filesPrefix):
		return r.readFile(header, content)
	default:
		return fmt.Errorf("it has the unknown member %.200q", name)
	}
}

// readIndex looks at the format first, since a later one may have changed any other field.
func (r *tarReader) readIndex(header *tar.Header, content io.Reader) error {
	if header.Size > maxIndexSize {
		return fmt.Errorf("its index is larger than %d MiB", maxIndexSize>>20)
	}
	text, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	var stated struct{ Format int }
	if err := json.Unmarshal(text, &stated); err != nil || stated.Format < 1 {
		return errors.New("its index states no format")
	}
	if stated.Format > Format {
		return fmt.Errorf("%w, with the format %d", errLaterFormat, stated.Format)
	}
	return json.Unmarshal(text, &r.index)
}

// readDatabase checks that the snapshot ends with the SHA-256 of what comes before.
func (r *tarReader) readDatabase(header *tar.Header, content io.Reader) error {
	if header.Size <= sha256.Size || header.Size > maxDatabaseSize {
		return fmt.Errorf("its snapshot has the impossible size of %d bytes", header.Size)
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, content, header.Size-sha256.Size); err != nil {
		return err
	}
	trailer, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if !bytes.Equal(trailer, hash.Sum(nil)) {
		return errors.New("its snapshot does not match the hash that etcd gave it")
	}
	r.contents.DatabaseSize = header.Size
	r.contents.DatabaseHash = hex.EncodeToString(trailer)
	r.checksums[DatabaseName] = r.contents.DatabaseHash
	return nil
}

func (r *tarReader) readFile(header *tar.Header, content io.Reader) error {
	if len(r.contents.Files) == maxFiles || header.Size > maxFilesSize-r.filesSize {
		return fmt.Errorf("it has more than %d files, or more than %d MiB of them", maxFiles, maxFilesSize>>20)
	}
	r.filesSize += header.Size
	data := make([]byte, header.Size)
	if _, err := io.ReadFull(content, data); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	r.checksums[header.Name] = hex.EncodeToString(sum[:])
	path := "/" + strings.TrimPrefix(header.Name, filesPrefix)
	r.contents.Files[path] = File{Mode: header.FileInfo().Mode().Perm(), Data: data}
	return nil
}

func (r *tarReader) compareWithIndex() error {
	if r.index == nil {
		return errors.New("it has no " + indexName)
	}
	if r.contents.DatabaseSize == 0 {
		return errors.New("it has no " + DatabaseName)
	}
	for name := range r.index.Checksums {
		if r.checksums[name] == "" {
			return fmt.Errorf("it lacks %.200q", name)
		}
	}
	for name, sum := range r.checksums {
		if r.index.Checksums[name] != sum {
			return fmt.Errorf("%.200q does not match its checksum", name)
		}
	}
	return nil
}
