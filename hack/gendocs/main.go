// Command gendocs writes the pages that come from the code. Its test fails if they are out of date.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

const notice = "<!-- `make docs` writes this page from the code. -->\n\n"

func main() {
	for name, text := range pages() {
		if err := os.WriteFile(filepath.Join("docs", name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func pages() map[string]string {
	return map[string]string{"commands.md": commandsPage(), "cluster-file.md": filePage(), "reasons.md": reasonsPage(), "cluster.schema.json": clusterfile.Schema()}
}

func filePage() string {
	var page strings.Builder
	page.WriteString(notice + strings.ReplaceAll(`# The cluster file

It holds no secrets, and paths in it are relative to it. An unknown key is an error.
'kubectl machines cluster example hosts' prints a file to start from, and [cluster.yaml](cluster.yaml) is a longer one.
[cluster.schema.json](cluster.schema.json) is for editors. 'kubectl machines explain KEY' prints the rows below.
Each key below 'addons.' can also be given with '--set', without that prefix; a list only as a whole.

| Key | Type | Meaning |
|---|---|---|
`, "'", "`"))
	for _, key := range clusterfile.Keys() {
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", key.Path, key.Type, key.Meaning)
	}
	return page.String()
}

func reasonsPage() string {
	var page strings.Builder
	page.WriteString(notice + "# Reason codes\n\nEach failed or skipped step has one of these, as has each problem of a status. In JSON it is the field `reason`.\n" +
		"They are never renamed. `kubectl machines explain REASON` prints the same meanings.\n")
	topic := ""
	for _, code := range reason.All() {
		if code.Topic != topic {
			topic = code.Topic
			fmt.Fprintf(&page, "\n## %s\n\n| Reason | It means that |\n|---|---|\n", topic)
		}
		fmt.Fprintf(&page, "| `%s` | %s |\n", code.Name, code.Meaning)
	}
	return page.String()
}

// leaves returns the commands that do something.
func leaves(command *cobra.Command) (all []*cobra.Command) {
	if !command.HasAvailableSubCommands() {
		return []*cobra.Command{command}
	}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, leaves(child)...)
		}
	}
	return all
}

func commands() []*cobra.Command {
	return leaves(cmd.NewRoot(cli.NewEnv(genericiooptions.NewTestIOStreamsDiscard())))
}

func commandsPage() string {
	var page strings.Builder
	page.WriteString(notice + "# Commands\n\nAll take kubectl's own flags too, such as `--context`. `kubectl machines options` lists those.\n\n| Command | |\n|---|---|\n")
	name := func(command *cobra.Command) string {
		return strings.TrimPrefix(command.CommandPath(), "kubectl machines ")
	}
	for _, command := range commands() {
		fmt.Fprintf(&page, "| [%s](#%s) | %s |\n", name(command), strings.ReplaceAll(name(command), " ", "-"), command.Short)
	}
	for _, command := range commands() {
		about := command.Long
		if about == "" {
			about = command.Short + "."
		}
		usage, _, _ := strings.Cut(command.UsageString(), "\n\n\"kubectl machines options\"")
		fmt.Fprintf(&page, "\n## %s\n\n```text\n%s\n\n%s\n```\n", name(command), about, usage)
	}
	return page.String()
}
