// Package manifests embeds the plain YAML in this directory.
package manifests

import "embed"

// Files holds the directory crds.
//
//go:embed crds
var Files embed.FS
