package report

import (
	"fmt"
	"strings"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// contextLines is how many unchanged lines stand on each side of a change.
const contextLines = 3

// Diff prints on stdout how two texts differ, and reports whether they do.
func (r *Reporter) Diff(name string, live, wanted []byte) bool {
	unified := Unified(name, live, wanted)
	r.Lines(unified)
	return unified != ""
}

// Lines prints a text on stdout.
func (r *Reporter) Lines(text string) {
	for each := range strings.Lines(text) {
		line(r.streams.Out, "%s", strings.TrimSuffix(each, "\n"))
	}
}

// Unified returns the shortest unified diff of two texts of whole lines, or "" if they are the same.
// An algorithm that anchors on unique lines would not do: a CRD repeats most of its lines in every version.
func Unified(name string, live, wanted []byte) string {
	lines := markedLines(string(live), string(wanted))
	shown := make([]bool, len(lines))
	for i, text := range lines {
		if text[0] != ' ' {
			for near := max(i-contextLines, 0); near <= min(i+contextLines, len(lines)-1); near++ {
				shown[near] = true
			}
		}
	}

	var hunks strings.Builder
	var before, after span
	for start, end := 0, 0; start < len(lines); start = end {
		before, after = before.next(), after.next()
		for ; end < len(lines) && shown[end] == shown[start]; end++ {
			if lines[end][0] != '+' {
				before.length++
			}
			if lines[end][0] != '-' {
				after.length++
			}
		}
		if shown[start] {
			fmt.Fprintf(&hunks, "@@ -%s +%s @@\n%s", before, after, strings.Join(lines[start:end], ""))
		}
	}
	if hunks.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("diff live/%[1]s wanted/%[1]s\n--- live/%[1]s\n+++ wanted/%[1]s\n%[2]s", name, &hunks)
}

// markedLines returns the lines of both texts, each with a space, a minus or a plus in front.
func markedLines(before, after string) []string {
	differ := diffmatchpatch.New()
	differ.DiffTimeout = 0 // With one, it settles for a longer diff.
	first, second, texts := differ.DiffLinesToRunes(before, after)
	marks := map[diffmatchpatch.Operation]string{diffmatchpatch.DiffEqual: " ", diffmatchpatch.DiffDelete: "-", diffmatchpatch.DiffInsert: "+"}
	var lines []string
	for _, run := range differ.DiffCharsToLines(differ.DiffMainRunes(first, second, false), texts) {
		for text := range strings.Lines(run.Text) {
			lines = append(lines, marks[run.Type]+strings.TrimSuffix(text, "\n")+"\n")
		}
	}
	return lines
}

// span is some lines of one text.
type span struct{ skipped, length int }

func (s span) next() span { return span{skipped: s.skipped + s.length} }

// String is as in a hunk's header, where an empty span names the line before it.
func (s span) String() string { return fmt.Sprintf("%d,%d", s.skipped+min(s.length, 1), s.length) }
