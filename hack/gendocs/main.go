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

	"github.com/kubectl-machines/kubectl-machines/pkg/cmd"
	"github.com/kubectl-machines/kubectl-machines/pkg/cmd/cli"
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
	return map[string]string{"commands.md": commandsPage(), "cluster-file.md": filePage(), "cluster.schema.json": fileSchema()}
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
