package manifest

import (
	"cmp"
	"slices"
	"strings"
)

// Nearest returns the known word that is the fewest edits away from a mistyped one.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 100)])
	return slices.MinFunc(known, func(a, b string) int {
		return cmp.Or(cmp.Compare(distance(word, strings.ToLower(a)), distance(word, strings.ToLower(b))), cmp.Compare(a, b))
	})
}

// distance counts insertions and deletions, so that a word stays near a longer one that holds it.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			above := common[j+1]
			if common[j+1] = max(above, common[j]); a[i] == b[j] {
				common[j+1] = diagonal + 1
			}
			diagonal = above
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
