package manifest

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Selection says which files the values of -f stand for.
type Selection struct {
	Roots     []string
	Recursive bool
	// Exclude has patterns for the end of a path, in which ** stands for any directories.
	Exclude []string
	// Names are files to take from a directory besides those in .yaml, .yml and .json.
	Names []string
}

// Validate refuses a malformed pattern.
func (s Selection) Validate() error {
	for _, pattern := range s.Exclude {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--exclude %q: %w", pattern, err)
		}
	}
	return nil
}

// Paths returns the files, each once. A path that cannot be looked at is kept, so that reading
// it reports the cause and the others still get their turn.
func (s Selection) Paths() []string {
	var files []string
	seen := map[string]bool{}
	for _, root := range s.Roots {
		for _, file := range s.under(root) {
			if clean := filepath.Clean(file); !seen[clean] {
				seen[clean] = true
				files = append(files, file)
			}
		}
	}
	return files
}

func (s Selection) under(root string) []string {
	if root == Stdin {
		return []string{root}
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		if s.excludesAnyPartOf(root) {
			return nil
		}
		return []string{root}
	}
	var files []string
	anyExcluded := false
	// The trailing separator makes the walk follow a root that is a link.
	top := root + string(filepath.Separator)
	_ = filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
		excluded := file != top && s.excludes(file)
		anyExcluded = anyExcluded || excluded
		switch {
		case err != nil:
			files = append(files, file)
		case entry.IsDir() && file != top && (excluded || !s.Recursive || entry.Name() == ".git"):
			return filepath.SkipDir
		case !entry.IsDir() && !excluded && s.takes(entry.Name()):
			files = append(files, file)
		}
		return nil
	})
	if len(files) == 0 && !anyExcluded {
		return []string{root}
	}
	return files
}

func (s Selection) takes(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return slices.Contains([]string{".yaml", ".yml", ".json"}, extension) || slices.Contains(s.Names, name)
}

func (s Selection) excludesAnyPartOf(file string) bool {
	for ; file != filepath.Dir(file); file = filepath.Dir(file) {
		if s.excludes(file) {
			return true
		}
	}
	return false
}

func (s Selection) excludes(file string) bool {
	names := strings.Split(filepath.ToSlash(filepath.Clean(file)), "/")
	return slices.ContainsFunc(s.Exclude, func(pattern string) bool {
		return matches(strings.Split("**/"+path.Clean(filepath.ToSlash(pattern)), "/"), names)
	})
}

// matches reports whether each pattern matches its name, where ** stands for any number of them.
func matches(patterns, names []string) bool {
	switch {
	case len(patterns) == 0:
		return len(names) == 0
	case patterns[0] == "**":
		return matches(patterns[1:], names) || (len(names) > 0 && matches(patterns, names[1:]))
	case len(names) == 0:
		return false
	default:
		matched, _ := path.Match(patterns[0], names[0]) // Validate reports a malformed one.
		return matched && matches(patterns[1:], names[1:])
	}
}
