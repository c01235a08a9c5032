// Package manifests embeds the plain YAML in this directory.
package manifests

import "embed"

// Files holds the directories crds and webhook.
//
//go:embed crds webhook
var Files embed.FS
