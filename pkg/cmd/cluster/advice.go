package cluster

import (
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

// advisedCommand is a cluster or backup command in backquotes: its name, and any flags.
var advisedCommand = regexp.MustCompile("`kubectl machines ((?:cluster|backup) [a-z-]+)( --[^`]*)?`")

// withFile returns a function that adds -f FILE to the commands in a text that take one.
// The code that gives advice does not know where the file is.
func withFile(root *cobra.Command, path string) func(string) string {
	amend := func(quoted string) string {
		parts := advisedCommand.FindStringSubmatch(quoted)
		name, flags := parts[1], parts[2]
		command, _, err := root.Find(strings.Fields(name))
		if err != nil || command.Flag("filename") == nil || flags == " --help" {
			return quoted
		}
		if name == "cluster reset" { // Whether one host or all of them lose their data is the user's choice.
			return quoted
		}
		return "`kubectl machines " + name + " -f " + shellescape.Quote(path) + flags + "`"
	}
	return func(advice string) string { return advisedCommand.ReplaceAllStringFunc(advice, amend) }
}
