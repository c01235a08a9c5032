package install

import (
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// ImageIn returns the reference of the one image in an archive.
func ImageIn(archive string) (string, error) {
	const next = "give the file that `make image` or `docker save NAME:TAG` writes"
	images, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(archive) })
	if err != nil {
		return "", plan.Failf(reason.InvalidFile, "read the image archive %s: %w", archive, err).Thenf(next)
	}
	if len(images) != 1 || len(images[0].RepoTags) == 0 {
		return "", plan.Failf(reason.InvalidFile, "%s does not hold exactly one tagged image", archive).Thenf(next)
	}
	return images[0].RepoTags[0], nil
}
