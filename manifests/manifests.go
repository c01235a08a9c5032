// Package manifests embeds the plain YAML in this directory.
package manifests

import "embed"

// Files holds all but the kustomization.
//
//go:embed crds webhook autoscaler.yaml
var Files embed.FS
