package main

import (
	"cmp"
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

func manual() []string {
	paths, _ := filepath.Glob("../../docs/*.md")
	return append(paths, "../../README.md")
}

var (
	localLink   = regexp.MustCompile(`\]\(([^#):]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(found[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsToAFileAndItsHeading(t *testing.T) {
	for _, path := range manual() {
		for _, link := range localLink.FindAllStringSubmatch(testenv.ReadFile(t, path), -1) {
			target, anchor := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path))), link[2]
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(testenv.ReadFile(t, target)), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
	}
}

var example = regexp.MustCompile("kubectl machines ([a-z][^#`>)|\n]*)")

func TestEveryExampleParses(t *testing.T) {
	for _, command := range commands() {
		testenv.Contains(t, command.Example, command.CommandPath())
	}
	for _, path := range manual() {
		for _, found := range example.FindAllStringSubmatch(testenv.ReadFile(t, path), -1) {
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
	loaded := 0
	for _, path := range manual() {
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
