package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/testenv"
)

func TestThePagesAreUpToDate(t *testing.T) {
	for name, text := range pages() {
		testenv.Equal(t, "docs/"+name+", which `make docs` writes,", testenv.ReadFile(t, "../../docs/"+name), text)
	}
}

var example = regexp.MustCompile("kubectl machines ([a-z][^#`>)|\n]*)")

func TestEveryExampleAndLinkHolds(t *testing.T) {
	for _, command := range commands() {
		testenv.Contains(t, command.Example, command.CommandPath())
	}
	paths, _ := filepath.Glob("../../docs/*.md")
	for _, path := range append(paths, "../../README.md") {
		text := testenv.ReadFile(t, path)
		for _, link := range regexp.MustCompile(`\]\(([^#):]+)[#)]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		for _, found := range example.FindAllStringSubmatch(text, -1) {
			if strings.ContainsAny(found[1], `[("`) {
				continue // A line of usage.
			}
			command, args, _ := commands()[0].Root().Find(strings.Fields(found[1]))
			if err := command.ParseFlags(args); err != nil || command.HasSubCommands() && len(args) > 0 {
				t.Errorf("%s: %s: %v", path, found[0], err)
			}
		}
	}
}
