package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-machines/kubectl-machines/pkg/report"
)

// patched applies a unified diff, and checks its line numbers and context as it goes.
func patched(t *rapid.T, before []string, unified string) (after []string) {
	used := 0
	for _, hunk := range strings.Split(unified, "\n@@ ")[1:] {
		lines := strings.Split(strings.TrimSuffix(hunk, "\n"), "\n")
		var oldStart, oldLength, newStart, newLength int
		if _, err := fmt.Sscanf(lines[0], "-%d,%d +%d,%d @@", &oldStart, &oldLength, &newStart, &newLength); err != nil {
			t.Fatal(err)
		}
		start := oldStart - min(oldLength, 1)
		after, used = append(after, before[used:start]...), start
		for _, line := range lines[1:] {
			if line[0] != '+' {
				if before[used] != line[1:]+"\n" {
					t.Fatalf("line %d is not %q", used+1, line)
				}
				used++
			}
			if line[0] != '-' {
				after = append(after, line[1:]+"\n")
			}
		}
		if used != start+oldLength || len(after) != newStart-min(newLength, 1)+newLength {
			t.Fatalf("the header %q is wrong", lines[0])
		}
	}
	return append(after, before[used:]...)
}

func TestADiffLeadsFromOneTextToTheOther(t *testing.T) {
	lines := rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\n", "\n"}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		middle := lines.Draw(t, "middle")
		before := slices.Concat(lines.Draw(t, "start"), middle, lines.Draw(t, "end"))
		after := slices.Concat(lines.Draw(t, "new start"), middle, lines.Draw(t, "new end"))
		unified := report.Unified("x", []byte(strings.Join(before, "")), []byte(strings.Join(after, "")))
		if got := patched(t, before, unified); !slices.Equal(got, after) {
			t.Fatalf("got %q from:\n%s", got, unified)
		}
	})
}

func TestRepeatedLinesDoNotLengthenADiff(t *testing.T) {
	var block strings.Builder
	for i := range 500 {
		fmt.Fprintln(&block, "field", i)
	}
	before := strings.Repeat(block.String(), 2)
	after := strings.NewReplacer("field 10\n", "new\n", "field 400\n", "new\n").Replace(before)
	// The header, and four hunks of one changed line each.
	if got := strings.Count(report.Unified("x", []byte(before), []byte(after)), "\n"); got != 3+4*9 {
		t.Errorf("the diff has %d lines", got)
	}
}
