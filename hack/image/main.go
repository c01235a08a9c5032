// Command image packs a static program into a reproducible image archive, with no container daemon.
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	arch := flag.String("arch", "", "the program's architecture")
	version := flag.String("version", "", "the tag (default: from the program's content, so that a new build rolls out)")
	flag.Parse()
	if err := pack(flag.Arg(0), flag.Arg(1), *arch, *version); err != nil {
		log.Fatal(err)
	}
}

func pack(programPath, archivePath, arch, version string) error {
	program, err := os.ReadFile(programPath)
	if err != nil {
		return err
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	err = w.WriteHeader(&tar.Header{Name: "webhook", Mode: 0o555, Size: int64(len(program))})
	_, writeErr := w.Write(program)
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil })
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/webhook"}, User: "65532:65532"},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	if err != nil {
		return err
	}
	tag, err := name.NewTag("localhost/kubectl-machines-webhook:" + cmp.Or(version, fmt.Sprintf("dev-%.6x", sha256.Sum256(program))))
	if err != nil {
		return err
	}
	fmt.Println(archivePath, "holds", tag)
	return tarball.WriteToFile(archivePath, tag, image)
}
