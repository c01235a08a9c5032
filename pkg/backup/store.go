package backup

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

const (
	suffix     = ".tar.gz.age"
	timeLayout = "20060102T150405Z"
	// scheduledPrefix starts the folder of a cluster's scheduled archives, and the start of its CA's hash ends it.
	// So pruning cannot reach a manual backup, or the archives of an earlier cluster of the same name.
	scheduledPrefix = "scheduled-"
)

// Name returns the name of a cluster's archive.
func Name(cluster string, made time.Time) string {
	return cluster + "-" + made.UTC().Format(timeLayout) + suffix
}

// Store is a directory, or a folder of a bucket.
type Store interface {
	// Location returns where a file of the store is, for the user. With no name it is the store's own.
	Location(name string) string
	// Check returns an error if a file of about that size is known not to fit, or the store cannot be reached. It changes nothing.
	Check(ctx context.Context, size int64) error
	// put stores a file, and keeps it only if readBack accepts what the store then gives.
	put(ctx context.Context, name string, content io.Reader, readBack func(io.Reader) error) error
	// sizes lists the files of the store and of its folders of scheduled archives, by their path within it.
	sizes(ctx context.Context) (map[string]int64, error)
}

// NewStore returns the store at an s3:// URL, or in a directory of this computer.
func NewStore(location string, s3 clusterfile.S3) (Store, error) {
	if clusterfile.IsS3(location) {
		return newBucket(location, s3)
	}
	return directory(location), nil
}

// Stored is an archive in a store. Scripts read it as JSON.
type Stored struct {
	Location  string    `json:"location"`
	Created   time.Time `json:"created"`
	Size      int64     `json:"size"`
	Scheduled bool      `json:"scheduled"`
}

// List returns the archives of the cluster of that name, the oldest first.
func List(ctx context.Context, store Store, cluster string) ([]Stored, error) {
	sizes, err := store.sizes(ctx)
	if err != nil {
		return nil, err
	}
	var archives []Stored
	for name, size := range sizes {
		folder, base := path.Split(name)
		made, err := time.Parse(timeLayout, strings.TrimSuffix(strings.TrimPrefix(base, cluster+"-"), suffix))
		isInPlace := folder == "" || strings.HasPrefix(folder, scheduledPrefix)
		if err == nil && isInPlace && base == Name(cluster, made) {
			archives = append(archives, Stored{Location: store.Location(name), Created: made, Size: size, Scheduled: folder != ""})
		}
	}
	slices.SortFunc(archives, func(a, b Stored) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Location, b.Location))
	})
	return archives, nil
}

// Merge joins the lists of hosts that may share a directory. An archive that several have keeps its first location.
func Merge(lists ...[]Stored) []Stored {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Stored) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Size, b.Size)) })
	return slices.CompactFunc(all, func(a, b Stored) bool { return a.Created.Equal(b.Created) && a.Size == b.Size })
}
