// Command dist writes a release into dist/. The same source, version and Go give the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/version"
)

type release struct {
	Version, URL string
	Archives     []archive
	checksums    strings.Builder
}

type archive struct{ OS, Arch, Name, SHA256, Bin string }

func main() {
	var r release
	flag.StringVar(&r.Version, "version", "", "the release's tag")
	flag.StringVar(&r.URL, "url", "", "where releases are, each in a directory named like its tag")
	platforms := flag.String("platforms", "", "OS/ARCH, with commas between")
	flag.Parse()
	if _, err := version.ParseSemantic(r.Version); err != nil || !strings.HasPrefix(r.Version, "v") || strings.Contains(r.Version, "+") {
		log.Fatalf("%q is not a release's version: give one as in VERSION=v1.2.3", r.Version)
	}
	if err := r.write(context.Background(), strings.Split(strings.ReplaceAll(*platforms, " ", ""), ",")); err != nil {
		log.Fatal(err)
	}
}

func (r *release) write(ctx context.Context, platforms []string) error {
	old, _ := filepath.Glob("dist/kubectl-machines_*")
	for _, path := range old {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	var images []string
	for _, platform := range platforms {
		a := archive{Bin: "kubectl-machines"}
		if a.OS, a.Arch, _ = strings.Cut(platform, "/"); a.Arch == "" {
			return fmt.Errorf("%q is not OS/ARCH", platform)
		}
		if !slices.Contains(images, a.Arch) {
			images = append(images, a.Arch)
			if err := run(ctx, nil, "make", "--silent", "image", "ARCH="+a.Arch, "VERSION="+r.Version); err != nil {
				return err
			}
			if _, err := r.sum("webhook-" + a.Arch + ".tar"); err != nil {
				return err
			}
		}
		if err := r.pack(ctx, a); err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	var manifest bytes.Buffer
	layout, err := template.ParseFiles("krew/machines.yaml")
	if err != nil {
		return err
	}
	return errors.Join(layout.Execute(&manifest, r),
		os.WriteFile("dist/machines.yaml", manifest.Bytes(), 0o644), os.WriteFile("dist/checksums.txt", []byte(r.checksums.String()), 0o644))
}

func (r *release) pack(ctx context.Context, a archive) error {
	if a.Name = fmt.Sprintf("kubectl-machines_%s_%s_%s.tar.gz", r.Version, a.OS, a.Arch); a.OS == "windows" {
		a.Bin += ".exe"
	}
	program := filepath.Join("bin", a.OS+"-"+a.Arch, a.Bin)
	err := run(ctx, []string{"GOOS=" + a.OS, "GOARCH=" + a.Arch, "CGO_ENABLED=0"}, "go", "build", "-trimpath", "-buildvcs=false", "-o", program,
		"-ldflags", "-s -w -X github.com/kubectl-machines/kubectl-machines/pkg/cmd.version="+r.Version, "./cmd/kubectl-machines")
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipper)
	err = errors.Join(add(files, program, 0o755), add(files, "LICENSE", 0o644), files.Close(), zipper.Close())
	if err := errors.Join(err, os.WriteFile(filepath.Join("dist", a.Name), packed.Bytes(), 0o644)); err != nil {
		return err
	}
	a.SHA256, err = r.sum(a.Name)
	r.Archives = append(r.Archives, a)
	fmt.Println("dist/" + a.Name)
	return err
}

// add leaves out times and owners.
func add(files *tar.Writer, path string, mode int64) error {
	content, err := os.ReadFile(path)
	if err == nil {
		err = files.WriteHeader(&tar.Header{Name: filepath.Base(path), Mode: mode, Size: int64(len(content))})
	}
	if err == nil {
		_, err = files.Write(content)
	}
	return err
}

func (r *release) sum(name string) (string, error) {
	content, err := os.ReadFile(filepath.Join("dist", name))
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	fmt.Fprintf(&r.checksums, "%s  %s\n", sum, name)
	return sum, err
}

func run(ctx context.Context, env []string, name string, args ...string) error {
	command := exec.CommandContext(ctx, name, args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	return command.Run()
}
