package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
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

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// A block that begins with a key of the cluster file is a file, or a part of one.
func TestEveryClusterFileInTheDocsIsValid(t *testing.T) {
	paths, _ := filepath.Glob("../../docs/*.md")
	loaded := 0
	for _, path := range append(paths, "../../README.md") {
		for _, block := range yamlBlock.FindAllStringSubmatch(testenv.ReadFile(t, path), -1) {
			text := "\n" + block[1]
			has := func(key string) bool { return strings.Contains(text, "\n"+key+":") }
			if !slices.ContainsFunc([]string{"hosts", "hetzner", "addons", "apiServer", "kubelet", "proxy", "registries", "packages", "network"}, has) {
				continue
			}
			for _, line := range []string{"name: prod", "kubernetesVersion: v1.34.3"} {
				if key, _, _ := strings.Cut(line, ":"); !has(key) {
					text += line + "\n"
				}
			}
			if _, err := clusterfile.Load("-", strings.NewReader(text)); err != nil {
				t.Errorf("%s:%s%v", path, text, err)
			}
			loaded++
		}
	}
	testenv.Equal(t, "the docs have cluster files", loaded > 10, true)
}
