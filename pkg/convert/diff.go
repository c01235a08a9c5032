package convert

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// shortestSecret keeps words such as true, and names such as nbg1, from being masked all over a diff.
const shortestSecret = 6

var secretKey = regexp.MustCompile(`(?i)(token|password|passwd|passphrase|secret|(api|access|secret|private)[_-]?key|serviceAccount|kubeconfig|^literals)$`)

// Diff returns the changes as a unified diff. Secrets are masked, since a token may stand right
// beside a datacenter, and the diff may end up in a log.
func (j *Job) Diff() string {
	var all strings.Builder
	for _, f := range j.files {
		if !slices.ContainsFunc(f.documents, (*document).changed) {
			continue
		}
		name := filepath.ToSlash(filepath.Clean(f.original.Name))
		before, after := f.text((*document).before), f.text((*document).after)
		unified := diff.Diff(path.Join("a", name), []byte(before), path.Join("b", name), []byte(after))
		header, hunks, _ := strings.Cut(string(unified), "\n@@")
		all.WriteString(header + "\n@@" + secretsOf(f).masked(hunks))
	}
	return all.String()
}

// secrets are the lines of a file's secret values.
type secrets map[string]bool

func secretsOf(f *file) secrets {
	found := secrets{}
	for _, d := range f.documents {
		found.addDocument(d.Document)
	}
	return found
}

func (s secrets) addDocument(document manifest.Document) {
	tree, err := document.Parse()
	if err != nil {
		return
	}
	for item := range tree.Items() {
		s.add(item.Object, false)
		if item.Text("kind") == "Secret" {
			s.add([]any{item.Object["data"], item.Object["stringData"]}, true)
		}
		if secretKey.MatchString(item.Text("path")) { // An operation of a JSON patch.
			s.add(item.Object["value"], true)
		}
		for _, entry := range inlineEntries(item, document.File) {
			for _, inline := range entry.documents(document.File) {
				s.addDocument(inline)
			}
		}
	}
}

func (s secrets) add(value any, isSecret bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if !strings.HasSuffix(key, "KeyRef") {
				s.add(member, isSecret || secretKey.MatchString(key))
			}
		}
	case []any:
		for _, member := range value {
			s.add(member, isSecret)
		}
	case string:
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); isSecret && len(line) >= shortestSecret && !isPlaceholder(line) {
				s[line] = true
			}
		}
	}
}

func (s secrets) masked(text string) string {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(s), longestFirst) {
		pairs = append(pairs, secret, "***")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
