package host

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

// Archive is a file of images, in Docker's layout or OCI's.
type Archive struct {
	path string
	// images has the digest of each image's config or manifest, by name.
	images map[string]string
}

// ReadArchives finds the files, and reads which images they hold. A pattern that matches nothing is an error.
func ReadArchives(patterns []string) ([]Archive, error) {
	var archives []Archive
	var problems plan.Problems
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if _, err := os.Stat(pattern); err == nil {
			paths = []string{pattern}
		}
		if len(paths) == 0 {
			problems.Add(plan.Failf(reason.InvalidImages, "no image archive matches %s", pattern).Thenf("check the path"))
		}
		for _, path := range paths {
			archive := Archive{path: path, images: map[string]string{}}
			if err := archive.read(func(file *os.File) io.Reader { return file }, archive.index); err != nil {
				problems.Add(plan.Failf(reason.InvalidImages, "read the image archive %s: %w", path, err).Thenf("make it with `docker save NAME:TAG` or `ctr images export`"))
			}
			archives = append(archives, archive)
		}
	}
	return archives, problems.Err()
}

// read hands the tar stream to use.
func (a Archive) read(wrap func(*os.File) io.Reader, use func(io.Reader) error) error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	stream := wrap(file)
	if strings.HasSuffix(strings.ToLower(a.path), "gz") {
		if stream, err = gzip.NewReader(stream); err != nil {
			return err
		}
	}
	return use(stream)
}

func (a Archive) index(stream io.Reader) error {
	var docker []struct {
		Config   string
		RepoTags []string
	}
	var oci struct {
		Manifests []struct {
			Digest      string
			Annotations map[string]string
		}
	}
	for entries := tar.NewReader(stream); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		switch decoder := json.NewDecoder(io.LimitReader(entries, 16<<20)); path.Clean(header.Name) {
		case "manifest.json":
			err = decoder.Decode(&docker)
		case "index.json":
			err = decoder.Decode(&oci)
		}
		if err != nil {
			return err
		}
	}
	for _, image := range oci.Manifests {
		if name := cmp.Or(image.Annotations["io.containerd.image.name"], image.Annotations["org.opencontainers.image.ref.name"]); strings.Contains(name, "/") {
			a.images[name] = image.Digest
		}
	}
	for _, image := range docker {
		for _, name := range image.RepoTags {
			a.images[fullName(name)] = "sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(image.Config), ".json"), "sha256:")
		}
	}
	if len(a.images) == 0 {
		return errors.New("it holds no image with a name")
	}
	return nil
}

// fullName spells out what Docker leaves out.
func fullName(name string) string {
	switch first, _, nested := strings.Cut(name, "/"); {
	case !nested:
		return "docker.io/library/" + name
	case first != "localhost" && !strings.ContainsAny(first, ".:"):
		return "docker.io/" + name
	default:
		return name
	}
}

// MissingImages returns the archives with an image that the host lacks.
func (f Facts) MissingImages(archives []Archive) []Archive {
	return slices.DeleteFunc(slices.Clone(archives), f.hasImagesOf)
}

// hasImagesOf goes by the manifest's digest or by the config's, since containerd lists each image under both.
func (f Facts) hasImagesOf(archive Archive) bool {
	for name, digest := range archive.images {
		there := f.Images[name]
		if there == "" || there != digest && there != f.Images[digest] {
			return false
		}
	}
	return true
}

// Name is that of the archive's file.
func (a Archive) Name() string { return filepath.Base(a.path) }

// Import streams an archive into the host's containerd.
func (h Handle) Import(ctx context.Context, archive Archive) error {
	if err := h.Lock(ctx); err != nil {
		return err
	}
	name := "import " + archive.Name()
	withProgress := func(file *os.File) io.Reader {
		size, _ := file.Seek(0, io.SeekEnd) // It has been read before.
		show := func(percent int64) { plan.Doing(ctx, fmt.Sprintf("%s: %d%%", name, percent)) }
		return io.TeeReader(io.NewSectionReader(file, 0, size), &meter{size: size, show: show})
	}
	return archive.read(withProgress, func(stream io.Reader) error {
		_, err := h.Run(ctx, remote.Script{Name: name, Text: "ctr -n k8s.io images import -", Input: stream})
		return err
	})
}

// meter shows how much has gone by, in fifths.
type meter struct {
	size, done int64
	show       func(percent int64)
}

func (m *meter) Write(data []byte) (int, error) {
	m.done += int64(len(data))
	m.show(5 * m.done / m.size * 20)
	return len(data), nil
}
