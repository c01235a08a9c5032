// Package backup writes and reads a cluster's encrypted archives, and keeps them in a directory or in S3.
package backup

import (
	"io/fs"
	"maps"
	"slices"
	"time"
)

// Format is the number of the archives' layout.
const Format = 1

// DatabaseName is the snapshot of etcd in an archive.
const DatabaseName = "etcd.db"

// Index says what an archive is of. It is the archive's index.json.
type Index struct {
	Format  int       `json:"format"`
	Cluster string    `json:"cluster"`
	Created time.Time `json:"created"`
	// Host is the control plane that gave the snapshot.
	Host              string `json:"host"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// CAHash is the cluster's identity, and Endpoint its HOST:PORT.
	CAHash   string `json:"caHash"`
	Endpoint string `json:"endpoint"`
	// Revision is etcd's, just before the snapshot.
	Revision int64 `json:"revision"`
	// Nodes are the names of all Nodes.
	Nodes []string `json:"nodes"`
	// Members are the addresses of etcd's members.
	Members []string `json:"members"`
}

// File is a key or a setting of a control plane.
type File struct {
	Mode fs.FileMode
	Data []byte
}

// Contents are what is known of an archive that has been read to its end, and found whole.
type Contents struct {
	Index
	// Files are by their absolute path on a control plane.
	Files map[string]File
	// DatabaseSize is in bytes. DatabaseHash is the SHA-256 that the snapshot ends with, in hex.
	DatabaseSize int64
	DatabaseHash string
}

// Paths returns those of the Files, in order.
func (c Contents) Paths() []string { return slices.Sorted(maps.Keys(c.Files)) }
