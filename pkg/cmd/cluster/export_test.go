package cluster

import "github.com/spf13/cobra"

func WithFile(root *cobra.Command, path string) func(string) string { return withFile(root, path) }
